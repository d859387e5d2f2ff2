"""The one training loop: collect a rollout, learn from it, and evaluate, log and save when those are due."""

import math
import warnings

from basic_model.configuration.sections import TrainSettings
from basic_model.rl.batch import Batch, normalized
from basic_model.rl.learner import Learner
from basic_model.training.checkpoints import RunCheckpoints
from basic_model.training.collect.collector import Rollout, ShouldStop
from basic_model.training.collect.compiled import CompiledCollector
from basic_model.training.collect.episodes import episode_means
from basic_model.training.compiled_loop import CompiledLoop
from basic_model.training.diagnostics import Diagnostics, with_explained_variance
from basic_model.training.evaluation import WITHOUT_EVALUATION, summarize
from basic_model.training.logs import RunLogs
from basic_model.training.metrics import Row, mean_metrics
from basic_model.training.state import RunState


class Loop:
    """Trains an agent. Start with `run`, and follow an observation to an update in `train_on_rollout`."""

    def __init__(
        self, learner: Learner, state: RunState, checkpoints: RunCheckpoints, logs: RunLogs, settings: TrainSettings
    ) -> None:
        self._learner = learner
        self._state = state
        self._checkpoints = checkpoints
        self._logs = logs
        self._settings = settings
        self._progress = 0.0
        self._shows_batches = state.callbacks.handles("on_batch")
        self._diagnostics = Diagnostics(learner, settings)
        self._compiled: CompiledLoop | None = None
        if isinstance(state.collector, CompiledCollector) and not self._shows_batches:
            self._compiled = CompiledLoop(learner, state.collector, state, settings.horizon, self._diagnostics)

    def run(self, is_interrupted: ShouldStop) -> None:
        """Train until the last step, a signal, the time limit or a callback's `stop`. Then save."""
        state = self._state
        state.metrics.start_clock(state.step)
        while self._report(is_interrupted):
            if state.step >= self._settings.steps or state.callbacks.run.wants_stop or is_interrupted():
                break
            self._train_until(self._next_report_step(), is_interrupted)

        if not self._checkpoints.is_current:
            self._checkpoints.save()
        if last_row := state.callbacks.end(state.step):
            self._logs.write_row(last_row, state.step)
            state.callbacks.show_row(last_row, state.step)

    def train_on_rollout(self, is_interrupted: ShouldStop) -> None:
        """Collect one rollout and learn from it, unless a signal comes first."""
        state = self._state
        learner = self._learner

        self._set_progress(state.step)
        if state.pool:
            member = state.pool.member_for(state.step)
            if state.pool.is_for_training:
                state.collector.set_opponents(member)
        rollout = state.collector.collect(state.step, learner.n_steps, is_interrupted)
        if rollout is None:
            return
        state.health.check_rollout(rollout, state.step)

        batch = self._normalized(rollout)
        if self._diagnostics.is_due(state.step, batch.size):
            self._measure(batch)
        state.step += batch.size
        metrics = mean_metrics(learner.learn(batch))
        state.health.check_updates(batch, metrics, state.step)

        state.metrics.add_rollout(rollout.episodes, metrics)
        if self._shows_batches:
            with self._checkpoints.saving_on_failure():
                state.callbacks.fire("on_batch", state.step, batch)

    def has_stopped_learning(self) -> bool:
        """Whether the schedules have ended, and have left a learning rate at 0."""
        if self._state.step < self._settings.horizon:
            return False
        self._set_progress(self._state.step)
        return self._has_zero_rate()

    def _train_until(self, step: int, is_interrupted: ShouldStop) -> None:
        state = self._state
        self._checkpoints.is_current = False
        summaries = self._logs.summaries
        row_step = self._next_step_for(self._settings.log_every)
        while state.step < step:
            rollout_size = self._learner.n_steps * state.collector.n_envs
            is_row_next = state.step + rollout_size >= row_step
            until = step
            if summaries.needs_inputs and not is_row_next:
                # The summaries are of the last rollout before their row, which thus gets a call of its own.
                until = min(step, row_step - rollout_size)

            with summaries.watching(is_row_next):
                if self._compiled and self._compiled.train(until):
                    # The agent's own attributes show the start of the latest rollout, as after `train_on_rollout`.
                    self._set_progress(state.step - rollout_size)
                else:
                    self.train_on_rollout(is_interrupted)
            self._logs.show_progress(state.step)
            if self._checkpoints.is_requested or state.callbacks.run.wants_stop or is_interrupted():
                return

    def _set_progress(self, step: int) -> None:
        self._progress = min(step / self._settings.horizon, 1.0)
        self._learner.set_progress(self._progress, step)

    def _normalized(self, rollout: Rollout) -> Batch:
        """Scale the rewards. The collector has scaled the observations, as the policy needed them."""
        batch = rollout.batch
        rewards = self._state.reward_normalizer
        observations = self._learner.actor.normalizer
        if not (rewards or observations):
            return batch

        reward_std = None
        if rewards:
            rewards.state = rewards.updated(rewards.state, batch.reward, batch.ended, self._learner.gamma)
            reward_std = rewards.deviation(rewards.state)
        moments = observations.moments() if observations else {}
        return normalized(batch, rollout.raw, moments, reward_std)

    def _measure(self, batch: Batch) -> None:
        totals = self._diagnostics.measure(batch, self._learner.gamma, self._diagnostics.gae_lambda)
        for name, (total, count) in totals.items():
            if count:
                self._state.metrics.add(name, float(total), int(count))

    def _next_report_step(self) -> int:
        settings = self._settings
        intervals = filter(None, [settings.log_every, settings.eval_every, settings.save_every])
        return min(map(self._next_step_for, intervals))

    def _next_step_for(self, interval: int) -> int:
        return min(self._settings.steps, (self._state.step // interval + 1) * interval)

    def _is_due(self, interval: int) -> bool:
        """Whether a multiple of `interval`, or the run's end, has been passed since the last report."""
        step = self._state.step
        reported_step = self._state.reported_step
        if not interval or step == reported_step:
            return False
        return step // interval > reported_step // interval or step >= self._settings.steps

    def _report(self, is_interrupted: ShouldStop) -> bool:
        """Evaluate, log and save, as far as each is due. False if a signal has left all that to a resumed run."""
        state = self._state
        checkpoints = self._checkpoints
        row: Row = {}
        best_score = None

        if self._is_due(self._settings.eval_every):
            with checkpoints.saving_on_failure():
                evaluation_row = self._evaluate(is_interrupted)
            if evaluation_row is None:
                return False
            row = evaluation_row
        if self._is_due(self._settings.log_every):
            with checkpoints.saving_on_failure():
                self._logs.write_summaries(state.step)
            row = self._training_row() | row
        if "eval/return" in row:
            best_score = self._note_score(row)
        if self._is_due(self._settings.save_every):
            checkpoints.request()
        state.reported_step = state.step

        if row:
            checkpoints.is_current = False
            row = state.callbacks.with_logged(row)
            self._logs.write_row(row, state.step)
            with checkpoints.saving_on_failure(best_score):
                state.callbacks.show_row(row, state.step)
        # A request stands until the updates are healthy again.
        if best_score is not None or (checkpoints.is_requested and not state.health.bad_rollouts):
            checkpoints.save(best_score)
        if row:
            with checkpoints.saving_on_failure():
                state.callbacks.call_hook({"step": state.step, **row})
        return True

    def _evaluate(self, is_interrupted: ShouldStop) -> Row | None:
        state = self._state
        settings = self._settings
        try:
            wrapper_state = state.collector.wrapper_state()
            episodes = state.evaluator.play(settings.eval_episodes, settings.seed, wrapper_state, is_interrupted)
        except Exception as error:
            error.add_note(WITHOUT_EVALUATION)
            raise
        if episodes is None:
            return None
        state.callbacks.fire("on_evaluation", state.step, summarize(episodes, state.step))
        state.evaluator.remember_environments()
        return {f"eval/{name}": value for name, value in episode_means(episodes).items()}

    def _note_score(self, row: Row) -> float | None:
        """An evaluation's score if it is the best so far. Of equal ones the later wins, having trained longer."""
        state = self._state
        state.eval_return = row["eval/return"]
        score = state.eval_return
        # The wrapper NormalizeReward has another scale at each evaluation.
        scale = state.evaluator.reward_scale()
        if scale and state.ranks_by_raw_rewards:
            score = row.get("eval/score", score * scale)

        is_worse = state.best_eval_return is not None and score < state.best_eval_return
        is_stuck_at_zero = state.evaluator.has_played_zero_sum(state.best_eval_return or state.mean_return)
        if is_worse or is_stuck_at_zero or not math.isfinite(score):
            return None
        state.best_eval_return = score
        return score

    def _training_row(self) -> Row:
        state = self._state
        state.collector.log(state.step)
        row = with_explained_variance(state.metrics.take_row(state.step))
        for name, value in state.health.updates.readings().items():
            row.setdefault(f"train/{name}", value)
        state.mean_return = row.get("episode/return", state.mean_return)

        if self._progress == 1 and self._has_zero_rate():
            warnings.warn(
                f"The learning rate fell to 0 at step {self._settings.horizon:,}, so later steps learn nothing. "
                f"To stretch its schedule, resume with train.schedule_steps={self._settings.steps}.",
                stacklevel=1,
            )
        return row

    def _has_zero_rate(self) -> bool:
        """Whether a schedule has brought a learning rate to 0. One that the config sets to 0 doesn't count."""
        if getattr(self._learner.agent.settings, "learning_rate", None) == 0:
            return False
        readings = self._state.health.updates.readings()
        return any(value == 0 for name, value in readings.items() if name == "learning_rate" or name.endswith("_lr"))
