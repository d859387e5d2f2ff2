"""The one training loop: collect, learn, and then whichever of evaluating, logging and saving is due."""

import math
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from basic_model.rl.agent import Agent
from basic_model.rl.normalizers import RewardNormalizer
from basic_model.storage import summaries
from basic_model.storage.checkpoint import Checkpoint
from basic_model.storage.contents import Contents
from basic_model.support.seeds import GlobalRandomState
from basic_model.support.stateful import Stateful
from basic_model.training import reports
from basic_model.training.collector import Collector
from basic_model.training.config import Config
from basic_model.training.evaluation import play_episodes
from basic_model.training.health import Health
from basic_model.training.outcomes import Hook, RunResult
from basic_model.training.tally import Row, Tally, episode_means, mean_metrics


@Stateful.infer_class_state
class Loop(Stateful):
    """With the agent's variables and fields, these fields are the whole state of a run."""

    step: int
    reported_step: int  # behind `step` only if an evaluation was interrupted
    collector: Collector
    reward_normalizer: RewardNormalizer | None
    health: Health
    tally: Tally
    global_random: GlobalRandomState
    mean_return: float | None
    eval_return: float | None
    best_eval_return: float | None

    def __init__(self, agent: Agent, collector: Collector, config: Config, sections: Mapping[str, Any]) -> None:
        """`sections` are the config's, with every default written out."""
        self.step = self.reported_step = 0
        self._agent, self._env, self._settings, self._sections = agent, config.env, config.train, sections
        self.collector = collector
        normalizes = self._env.normalizes("rewards")
        self.reward_normalizer = RewardNormalizer(collector.n_envs, agent._setting("gamma")) if normalizes else None
        self.health, self.tally, self.global_random = Health(agent), Tally(), GlobalRandomState()
        self.mean_return = self.eval_return = self.best_eval_return = None
        self._is_saved = self._save_requested = self._hook_said_stop = False
        agent._request_save = lambda: setattr(self, "_save_requested", True)

    def start(self) -> None:
        self.collector.start()
        self._save()

    def restore(self, checkpoints: list[Checkpoint]) -> None:
        _, state = self._contents().load_first_whole(checkpoints)
        self.collector.resume(self.step)
        self.global_random.set_state(state["run"]["global_random"])  # replaying may have drawn from it
        self._is_saved = True

    def run(self, should_stop: Callable[[], bool], hook: Hook | None, show_progress: bool) -> None:
        """Train until the last step, or until told to stop, and save."""
        self._agent._open_logs()
        reports.forget_rows_after(self._agent, self.step if self.reported_step == self.step else self.step - 1)
        reports.write_config(self._agent, self._sections, self.step)
        self.tally.start_clock(self.step)
        batch_size = self._agent._setting("n_steps") * self.collector.n_envs
        last_step = self.step + max(0, math.ceil((self._settings.steps - self.step) / batch_size)) * batch_size
        with reports.progress_bar(self.step, last_step, show_progress and self.step < last_step) as bar:
            while self._report(should_stop, hook) and not self._is_finished() and not self._hook_said_stop:
                if not self._train_on_batch(should_stop):
                    break
                if self.mean_return is not None:
                    bar.set_postfix_str(f"return {self.mean_return:.4g}", refresh=False)
                bar.update(batch_size)
        if not self._is_saved:
            self._save()

    def result(self, run_dir: Path) -> RunResult:
        return RunResult(
            run_dir=run_dir,
            step=self.step,
            finished=self._is_finished() and self.reported_step == self.step,
            seconds=self.tally.seconds,
            mean_return=self.mean_return,
            eval_return=self.eval_return,
            best_eval_return=self.best_eval_return,
        )

    def _is_finished(self) -> bool:
        return self.step >= self._settings.steps

    def _train_on_batch(self, should_stop: Callable[[], bool]) -> bool:
        if should_stop():
            return False
        self._is_saved = False
        self._agent._set_progress(min(self.step / self._settings.horizon, 1.0), self.step)
        if (collected := self.collector.collect(self._agent._setting("n_steps"), should_stop)) is None:
            return False
        batch, episodes = collected
        self.health.check_experience(batch, self.step)
        if self.reward_normalizer:
            batch.reward = self.reward_normalizer(batch.reward, batch.ended)
        self.step += batch.size
        metrics = mean_metrics(self._agent.learn(batch))
        self.health.check_updates(batch, metrics, self.step)
        self.tally.add(episodes, metrics)
        return True

    def _report(self, should_stop: Callable[[], bool], hook: Hook | None) -> bool:
        """Evaluate, log and save as due. False if it was interrupted, with all of that left for the resumed run."""
        settings, row, score = self._settings, Row(), None
        if self._is_due(settings.eval_every):
            episodes = play_episodes(
                self._agent, self._env, settings.eval_episodes, settings.seed, lambda _: should_stop()
            )
            if episodes is None:
                return False
            row = {f"eval/{name}": value for name, value in episode_means(episodes).items()}
            score = self._note_score(row["eval/return"])
        if self._is_due(settings.log_every):
            row = self._training_row() | row
        self._save_requested |= self._is_due(settings.save_every)  # it stands until the updates are healthy
        self.reported_step = self.step
        if row:
            self._is_saved = False
            reports.write_row(self._agent, row, self.step)
        if score is not None or (self._save_requested and not self.health.bad_batches):
            self._save(score)
        if row and hook:
            try:
                self._hook_said_stop = bool(hook({"step": self.step, **row}))
            except Exception:
                if not self._is_saved and not self.health.bad_batches:  # the run is whole, and the fault is the hook's
                    self._save()
                raise
        return True

    def _is_due(self, interval: int) -> bool:
        if not interval or self.step == self.reported_step:
            return False
        return self.step // interval > self.reported_step // interval or self._is_finished()

    def _note_score(self, score: float) -> float | None:
        """The score if it is the best so far. Of equal ones the later wins, having trained longer."""
        self.eval_return = score
        if not math.isfinite(score) or (self.best_eval_return is not None and score < self.best_eval_return):
            return None
        self.best_eval_return = score
        return score

    def _training_row(self) -> Row:
        self.collector.log()
        readings = self.health.readings()
        row = self.tally.take_row(self.step)
        row |= {f"train/{name}": value for name, value in readings.items() if f"train/{name}" not in row}
        self.mean_return = row.get("episode/return", self.mean_return)
        rates = [value for name, value in readings.items() if name == "learning_rate" or name.endswith("_lr")]
        if self._agent.progress == 1 and 0 in rates:
            warnings.warn(
                f"The learning rate fell to 0 at step {self._settings.horizon:,}, so later steps learn nothing. "
                f"To stretch its schedule, resume with train.schedule_steps={self._settings.steps}.",
                stacklevel=1,
            )
        return row

    def _contents(self) -> Contents:
        contents = self._agent._checkpoint_contents()
        contents.objects["run"] = self
        return contents

    def _save(self, score: float | None = None) -> None:
        weights = self.health.checked_weights(self.step)
        self.tally.tick()
        if self._agent.writer:
            summaries.write_histograms(self._agent.writer, weights, self.step)
            self._agent.writer.flush()  # a checkpoint must not be ahead of the curves
        self._agent._save_contents(self._contents(), score)
        self._is_saved, self._save_requested = True, False
