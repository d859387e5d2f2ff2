"""`gym.wrappers.Monitor`: each episode's length and return, and videos of some, in the files that Gym wrote."""

import atexit
import itertools
import json
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium

from basic_model.compat.gym.core import Wrapper
from basic_model.compat.lookalike import load
from basic_model.support.files import StrPath, replace_text

__all__ = ["Monitor", "VideoRecorder", "capped_cubic_video_schedule", "load_results"]

_PREFIX = "openaigym"
_EPISODE_FIELDS = ("timestamps", "episode_lengths", "episode_rewards", "episode_types")
_numbers = itertools.count()


class VideoRecorder:
    """Writes an environment's frames to an MP4 file. It stays off for an environment that can't draw itself."""

    def __init__(
        self,
        env: Any,
        path: StrPath | None = None,
        metadata: dict[str, Any] | None = None,
        enabled: bool = True,
        base_path: StrPath | None = None,
    ) -> None:
        self.env = env
        self.metadata = {**(metadata or {}), "content_type": "video/mp4"}
        self.last_frame = None
        self.enabled = self.functional = enabled and "rgb_array" in env.metadata.get("render.modes", ())
        self.path = os.fspath(path or f"{base_path or Path(tempfile.mkdtemp(), 'video')}.mp4")
        self.metadata_path = str(Path(self.path).with_suffix(".meta.json"))
        self._writer: Any = None

    def capture_frame(self) -> None:
        if self.enabled and (frame := self.env.render(mode="rgb_array")) is not None:
            if self._writer is None:
                rate = self.env.metadata.get("video.frames_per_second", 30)
                self._writer = load("imageio").get_writer(self.path, fps=rate, macro_block_size=2)
            self._writer.append_data(frame)
            self.last_frame = frame

    def close(self) -> None:
        self.enabled = False
        if self._writer is not None:
            self._writer.close()
            self._writer = None
            _write_json(Path(self.metadata_path), self.metadata)


class _Episodes:
    """The lengths, returns and times of a Monitor's episodes. Programs reach it as `stats_recorder`."""

    def __init__(self) -> None:
        self.timestamps: list[float] = []
        self.episode_lengths: list[int] = []
        self.episode_rewards: list[float] = []
        self.episode_types: list[str] = []
        self.initial_reset_timestamp: float | None = None
        self.type = "t"
        self.total_steps = 0
        self.done, self.steps, self.rewards = False, 0, 0.0

    def start(self) -> None:
        self.initial_reset_timestamp = self.initial_reset_timestamp or time.time()
        self.done, self.steps, self.rewards = False, 0, 0.0

    def add(self, reward: Any, done: bool) -> None:
        self.total_steps += 1
        self.steps += 1
        self.rewards += reward
        self.done = done
        if done:
            self.save_complete()

    def save_complete(self) -> None:
        self.timestamps.append(time.time())
        self.episode_lengths.append(self.steps)
        self.episode_rewards.append(float(self.rewards))
        self.episode_types.append(self.type)


class Monitor(Wrapper):
    def __init__(
        self,
        env: Any,
        directory: StrPath,
        video_callable: Callable[[int], bool] | bool | None = None,
        force: bool = False,
        resume: bool = False,
        write_upon_reset: bool = False,
        uid: Any = None,
        mode: str | None = None,
    ) -> None:
        super().__init__(env)
        if not (video_callable is None or video_callable is False or callable(video_callable)):
            raise gymnasium.error.Error(f"video_callable must be a function, None or False, not {video_callable!r}.")
        self.video_callable: Any = capped_cubic_video_schedule if video_callable is None else video_callable
        self.directory, self.write_upon_reset = str(Path(directory).absolute()), write_upon_reset
        Path(directory).mkdir(parents=True, exist_ok=True)
        if force:
            for file in list(Path(directory).glob(f"{_PREFIX}.*")):
                file.unlink()
        if not resume and _manifests(directory):
            raise gymnasium.error.Error(
                f"{directory} has a Monitor's files. Pass resume=True, or force=True to delete them."
            )
        self.file_infix = f"{next(_numbers)}.{uid or os.getpid()}"
        self.stats_recorder, self.episode_id, self.enabled = _Episodes(), 0, True
        self.video_recorder: VideoRecorder | None = None
        self.videos: list[tuple[str, str]] = []
        self.set_monitor_mode(mode or "training")
        atexit.register(self._finish)

    def reset(self, **kwargs: Any) -> Any:
        observation = self.env.reset(**kwargs)
        if self.enabled:
            self.stats_recorder.start()
            self.reset_video_recorder()
            self.episode_id += 1
            if self.write_upon_reset:
                self._write()
        return observation

    def step(self, action: Any) -> tuple[Any, Any, bool, dict[str, Any]]:
        observation, reward, done, info = self.env.step(action)
        if self.enabled:
            self.stats_recorder.add(reward, done)
            if self.video_recorder:
                self.video_recorder.capture_frame()
        return observation, reward, done, info

    def close(self) -> None:
        atexit.unregister(self._finish)
        self._finish()
        self.env.close()

    def set_monitor_mode(self, mode: str) -> None:
        self.stats_recorder.type = {"training": "t", "evaluation": "e"}[mode]

    def reset_video_recorder(self) -> None:
        self._end_video()
        if self.video_callable and self.video_callable(self.episode_id):
            base = self._path("video", f"video{self.episode_id:06}")
            self.video_recorder = VideoRecorder(self.env, metadata={"episode_id": self.episode_id}, base_path=base)
            self.video_recorder.capture_frame()

    def get_total_steps(self) -> int:
        return self.stats_recorder.total_steps

    def get_episode_rewards(self) -> list[float]:
        return self.stats_recorder.episode_rewards

    def get_episode_lengths(self) -> list[int]:
        return self.stats_recorder.episode_lengths

    def _finish(self) -> None:
        if self.enabled and Path(self.directory).exists():
            self._end_video()
            self._write()
        self.enabled = False

    def _end_video(self) -> None:
        recorder, self.video_recorder = self.video_recorder, None
        if recorder and recorder.last_frame is not None:
            recorder.close()
            self.videos.append((recorder.path, recorder.metadata_path))

    def _write(self) -> None:
        stats = self._path("episode_batch", "stats.json")
        fields = ["initial_reset_timestamp", *_EPISODE_FIELDS]
        _write_json(stats, {name: getattr(self.stats_recorder, name) for name in fields})
        videos = [[Path(file).name for file in pair] for pair in self.videos]
        env_info = {"gym_version": load(".gym.namespace").VERSION, "env_id": self.spec and self.spec.id}
        manifest = {"stats": stats.name, "videos": videos, "env_info": env_info}
        _write_json(self._path("manifest", "manifest.json"), manifest)

    def _path(self, kind: str, ending: str) -> Path:
        return Path(self.directory, f"{_PREFIX}.{kind}.{self.file_infix}.{ending}")


def capped_cubic_video_schedule(episode_id: int) -> bool:
    """Whether to film an episode: 0, 1, 8, 27 and the other cubes, and then each thousandth."""
    return episode_id % 1000 == 0 or episode_id in (root**3 for root in range(10))


def load_results(training_dir: StrPath) -> dict[str, Any] | None:
    """The episodes of all Monitors that wrote to the folder, in the order of their ends."""
    manifests = {str(file): json.loads(file.read_bytes()) for file in _manifests(training_dir)}
    if not manifests:
        return None
    stats = [json.loads(Path(training_dir, manifest["stats"]).read_bytes()) for manifest in manifests.values()]
    episodes = sorted(row for item in stats for row in zip(*map(item.get, _EPISODE_FIELDS), strict=False))
    videos = [pair for manifest in manifests.values() for pair in manifest["videos"]]
    return {
        **{name: [row[column] for row in episodes] for column, name in enumerate(_EPISODE_FIELDS)},
        "initial_reset_timestamp": min(filter(None, (item["initial_reset_timestamp"] for item in stats)), default=0),
        "manifests": list(manifests),
        "env_info": next(iter(manifests.values()))["env_info"],
        "videos": [tuple(str(Path(training_dir, name)) for name in pair) for pair in videos],
    }


def _manifests(directory: StrPath) -> list[Path]:
    return sorted(Path(directory).glob(f"{_PREFIX}.manifest.*"))


def _write_json(path: Path, contents: Any) -> None:
    replace_text(path, json.dumps(contents))
