"""What can be done with a run. Importing this loads no TensorFlow."""

import functools
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from basic_model.configuration import importing, local_modules, user_code
from basic_model.configuration.config import Config, ConfigSource, Overrides, config_path, read_config
from basic_model.exports import paths
from basic_model.support.errors import InputError
from basic_model.support.extras import import_extra
from basic_model.support.files import StrPath, user_path, working_in
from basic_model.support.folder_lock import lock_folder
from basic_model.tools import video as videos
from basic_model.training import continuing, run_folder
from basic_model.training.callbacks import Callback
from basic_model.training.config import RunConfig
from basic_model.training.opening import checked_configs, open_run
from basic_model.training.outcomes import Evaluation, Hook, RunResult
from basic_model.training.run_record import RunRecord
from basic_model.training.stored_run import StoredRun

# Modules that load TensorFlow are imported where they are used, once the config has been found to be sound.
if TYPE_CHECKING:
    from basic_model.rl.agent import Agent
    from basic_model.training.loading import LoadedRun
    from basic_model.training.run import RunOptions

_EPISODES = 10


@dataclass(frozen=True)
class Caller:
    """What `train` and `resume` are given besides the config. The last two are as in `RunOptions`."""

    callbacks: Iterable[Callback] = ()
    hook: Hook | None = None
    progress: bool = False
    address: str | None = None
    started: float = field(default_factory=time.time)
    must_progress: bool = True


def train(
    config: ConfigSource | Config,
    overrides: Overrides = (),
    *,
    run_dir: StrPath | None = None,
    resume: bool = False,
    hook: Hook | None = None,
    progress: bool = False,
    address: str | None = None,
    callbacks: Iterable[Callback] = (),
) -> RunResult:
    """Train a new run, or with `resume` see it through however often it is stopped.

    Args:
        config: A YAML file, the name of a shipped config, or a mapping of the sections `env`, `agent` and `train`.
        overrides: Such as `['agent.gamma=0.9']` or `{'agent.gamma': 0.9}`. In a mapping, here or in `config`, a class
            or a function may stand wherever `file.py:Name` may.
        run_dir: A folder with no run in it yet. By default, a new one under `runs`.
        resume: Continue the run in `run_dir` if it has started, and do nothing if it has finished. Where the config
            differs from the stored one, that counts as an override does for `resume`.
        hook: The simplest callback. It is given each logged row, and returns True to save and stop.
        progress: Whether to show a progress bar.
        address: That of a Ray cluster, for `train.workers`.
        callbacks: Called after those of `train.callbacks`. They aren't stored, so give them again to `resume`.

    Returns:
        Where the run is, how far it got, and its returns.

    Raises:
        InputError: The config has mistakes, which are listed, or the folder is taken, or a setting can't
            change in the started run.
        TrainingError: Numbers stopped being finite, or an environment failed. The checkpoints are kept.
        SaveError: A checkpoint or a log couldn't be written, as on a full disk.
        Interrupted: Ctrl-C, SIGTERM, SIGUSR1 or SIGUSR2 stopped the run, which has been saved.

    Examples:
        >>> import basic_model
        >>> config = {
        ...     "env": {"name": "CartPole-v1"},
        ...     "agent": {"algorithm": "ppo", "n_steps": 64, "n_epochs": 1},
        ...     "train": {"steps": 128, "eval_every": 0},
        ... }
        >>> result = basic_model.train(config, ["agent.learning_rate=1e-3"], run_dir="runs/first")
        >>> result.step, result.finished
        (128, True)
    """
    caller = Caller(callbacks, hook, progress, address)
    importing.refuse_while_importing()
    if resume and run_dir is None:
        raise InputError("To resume, train must know which run is meant. Give its folder, with --run-dir or run_dir.")
    return train_for(caller, read_config(config, overrides), run_dir, name_of(config), may_resume=resume)


def train_for(caller: Caller, written: Config, run_dir: StrPath | None, name: str, may_resume: bool) -> RunResult:
    """The work of `train`, for a config that has been read. `name` is for a folder under `runs`."""
    user_code.forget_edited_files(written.data)
    files = user_code.referenced_files(written.data)
    if files:
        local_modules.make_importable(Path.cwd())
    with run_folder.held_folder(run_dir, name, may_resume) as folder, written.locating_errors():
        checked = RunConfig.checked(written)
        options = _options(checked, caller, given_settings=continuing.given_settings(written))
        from basic_model.training import run

        if not run_folder.has_started(folder):
            return run.train(checked, folder, options)
        record = RunRecord.read(folder)
        for key, path in files.items():
            if path.is_file():
                record.warn_if_changed(key, path)
        return run.resume(*continuing.stored_and_wanted(checked, folder), folder, options)


def resume(
    run_dir: StrPath,
    overrides: Overrides = (),
    *,
    hook: Hook | None = None,
    progress: bool = False,
    address: str | None = None,
    callbacks: Iterable[Callback] = (),
    trust: bool = False,
) -> RunResult:
    """Continue training from a run's newest whole checkpoint, as if it had never stopped.

    Args:
        run_dir: The run's folder.
        overrides: Settings that are adjustable, such as `train.steps`; and any code that has moved or has no file.
        hook: As for `train`.
        progress: As for `train`.
        address: As for `train`.
        callbacks: As for `train`. Each gets the state that was saved under its class's name.
        trust: Let a run from elsewhere call the code that it names, and read the environment variables.

    Returns:
        As `train` does. A run that has finished is left as it is.

    Raises:
        InputError: It isn't a run, it needs `trust`, no checkpoint is whole, or an override can't change.
        TrainingError: As for `train`.
        SaveError: As for `train`.
        Interrupted: As for `train`.

    Examples:
        Train a finished run for longer:

        >>> import basic_model
        >>> config = {"env": {"name": "CartPole-v1"}, "agent": {"algorithm": "dqn", "learning_starts": 16}}
        >>> run_dir = basic_model.train(config, ["train.steps=32", "train.eval_every=0"]).run_dir
        >>> basic_model.resume(run_dir, ["train.steps=64"]).step
        64
    """
    caller = Caller(callbacks, hook, progress, address)
    given = folder = user_path(run_dir)
    stored_run = StoredRun(folder, overrides, trust)
    stored_run.admit("env", "agent", "train")
    origin = stored_run.working_directory()
    callers_folder = None
    if origin:
        callers_folder = Path.cwd()
        folder = folder.absolute()

    with working_in(origin), ExitStack() as stack:
        stored, wanted = checked_configs(stored_run)
        from basic_model.training import run

        stack.callback(lock_folder(folder).release)
        with wanted.written.locating_errors():
            result = run.resume(stored, wanted, folder, _options(wanted, caller, callers_folder=callers_folder))
    return replace(result, run_dir=given)


def evaluate(
    run_dir: StrPath,
    overrides: Overrides = (),
    *,
    episodes: int | None = None,
    best: bool = False,
    seed: int = 0,
    video: StrPath | None = None,
    deterministic: bool = True,
    dataset: str | None = None,
    trust: bool = False,
) -> Evaluation:
    """Evaluate a run's policy: play episodes with its newest checkpoint. It changes nothing in the folder.

    Args:
        run_dir: The run's folder, or one checkpoint such as `runs/a/ckpt-3`.
        overrides: Keys of `env` that differ; and any code that has moved or has no file.
        episodes: The number of episodes. By default 10, or an override of `train.eval_episodes`.
        best: Take the checkpoint that evaluated best. The episodes differ from those that chose it, whatever the seed.
        seed: Seeds the episodes, and any sampled actions.
        video: A .gif or .mp4 file, which gets the first episode.
        deterministic: Take the greedy actions. Otherwise they are sampled, as in training at that step.
        dataset: A new Minari id, such as `cartpole/expert-v0`, under which the episodes are recorded.
        trust: As for `resume`.

    Returns:
        Each episode's return, and their means.

    Raises:
        InputError: It isn't a run, needs `trust`, or lacks that checkpoint; the environment's spaces have changed;
            `episodes` is below 1 or `seed` below 0; or the dataset exists.

    Examples:
        >>> import basic_model
        >>> config = {"env": {"name": "CartPole-v1"}, "agent": {"algorithm": "dqn", "learning_starts": 16}}
        >>> run_dir = basic_model.train(config, ["train.steps=32", "train.eval_every=0"]).run_dir
        >>> evaluation = basic_model.evaluate(run_dir, ["env.kwargs.max_episode_steps=5"], episodes=2)
        >>> evaluation.returns, evaluation.mean_return
        ([5.0, 5.0], 5.0)
    """
    if (episodes is not None and episodes < 1) or seed < 0:
        raise InputError(f"episodes must be at least 1 and seed at least 0, but they are {episodes} and {seed}.")
    video_path = None if video is None else videos.checked_path(video).absolute()
    run = open_run(run_dir, overrides, best, trust, parts=("env", "agent"))
    config = run.config
    if episodes is None:
        episodes = config.train.eval_episodes if config.written.is_overridden("train.eval_episodes") else _EPISODES

    from basic_model.training import stored_evaluation

    with config.written.locating_errors(), run.learner.agent:
        if video_path:
            with videos.recorder(video_path) as record:
                stored_evaluation.film_first_episode(run, seed, deterministic, record)
        return stored_evaluation.evaluate(run, episodes, seed, deterministic, dataset)


def load_policy(run_dir: StrPath, overrides: Overrides = (), *, best: bool = False, trust: bool = False) -> "Agent":
    """Load a run's agent as evaluation has it, for `act` and `estimates`. It needs no simulator.

    Args:
        run_dir: The run's folder, or one checkpoint.
        overrides: For an agent whose code has moved, or has no file.
        best: Take the checkpoint that evaluated best, not the newest.
        trust: As for `resume`.

    Returns:
        The agent. Close it, or use `with`.

    Raises:
        InputError: It isn't a run, it needs `trust`, no checkpoint is whole, or `best` is asked of a run that was
            never evaluated.

    Examples:
        >>> import basic_model
        >>> config = {"env": {"name": "CartPole-v1"}, "agent": {"algorithm": "dqn", "learning_starts": 16}}
        >>> run_dir = basic_model.train(config, ["train.steps=32", "train.eval_every=0"]).run_dir
        >>> observation = [0.0, 0.0, 0.1, 0.0]
        >>> with basic_model.load_policy(run_dir) as agent:
        ...     action, q = agent.act(observation), agent.estimates(observation)["q"]
        >>> q.shape, bool(action == q.argmax())
        ((2,), True)
    """
    return _loaded_policy(run_dir, overrides, best, trust).learner.agent


def export(
    run_dir: StrPath, out: StrPath, overrides: Overrides = (), *, best: bool = False, trust: bool = False
) -> Path:
    """Write the greedy policy alone, with its normalisers: a batch of `observation` in, and of `action` out.

    Args:
        run_dir: The run's folder, or one checkpoint.
        out: A new `.onnx` file, a new `.tflite` file for LiteRT, or else a new folder for a SavedModel.
        overrides: As for `load_policy`.
        best: As for `load_policy`.
        trust: As for `resume`.

    Returns:
        The path of `out`.

    Raises:
        InputError: `out` exists; the run needs `trust`; or the policy calls Python, depends on a wrapper that does
            more than scale its observations, can't be converted, or acts otherwise once it is.
    """
    path = paths.checked_path(out, "policy")
    learner = _loaded_policy(run_dir, overrides, best, trust).learner
    with learner.agent:
        from basic_model.exports import writing
        from basic_model.tools.exports import policy

        with policy.policy_graph(learner) as graph:
            writing.write(graph, path)
    return path


def name_of(config: ConfigSource | Config) -> str:
    """What a run of this config is called, for its folder."""
    return "run" if isinstance(config, Mapping | Config) else config_path(config).stem


def _options(
    config: RunConfig, caller: Caller, given_settings: list[str] | None = None, callers_folder: Path | None = None
) -> "RunOptions":
    from basic_model.training import callback_list, run, setting_checks
    from basic_model.training.trackers import sending

    sending.check_installed(config.train.trackers)
    address = caller.address
    if address and not config.train.workers:
        raise InputError("An address is for rollout workers, and this run has none. Add train.workers=N.")
    open_workers = None
    if config.train.workers:
        if not (import_extra("ray", "ray").is_initialized() or address):
            setting_checks.check_local_workers(config.train.workers)
        from basic_model.cluster import collector

        open_workers = functools.partial(collector.open_workers, address)
    with working_in(callers_folder):
        callbacks = callback_list.make_callbacks(config.train.callbacks, caller.callbacks)
    return run.RunOptions(
        callbacks,
        caller.hook,
        caller.progress,
        open_workers,
        caller.started,
        caller.must_progress,
        given_settings,
        callers_folder,
    )


def _loaded_policy(run_dir: StrPath, overrides: Overrides, best: bool, trust: bool) -> "LoadedRun":
    """Load a run whose policy will act without the run's environments."""
    run = open_run(run_dir, overrides, best, trust, parts=("agent",))
    with ExitStack() as on_failure:
        on_failure.enter_context(run.learner.agent)
        run.carry_wrappers()
        on_failure.pop_all()
    return run
