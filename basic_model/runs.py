"""What can be done with a run. Importing this loads no TensorFlow."""

import functools
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from basic_model.configuration import user_code
from basic_model.configuration.config import Config, ConfigSource, Overrides, config_path, read_config
from basic_model.support.errors import InputError
from basic_model.support.extras import import_extra
from basic_model.support.files import StrPath, user_path
from basic_model.support.folder_lock import lock_folder
from basic_model.tools import video as videos
from basic_model.training import changes, run_folder
from basic_model.training.config import RunConfig
from basic_model.training.outcomes import Evaluation, Hook, RunResult

if TYPE_CHECKING:
    from basic_model.rl.agent import Agent
    from basic_model.training.assembly import LoadedRun, OpenCollector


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
    written = read_config(config, overrides)
    user_code.forget_edited_files(written.data)
    if user_code.referenced_files(written.data):
        user_code.make_importable(Path.cwd())
    with run_folder.new_run_folder(run_dir, name_of(config)) as folder, written.locating_errors():
        checked = RunConfig.checked(written)
        open_collector = _collector_for(checked, address)
        from basic_model.training import assembly

        return assembly.train(checked, folder, open_collector, hook, progress)


def resume(
    run_dir: StrPath,
    overrides: Overrides = (),
    *,
    hook: Hook | None = None,
    progress: bool = False,
    address: str | None = None,
) -> RunResult:
    """Go on from a run's newest whole checkpoint, as if it had never stopped. The rest is as in `train`."""
    folder = user_path(run_dir)
    stored, wanted = _stored_configs(folder, overrides, ["env", "agent"])
    lock = lock_folder(folder)
    try:
        open_collector = _collector_for(wanted, address)
        from basic_model.training import assembly

        with wanted.written.locating_errors():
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
    run, config = _loaded(run_dir, overrides, best, with_env=True)
    with config.locating_errors(), run.agent, closing(run.evaluator):
        if video_path:
            with videos.recorder(video_path) as record:
                run.evaluator.watch_first_episode(seed, record)
        return run.evaluator.evaluate(episodes, seed, run.step)


def load_policy(run_dir: StrPath, overrides: Overrides = (), *, best: bool = False) -> "Agent":
    """A run's agent, as evaluation has it, for `act(observation)`. It needs no simulator. Close it, or use `with`."""
    return _loaded(run_dir, overrides, best, with_env=False)[0].agent


def export(run_dir: StrPath, out: StrPath, overrides: Overrides = (), *, best: bool = False) -> Path:
    """Write the greedy policy alone to the new folder `out`, as a SavedModel: `observation` in, `action` out."""
    path = user_path(out)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists already. Choose a new folder, or remove that one.")
    with load_policy(run_dir, overrides, best=best) as agent:
        from basic_model.rl.agent import learner_of
        from basic_model.tools.saved_model import write_saved_model

        write_saved_model(learner_of(agent), path)
    return path


def name_of(config: ConfigSource) -> str:
    return "run" if isinstance(config, Mapping) else config_path(config).stem


def _loaded(run_dir: StrPath, overrides: Overrides, best: bool, with_env: bool) -> tuple["LoadedRun", Config]:
    """A run or one of its checkpoints, and its config with the overrides."""
    path = user_path(run_dir)
    is_checkpoint = not path.is_dir() and path.name.startswith(f"{run_folder.CHECKPOINTS}-")
    if is_checkpoint and best:
        raise InputError(f"Ask for the best checkpoint or for {path.name}, not both.")
    folder, prefix = (path.parent, path) if is_checkpoint else (path, path / run_folder.CHECKPOINTS)
    stored, wanted = _stored_configs(folder, overrides, ["env", "agent"] if with_env else ["agent"])
    from basic_model.training import assembly

    def admit_env() -> None:
        if not with_env:
            run_folder.admit_code(folder, wanted.written, "env")

    with wanted.written.locating_errors():
        return assembly.load(stored, wanted, prefix, best, admit_env), wanted.written


def _stored_configs(folder: Path, overrides: Overrides, code_of: list[str]) -> tuple[RunConfig, RunConfig]:
    """A run's config, and that config with the overrides. The user's code of the sections `code_of` is admitted."""
    stored = run_folder.stored_config(folder)
    written = stored.overridden(overrides)
    for section in code_of:
        run_folder.admit_code(folder, written, section)
    user_code.forget_edited_files(written.data)
    with written.locating_errors():
        changes.refuse_other_agent(stored, written)
    wanted = RunConfig.checked(written, is_stored=True)
    return RunConfig.checked(stored, is_stored=True, agent_class=wanted.agent_class), wanted


def _collector_for(config: RunConfig, address: str | None) -> "OpenCollector":
    if address and not config.train.workers:
        raise InputError("An address is for rollout workers, and this run has none. Add train.workers=N.")
    from basic_model.training import assembly, sizes

    if not config.train.workers:
        return assembly.local_collector
    if not (import_extra("ray", "ray").is_initialized() or address):
        sizes.check_local_workers(config.train.workers)
    from basic_model.cluster.collector import open_collector

    return functools.partial(open_collector, address)
