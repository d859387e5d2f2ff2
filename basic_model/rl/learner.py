"""`Learner`: all that a run, an evaluation, a worker or an export may ask of an Agent."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import numpy.typing as npt
import tensorflow.compat.v1 as tf

from basic_model.envs.calls import Call
from basic_model.optim.monitor import UpdateMonitor
from basic_model.rl.actor import Actor
from basic_model.rl.batch import Batch
from basic_model.rl.traced_learning import TracedLearning
from basic_model.storage.checkpoint import Snapshot
from basic_model.storage.contents import Contents
from basic_model.storage.logger import Logger

if TYPE_CHECKING:
    from basic_model.rl.agent import Agent

Metrics = Mapping[str, npt.ArrayLike]


class Learner(Protocol):
    """`learner_of` gives it. It is an object apart, as subclasses may give an Agent any attribute."""

    agent: "Agent"  # to hand to the user's callbacks
    session: tf.Session
    actor: Actor
    n_steps: int
    gamma: float

    def join_run(self, request_save: Callable[[], None]) -> None:
        """From now on the run keeps the time, and the agent's `save` only asks it for a checkpoint."""

    def use_environment(self, ask: Callable[[Call], Any]) -> None:
        """Give it a way to call one environment's methods, as hindsight replay must."""

    def scale_values_by(self, reward_scale: Callable[[], float]) -> None:
        """Tell `estimates` what its rewards have been divided by."""

    def remember(self, batch: Batch) -> None:
        """Add to its replay buffer, without learning."""

    def weights(self) -> tuple[dict[str, tf.Variable], set[str]]:
        """Its variables but the optimizers', by their names within its scope; and which are of target networks."""

    def start_from(self, values: Mapping[str, np.ndarray], is_compatible: bool) -> None:
        """Take some of `weights`. A target network that gets none starts as a copy."""

    def set_progress(self, progress: float, steps_done: int) -> None:
        """Before each rollout is collected."""

    def learn(self, batch: Batch) -> Metrics | None: ...

    def traced_learning(self) -> TracedLearning | None:
        """`learn` for the loop of a compiled run, unless it must run in Python."""

    def evaluating(self, seed: int) -> AbstractContextManager[None]:
        """In this block it acts on any averaged weights, with draws from `seed`. Afterwards all is as it was."""

    def adopt_averages(self) -> None:
        """Act on any averaged weights from now on."""

    def monitor(self) -> UpdateMonitor: ...

    def variables(self) -> list[tf.Variable]:
        """All that are saved under their names, the optimizers' among them."""

    def policy_variables(self, greedy: bool = False) -> list[tf.Variable]:
        """Those that acting uses."""

    def has_read(self, setting: str) -> bool:
        """Whether the layers that it has built depend on this one of `AgentSettings`."""

    def contents(self) -> Contents:
        """Its part of a checkpoint."""

    def load(self, snapshot: Snapshot, contents: Contents) -> None: ...

    def open_logs(self, folder: Path) -> tuple[Logger, tf.summary.FileWriter]:
        """For the run to write to and to close. The agent may add to them, as its `logger` and `writer`."""

    def record_stats(self, **values: float) -> None: ...
