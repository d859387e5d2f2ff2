"""What can be done with a run. Each reads its config before TensorFlow loads, to tell of a typo at once."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from basic_model.configuration import user_code
from basic_model.support.errors import InputError
from basic_model.support.extras import import_extra
from basic_model.support.files import StrPath
from basic_model.support.folder_lock import lock_folder
from basic_model.support.quiet_import import import_tensorflow
from basic_model.tools import video as videos
from basic_model.training import run_folder
from basic_model.training.config import Config, ConfigSource, Overrides, config_path, read_config
from basic_model.training.outcomes import Evaluation, Hook, RunResult

if TYPE_CHECKING:
    from basic_model.rl.agent import Agent
    from basic_model.training.assembly import OpenCollector


def train(
    config: ConfigSource,
    overrides: Overrides = (),
    *,
    run_dir: StrPath | None = None,
    hook: Hook | None = None,
    progress: bool = False,
    address: str | None = None,
) -> RunResult:
    """Train a new run from a file, a shipped name or a mapping, in `run_dir` or else a new folder under `runs`.

    `overrides` are such as `['agent.gamma=0.9']` or `{'agent.gamma': 0.9}`. `hook` is given each logged row, and may
    return True to save and stop. Ctrl-C and SIGTERM save the run and raise `Interrupted`. `address` is that of a
    Ray cluster for `train.workers`.
    """
    user_code.refuse_while_importing()
    merged = read_config(config, overrides)
    user_code.forget_edited_files(merged.data)
    if user_code.referenced_files(merged.data):
        user_code.make_importable(Path.cwd())
    with run_folder.new_run_folder(run_dir, name_of(config)) as folder, merged.locating_errors():
        open_collector = _collector_for(merged, address)
        from basic_model.training import assembly

        return assembly.train(merged, folder, open_collector, hook, progress)


def resume(
    run_dir: StrPath,
    overrides: Overrides = (),
    *,
    hook: Hook | None = None,
    progress: bool = False,
    address: str | None = None,
) -> RunResult:
    """Go on from a run's newest whole checkpoint, as if it had never stopped. The rest is as in `train`."""
    folder, stored, wanted = _stored_run(run_dir, overrides)
    lock = lock_folder(folder)
    try:
        open_collector = _collector_for(wanted, address)
        from basic_model.training import assembly

        with wanted.locating_errors():
            return assembly.resume(stored, wanted, folder, open_collector, hook, progress)
    finally:
        lock.release()


def evaluate(
    run_dir: StrPath,
    overrides: Overrides = (),
    *,
    episodes: int = 10,
    best: bool = False,
    seed: int = 0,
    video: StrPath | None = None,
) -> Evaluation:
    """Play greedy episodes with a run's newest checkpoint, or its `best`. It changes nothing in the folder.

    `run_dir` may also name one checkpoint, such as `runs/a/ckpt-3`. The episodes differ from those that chose the best
    checkpoint, whatever the seed. `video`, a .gif or .mp4 file, gets the first of them.
    """
    if episodes < 1 or seed < 0:
        raise InputError(f"episodes must be at least 1 and seed at least 0, but they are {episodes} and {seed}.")
    video_path = None if video is None else videos.checked_path(video)
    agent, step, config = _loaded(run_dir, overrides, best)
    from basic_model.training import evaluation

    with config.locating_errors(), agent:
        if video_path:
            with videos.recorder(video_path) as record:
                evaluation.watch_first_episode(agent, config.env, seed, record)
        return evaluation.evaluate(agent, config.env, episodes, seed, step)


def load_policy(run_dir: StrPath, overrides: Overrides = (), *, best: bool = False) -> "Agent":
    """A run's agent, as evaluation has it, for `act(observation)`. Close it when done, or use `with`."""
    return _loaded(run_dir, overrides, best)[0]


def export(run_dir: StrPath, out: StrPath, overrides: Overrides = (), *, best: bool = False) -> Path:
    """Write the greedy policy alone to the new folder `out`, as a SavedModel: `observation` in, `action` out."""
    path = Path(out).expanduser()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists already. Choose a new folder, or remove that one.")
    with load_policy(run_dir, overrides, best=best) as agent:
        from basic_model.tools.saved_model import write_saved_model

        write_saved_model(agent, path)
    return path


def name_of(config: ConfigSource) -> str:
    return "run" if isinstance(config, Mapping) else config_path(config).stem


def _loaded(run_dir: StrPath, overrides: Overrides, best: bool) -> tuple["Agent", int, Config]:
    """The agent of a run or of one of its checkpoints, its step, and the config with the overrides."""
    path = Path(run_dir).expanduser()
    is_checkpoint = not path.is_dir() and path.name.startswith("ckpt-")
    if is_checkpoint and best:
        raise InputError(f"Ask for the best checkpoint or for {path.name}, not both.")
    folder, stored, wanted = _stored_run(path.parent if is_checkpoint else path, overrides)
    import_tensorflow()
    from basic_model.training import assembly

    with wanted.locating_errors():
        return *assembly.load_agent(stored, wanted, path if is_checkpoint else folder / "ckpt", best), wanted


def _stored_run(run_dir: StrPath, overrides: Overrides) -> tuple[Path, Config, Config]:
    """Its folder, its config, and that config with the overrides."""
    folder = Path(run_dir).expanduser()
    stored = run_folder.stored_config(folder)
    wanted = stored.overridden(overrides).checked()
    run_folder.admit_code(folder, wanted)
    user_code.forget_edited_files(wanted.data)
    return folder, stored, wanted


def _collector_for(config: Config, address: str | None) -> "OpenCollector":
    if address and not config.train.workers:
        raise InputError("An address is for rollout workers, and this run has none. Add train.workers=N.")
    if config.train.workers:
        import_extra("ray", "ray")
    import_tensorflow()
    if not config.train.workers:
        from basic_model.training.assembly import local_collector

        return local_collector
    from basic_model.cluster.collector import open_collector

    return functools.partial(open_collector, address)
