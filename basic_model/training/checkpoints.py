"""Saving a run, and reading and restoring its checkpoints."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from basic_model.rl.learner import Learner
from basic_model.storage.checkpoint import Checkpoint, CheckpointError, Snapshot, read_first_whole
from basic_model.storage.checkpoint_folder import CheckpointFolder, best_first
from basic_model.storage.contents import Contents
from basic_model.storage.finding import find_checkpoints
from basic_model.support.stateful import Stateful
from basic_model.training.building import AgentPlan
from basic_model.training.changes import comparable
from basic_model.training.config import RunConfig
from basic_model.training.logs import RunLogs
from basic_model.training.run_folder import CHECKPOINTS
from basic_model.training.state import RunState


class RunCheckpoints:
    """Writes the agent and the `RunState` to the run's folder as one checkpoint.

    Attributes:
        is_current: Whether the newest checkpoint holds the run as it is now. Whoever changes the run clears this.
        is_requested: Whether a save is due, or the agent has asked for one.
        longest_save: The most seconds that a save has taken.
    """

    def __init__(self, folder: Path, config: RunConfig, learner: Learner, state: RunState, logs: RunLogs) -> None:
        self.is_current = False
        self.is_requested = False
        self.longest_save = 0.0
        self._folder = CheckpointFolder(folder / CHECKPOINTS, config.train.keep)
        self._learner = learner
        self._state = state
        self._logs = logs
        self._saved_run = _SavedRun(config, learner, state)
        self._has_stale_scores = False

    def request(self) -> None:
        self.is_requested = True

    def save(self, score: float | None = None) -> None:
        """Write a checkpoint. With a `score`, it is marked as the best so far."""
        state = self._state
        started = time.monotonic()
        weights = state.health.checked_weights(state.step)
        self._logs.write_weights(weights, state.step)
        state.metrics.update_seconds()
        self._folder.save(self._contents(), score, outranks_earlier=self._has_stale_scores)
        self.longest_save = max(self.longest_save, time.monotonic() - started)
        self.is_current = True
        self.is_requested = False
        self._has_stale_scores = False

    @contextmanager
    def saving_on_failure(self, score: float | None = None) -> Iterator[None]:
        """Save if the block raises. It is for evaluation and callbacks, whose faults leave the run itself whole."""
        try:
            yield
        except (Exception, SystemExit):
            if not self.is_current and not self._state.health.bad_rollouts:
                self.save(score)
            raise

    def restore(self, snapshot: Snapshot) -> None:
        state = self._state
        self._learner.load(snapshot, self._contents())
        # New episodes may draw from the global generators, and so may a worker's start.
        global_random = state.global_random.get_state()
        state.collector.resume(state.step)
        state.global_random.set_state(global_random)
        self.is_current = True

    def forget_scores(self) -> None:
        """Let the evaluations to come choose the best checkpoint among themselves."""
        self._state.eval_return = None
        self._state.best_eval_return = None
        self._has_stale_scores = True

    def close(self) -> None:
        self._folder.release()

    def _contents(self) -> Contents:
        contents = self._learner.contents()
        contents.objects["run"] = self._saved_run
        return contents


class _SavedRun(Stateful):
    """A checkpoint's `run`: the tree of the `RunState`, and three facts that are read before any run is built.

    Those are the `settings` and the `spaces` that it was trained with, and the `wrapper_state` that its policy needs.
    """

    def __init__(self, config: RunConfig, learner: Learner, state: RunState) -> None:
        self._state = state
        self._facts = {"settings": comparable(config), "spaces": AgentPlan.of_learner(learner).spaces}

    def get_state(self) -> dict[str, Any]:
        state = {**self._state.get_state(), **self._facts, "wrapper_state": self._state.collector.wrapper_state()}
        if self._state.pool:
            state["pool"] = list(self._state.pool.members)
        return state

    def set_state(self, state: Mapping[str, Any]) -> Self:
        self._state.set_state({key: state[key] for key in self._state.stateful_fields_names})
        if self._state.pool:
            self._state.pool.members[:] = state.get("pool", [])
        return self


def read_checkpoint(prefix: Path, best: bool = False, with_replay: bool = False) -> Snapshot:
    """Read the newest whole checkpoint of a run whose name starts with `prefix`, or the best one."""
    snapshot = read_first_whole(lambda: _candidates(prefix, best), with_bulk=with_replay)
    if "run" not in snapshot.state:
        raise CheckpointError(f"{snapshot.prefix} is a model's checkpoint, and not a run's. Move it out of the folder.")
    return snapshot


def newest_checkpoint(folder: Path) -> Path:
    """The prefix of a run's newest checkpoint."""
    return _candidates(folder / CHECKPOINTS, best=False)[0].prefix


def _candidates(prefix: Path, best: bool) -> list[Checkpoint]:
    folder = prefix.parent
    checkpoints = [checkpoint for checkpoint in find_checkpoints(prefix) if checkpoint.is_ours]
    if not checkpoints:
        others = [checkpoint.prefix.name for checkpoint in find_checkpoints(folder) if checkpoint.is_ours]
        if others:
            raise CheckpointError(f"{folder} has no {prefix.name}. Choose from: {', '.join(others)}.")
        raise CheckpointError(f"{folder} has no checkpoint. Put its `ckpt-*` files back, or train a new run.")
    if best:
        checkpoints = best_first(checkpoints)
    if not checkpoints:
        cause = "it hasn't been evaluated, or its seats' returns have always cancelled"
        advice = "Use the newest one. To rank a zero-sum game's, train with train.eval_env.opponents=random."
        raise CheckpointError(f"{folder} has no best checkpoint, as {cause}. {advice}")
    return checkpoints
