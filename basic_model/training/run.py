"""Putting a run together from its config, and starting or resuming it."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from basic_model.configuration.sections import PAST
from basic_model.configuration.settings import SettingError
from basic_model.envs.environments import Environments
from basic_model.envs.kinds import open_environments, open_for_new_run
from basic_model.rl.learner import Learner
from basic_model.rl.normalizers import RewardNormalizer
from basic_model.storage.checkpoint import Snapshot
from basic_model.support.errors import InputError, TrainingError
from basic_model.support.files import replace_text
from basic_model.support.garbage import collecting_leftovers, existing_objects_frozen
from basic_model.support.seeds import global_random_state
from basic_model.training import changes, device, run_folder, setting_checks
from basic_model.training.building import AgentPlan, local_collector
from basic_model.training.callback_list import CallbackList
from basic_model.training.callbacks import Callback
from basic_model.training.checkpoints import RunCheckpoints, newest_checkpoint, read_checkpoint
from basic_model.training.collect.collector import Collector, ShouldStop
from basic_model.training.collect.dataset import DatasetCollector, fill_replay
from basic_model.training.config import RunConfig
from basic_model.training.evaluation import WITHOUT_EVALUATION, Evaluator
from basic_model.training.health import Health
from basic_model.training.logs import RunLogs
from basic_model.training.loop import Loop
from basic_model.training.opponents import seat_opponents
from basic_model.training.outcomes import Hook, Interrupted, RunResult
from basic_model.training.pool import Pool
from basic_model.training.state import RunState
from basic_model.training.stop_signals import StopRequest
from basic_model.training.time_limit import TimeLimit
from basic_model.training.trackers.entry import Ending, Status
from basic_model.training.trackers.sending import Trackers
from basic_model.training.warm_start import warm_start, warm_start_wrappers

OpenWorkers = Callable[[Learner, Environments, RunConfig], AbstractContextManager[Collector]]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunOptions:
    """What a caller gives a run besides its config.

    Attributes:
        open_workers: It is there if `train.workers` is set.
        started: The `time.time()` from which `train.time_limit` counts.
        must_progress: As for `TimeLimit`.
        given_settings: As in `RunRecord`; None if the config is the stored one.
        callers_folder: The caller's working directory, if the run has another.
    """

    callbacks: Sequence[Callback]
    hook: Hook | None
    progress: bool
    open_workers: OpenWorkers | None
    started: float
    must_progress: bool
    given_settings: list[str] | None
    callers_folder: Path | None


@collecting_leftovers()
def train(config: RunConfig, folder: Path, options: RunOptions) -> RunResult:
    """Train a new run in an empty folder."""
    with _assembled(config, folder, options, plan=None) as run, StopRequest() as stop:
        run.start()
        _log.info("Training %s on %s in %s", config.agent_class.__name__, config.env.name.rpartition(":")[2], folder)
        return run.train(stop)


@collecting_leftovers()
def resume(stored: RunConfig, wanted: RunConfig, folder: Path, options: RunOptions) -> RunResult:
    """Go on from the newest checkpoint. `wanted` is the `stored` config with the overrides."""
    snapshot = read_checkpoint(folder / run_folder.CHECKPOINTS, with_replay=True)
    trained = changes.trained_settings(snapshot.state["run"]["settings"], stored)
    changes.refuse_fixed_changes(trained, wanted)
    config = changes.with_resumed_horizon(trained, wanted)
    config = replace(config, has_saved_opponents=changes.has_saved_opponents(trained, config))

    with _assembled(config, folder, options, AgentPlan.of_snapshot(snapshot)) as run:
        run.restore(snapshot, trained)
        # It may hold most of the memory.
        del snapshot
        step = run.state.step
        if config.train.steps < min(step, stored.train.steps):
            raise InputError(f"train.steps can't be {config.train.steps:,}: the run is at step {step:,}. Raise it.")
        # One that was killed after its last save still owes its callbacks their `on_end`.
        if run.result().finished and not (folder / run_folder.UNENDED).exists():
            _log.info("This run has finished. To train it further, resume with train.steps above %d.", step)
            run.complete_trackers()
            return run.result()

        run_folder.warn_of_other_versions(folder)
        run.check_resuming(trained)
        with StopRequest() as stop:
            run.reopen()
            _log.info("Resuming %s from step %s", folder, f"{step:,}")
            return run.train(stop)


class _Run:
    """A run whose parts are open, from its start or its restoring to its result."""

    def __init__(self, config: RunConfig, folder: Path, learner: Learner, state: RunState, options: RunOptions) -> None:
        self.state = state
        self._options = options
        self._config = config
        self._folder = folder
        self._learner = learner
        self._trackers = Trackers(config, folder)
        self._logs = RunLogs(learner, folder, lambda: state.step, self._trackers)
        self._checkpoints = RunCheckpoints(folder, config, learner, state, self._logs)
        self._loop = Loop(learner, state, self._checkpoints, self._logs, config.train)
        learner.join_run(request_save=self._checkpoints.request)

    def start(self) -> None:
        """Do all that comes before a new run's first step, up to its first checkpoint."""
        config = self._config
        learner = self._learner
        state = self.state
        collector = state.collector

        self._logs.check_summaries()
        source_wrappers = None
        if config.train.init_from:
            source_wrappers = warm_start(learner, state.reward_normalizer, config)
        if config.train.dataset and learner.replay is not None:
            fill_replay(learner.replay, learner.actor, config)
        collector.start()
        if source_wrappers is not None:
            warm_start_wrappers(collector, source_wrappers, config)

        self._logs.open(last_step=0)
        state.callbacks.fire("on_start", 0)
        # The first episodes too must be as the source's wrappers and the callbacks want them.
        if source_wrappers or state.callbacks.run.has_called_envs:
            collector.restart_episodes()
        self._checkpoints.save()
        run_folder.store_run(self._folder, config, self._options.given_settings)

    def restore(self, snapshot: Snapshot, trained: changes.TrainedSettings) -> None:
        changes.refuse_other_seats(trained, self._config)
        self._checkpoints.restore(snapshot)
        # The checkpoint brings back what a callback has made of a setting, but the user's later word counts.
        vars(self._learner.agent.settings).update(changes.chosen_agent_settings(trained, self._config))
        if changes.renews_opponents(trained, self._config):
            self.state.collector.set_opponents(None)
        if changes.has_other_evaluation(trained, self._config):
            _log.info("The evaluation has changed, so the best checkpoint is chosen anew")
            self._checkpoints.forget_scores()
            self.state.evaluator.forget_environments()
        self.state.evaluator.restore_environments()

    def check_resuming(self, trained: changes.TrainedSettings) -> None:
        """Refuse to go on where the further steps would be wasted, or wouldn't be those of this run."""
        config = self._config
        self.state.callbacks.check_missing(may_lack_any=config.written.is_overridden("train.callbacks"))
        if config.train.steps > trained["train.steps"] and self._loop.has_stopped_learning():
            raise SettingError(
                "train.steps",
                "The learning rate has fallen to 0, so further steps would learn nothing. Raise agent.min_lr or "
                "train.schedule_steps, or start a new run from this one with train.init_from.",
            )

    def reopen(self) -> None:
        """Do all that comes before a resumed run's next step, now that nothing can refuse it."""
        state = self.state
        # An interrupted report will be made again, with its row.
        is_reported = state.reported_step == state.step
        self._logs.open(last_step=state.step if is_reported else state.step - 1)
        state.callbacks.fire("on_start", state.step)
        run_folder.store_run(self._folder, self._config, self._options.given_settings)

    def train(self, stop: StopRequest) -> RunResult:
        step = self.state.step
        device.log_choice(self._config, self._learner.agent)
        self._logs.write_config(self._config.sections_to_store, step)
        rollout_size = self._learner.n_steps * self.state.collector.n_envs
        rollouts = math.ceil((self._config.train.steps - step) / rollout_size)
        if self._options.progress and rollouts > 0:
            self._logs.open_progress_bar(step, step + rollouts * rollout_size)

        run_folder.clear_drafts(self._folder)
        self._trackers.open()
        seconds = self._config.train.allowed_seconds
        limit = TimeLimit(seconds, self._options.started, self.state, self._checkpoints, self._options.must_progress)

        try:
            self._run_loop(lambda: stop.is_requested() or limit.is_up())
        except Exception as error:
            if isinstance(error, TrainingError):
                error.args = (f"{error} The last good checkpoint is kept in {self._folder}.",)
            self._trackers.end(Ending("failed"), must_go=lambda: time.time() > limit.last_moment)
            raise

        result = self.result()
        if stop.signal_number is not None:
            self._end_trackers("stopped", must_go=lambda: time.time() > limit.last_moment)
            raise Interrupted(result, stop.signal_number)
        out_of_time = limit.has_stopped_the_run and not (result.finished or self.state.callbacks.run.wants_stop)
        status: Status = "stopped" if out_of_time else "finished"
        self._end_trackers(status, must_go=lambda: time.time() > limit.last_moment or stop.is_requested())
        return replace(result, out_of_time=out_of_time)

    def complete_trackers(self) -> None:
        """Send a finished run's trackers what they lack. One may have been down, or the run killed as it waited."""
        self._trackers.open(unless_finished_at=self.state.step)
        deadline = self._options.started + self._config.train.allowed_seconds
        self._end_trackers("finished", must_go=lambda: time.time() > deadline)

    def result(self) -> RunResult:
        state = self.state
        return RunResult(
            run_dir=self._folder,
            step=state.step,
            finished=state.step >= self._config.train.steps and state.reported_step == state.step,
            seconds=state.metrics.seconds,
            mean_return=state.mean_return,
            eval_return=state.eval_return,
            best_eval_return=state.best_eval_return,
        )

    def close(self) -> None:
        self._trackers.close()
        self._logs.close()
        self._checkpoints.close()

    def _run_loop(self, should_stop: ShouldStop) -> None:
        unended = self._folder.absolute() / run_folder.UNENDED
        if self.state.callbacks.handles("on_end"):
            replace_text(unended, "")
        with existing_objects_frozen():
            self._loop.run(should_stop)
        unended.unlink(missing_ok=True)

    def _end_trackers(self, status: Status, must_go: Callable[[], bool]) -> None:
        if self._config.train.trackers:
            checkpoint = newest_checkpoint(self._folder.resolve())
            self._trackers.end(Ending(status, self.state.step, str(checkpoint)), must_go)


@contextmanager
def _assembled(config: RunConfig, folder: Path, options: RunOptions, plan: AgentPlan | None) -> Iterator[_Run]:
    """Open the environments, the agent, the collector and the evaluator, in that order. A new run has no `plan`."""
    is_new = plan is None
    plan = plan or AgentPlan()
    setting_checks.check_processes(config)
    with ExitStack() as stack:
        stack.enter_context(global_random_state(config.train.seed))
        environments = stack.enter_context(_open_environments(config, is_new))
        config = config.with_findings(environments)

        spaces = plan.spaces_for(environments)
        setting_checks.check_memory(config, spaces, is_new)
        learner = Learner(stack.enter_context(device.agent_for_training(config, spaces, plan, folder)))
        config = setting_checks.check_settings(config, learner, is_new)
        seat_opponents(environments, learner, config)

        collector: Collector
        if options.open_workers:
            collector = stack.enter_context(options.open_workers(learner, environments, config))
        elif config.agent_class.learns_from_dataset:
            collector = DatasetCollector(learner.actor, config)
        else:
            collector = local_collector(environments, learner, config)
        if learner.replay is not None:
            learner.replay.use_environment(lambda call: collector.call_envs(call, only_first=True)[0])

        pool = None
        if PAST in (config.env.opponents, config.eval_env.opponents):
            pool = Pool(learner, config.train.seed, is_for_training=config.env.opponents == PAST)
        seat = partial(seat_opponents, learner=learner, config=config)
        evaluator = Evaluator(learner, config.eval_env, seat, pool.members if pool else [])
        stack.callback(evaluator.close)
        if config.train.eval_every:
            _open_evaluation(evaluator, config)

        callbacks = CallbackList(
            options.callbacks, options.hook, learner.agent, collector, folder, options.callers_folder
        )
        state = _first_state(config, learner, collector, evaluator, callbacks)
        state.pool = pool
        yield stack.enter_context(closing(_Run(config, folder, learner, state, options)))


def _open_environments(config: RunConfig, is_new: bool) -> Environments:
    count = config.env.n_envs
    if config.train.workers or config.agent_class.learns_from_dataset:
        # This process steps none, and opens one for its spaces.
        count = 1
    if is_new:
        return open_for_new_run(config.env, count, config.train.seed)
    return open_environments(config.env, count)


def _open_evaluation(evaluator: Evaluator, config: RunConfig) -> None:
    """Open evaluation's environments now, so that a fault in them is told before training."""
    try:
        evaluator.open(config.train.eval_episodes, config.train.seed)
    except Exception as error:
        if config.train.eval_env and isinstance(error, InputError):
            raise SettingError("train.eval_env", f"With train.eval_env: {error}") from None
        error.add_note(WITHOUT_EVALUATION)
        raise


def _first_state(
    config: RunConfig, learner: Learner, collector: Collector, evaluator: Evaluator, callbacks: CallbackList
) -> RunState:
    learns_from_rewards = not config.agent_class.learns_from_dataset
    reward_normalizer = None
    if learns_from_rewards and config.env.normalizes("rewards"):
        reward_normalizer = rewards = RewardNormalizer(collector.n_envs)
        learner.use_reward_scale(lambda: float(rewards.deviation(rewards.state)))
    health = Health(learner, watches_rewards=learns_from_rewards and reward_normalizer is None)
    return RunState(collector, reward_normalizer, evaluator, callbacks, health)
