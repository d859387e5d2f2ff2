"""Putting environments, agent and loop together from a config."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from basic_model.agents import AGENTS
from basic_model.configuration import user_code
from basic_model.configuration.settings import SettingError
from basic_model.envs.environments import Environments
from basic_model.optim.averages import AVERAGES, adopt_averages
from basic_model.rl.agent import Agent
from basic_model.storage.checkpoint import Checkpoint, CheckpointError, find_checkpoints
from basic_model.storage.checkpoint_folder import best_first
from basic_model.support.errors import InputError
from basic_model.support.garbage import existing_objects_frozen
from basic_model.support.seeds import global_random_state
from basic_model.training import overrides, run_folder
from basic_model.training.collector import Collector, LocalCollector
from basic_model.training.config import Config
from basic_model.training.loop import Loop
from basic_model.training.outcomes import Hook, Interrupted, RunResult, TrainingError
from basic_model.training.stop_signals import StopRequest

OpenCollector = Callable[[Agent, Environments, Config], AbstractContextManager[Collector]]

_log = logging.getLogger(__name__)


def train(config: Config, folder: Path, collector: OpenCollector, hook: Hook | None, progress: bool) -> RunResult:
    cls = agent_class(config)
    sections = overrides.resolved(config, cls.Settings)
    with _open_loop(cls, config, sections, folder, collector) as loop, StopRequest() as stop:
        loop.start()
        run_folder.store(folder, sections)
        _log.info("Training %s on %s in %s", cls.__name__, config.env.name.rpartition(":")[2], folder)
        return _run(loop, folder, stop, hook, progress)


def resume(
    stored: Config, wanted: Config, folder: Path, collector: OpenCollector, hook: Hook | None, progress: bool
) -> RunResult:
    overrides.refuse_other_agent(stored, wanted)
    cls = agent_class(wanted)
    overrides.refuse_fixed_changes(stored, wanted, cls.Settings)
    config, checkpoints = overrides.keeping_horizon(stored, wanted), _checkpoints(folder / "ckpt")
    sections = overrides.resolved(config, cls.Settings)
    with _open_loop(cls, config, sections, folder, collector) as loop:
        loop.restore(checkpoints)
        if config.train.steps != stored.train.steps and config.train.steps < min(loop.step, stored.train.steps):
            raise InputError(
                f"train.steps can't be {config.train.steps:,}: the run is at step {loop.step:,}. Raise it."
            )
        if loop.result(folder).finished:
            _log.info("This run has finished. To train it further, resume with train.steps above %d.", loop.step)
            return loop.result(folder)
        run_folder.warn_of_other_versions(folder)
        with StopRequest() as stop:
            run_folder.store(folder, sections)
            _log.info("Resuming %s from step %s", folder, f"{loop.step:,}")
            return _run(loop, folder, stop, hook, progress)


def load_agent(stored: Config, wanted: Config, prefix: Path, best: bool) -> tuple[Agent, int]:
    """A run's agent, on its averaged weights if it keeps them, and the checkpoint's step. It writes nothing."""
    overrides.refuse_other_agent(stored, wanted)
    cls = agent_class(wanted)
    overrides.refuse_fixed_changes(stored, wanted, cls.Settings, overrides.FREE_IN_EVALUATION)
    checkpoints = _checkpoints(prefix)
    if best and not (checkpoints := best_first(checkpoints)):
        raise CheckpointError(
            f"{prefix.parent} has no best checkpoint, as it hasn't been evaluated. Use the newest one."
        )
    with closing(Environments(wanted.env, 1)) as environments, ExitStack() as on_failure:
        agent = on_failure.enter_context(build_agent(cls, wanted, environments))
        _, state = agent._checkpoint_contents().load_first_whole(checkpoints, with_bulk=False)
        adopt_averages(agent.sess, agent._ownership.owned(AVERAGES))
        on_failure.pop_all()
    return agent, state["run"]["step"]


def local_collector(agent: Agent, environments: Environments, config: Config) -> AbstractContextManager[Collector]:
    return nullcontext(LocalCollector(environments, agent._policy_actor, config.train.seed))


def _run(loop: Loop, folder: Path, stop: StopRequest, hook: Hook | None, progress: bool) -> RunResult:
    try:
        with existing_objects_frozen():
            loop.run(stop, hook, progress)
    except TrainingError as error:
        raise TrainingError(f"{error} The last good checkpoint is kept in {folder}.") from None
    if stop.signal_number is not None:
        raise Interrupted(loop.result(folder), stop.signal_number)
    return loop.result(folder)


@contextmanager
def _open_loop(
    cls: type[Agent], config: Config, sections: dict[str, Any], folder: Path, open_collector: OpenCollector
) -> Iterator[Loop]:
    env, settings = config.env, config.train
    with (
        global_random_state(settings.seed),
        closing(Environments(env, 1 if settings.workers else env.n_envs)) as environments,
        build_agent(cls, config, environments, folder.resolve()) as agent,
        open_collector(agent, environments, config) as collector,
    ):
        yield Loop(agent, collector, config, sections)


def build_agent(cls: type[Agent], config: Config, environments: Environments, folder: Path | None = None) -> Agent:
    """Without a `folder` it writes nothing."""
    args = {**config.data["agent"], **{name: getattr(config.train, name) for name in ("seed", "keep", "threads")}}
    if folder:
        args |= {"model_name": folder.name, "model_root_dir": str(folder.parent), "log_root_dir": str(folder.parent)}
    options: dict[str, Any] = dict.fromkeys(["save", "log", "log_tensorboard", "_defer_logs"], folder is not None)
    if folder and config.train.workers:
        args["env_stats"] = {"times": config.train.workers, "stats": ["return", "steps_per_second"]}
        options["log_stats"] = True
    spaces = environments.observation_space, environments.action_space
    return cls("agent", args, *spaces, normalize_observations=config.env.normalizes("observations"), **options)


def agent_class(config: Config) -> type[Agent]:
    found = user_code.load(AGENTS.get(config.algorithm, config.algorithm), "agent.algorithm")
    if not (isinstance(found, type) and issubclass(found, Agent)):
        raise SettingError("agent.algorithm", f"{config.algorithm} must be a subclass of basic_model.rl.Agent.")
    found._settings_class()
    return found


def _checkpoints(prefix: Path) -> list[Checkpoint]:
    folder, checkpoints = prefix.parent, [item for item in find_checkpoints(prefix) if item.is_ours]
    if not checkpoints and (others := [item.prefix.name for item in find_checkpoints(folder) if item.is_ours]):
        raise CheckpointError(f"{folder} has no {prefix.name}. Choose from: {', '.join(others)}.")
    if not checkpoints:
        raise CheckpointError(f"{folder} has no checkpoint. Put its `ckpt-*` files back, or train a new run.")
    return checkpoints
