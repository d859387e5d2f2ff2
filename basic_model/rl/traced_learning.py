"""A shipped agent's own `learn`, built into the loop of a compiled run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.graph.randomness import RandomStream
from basic_model.rl.in_graph import GraphBatch
from basic_model.rl.replay.traced import TracedReplay
from basic_model.rl.scaling import Scaling
from basic_model.support.own_code import is_ours

if TYPE_CHECKING:
    from basic_model.rl.agent import Agent
    from basic_model.rl.off_policy import OffPolicyAgent


class Moment(NamedTuple):
    """One turn of the loop, in tensors. `raw` is its batch from before `scaling`."""

    index: tf.Tensor
    step: tf.Tensor
    random: RandomStream
    batch: GraphBatch
    raw: GraphBatch
    scaling: Scaling | None


class TracedLearning:
    """For an agent whose `learn` keeps nothing outside its variables."""

    bytes_a_step = 0  # that the loop carries for each of its environment steps

    def __init__(self, agent: "Agent") -> None:
        self._agent = agent

    def is_ready(self, step: int, batch_size: int) -> bool:
        """Whether from this step on each batch takes the same work."""
        return True

    def inputs(self) -> Any:
        """A nest of arrays, for one call of the loop."""
        return None

    def start(self, inputs: Any, most_steps: int) -> Any:
        """What the loop carries, for those as tensors."""
        return None

    def set_progress(self, progress: tf.Tensor, step: tf.Tensor) -> None:
        self._agent._run_clock.store(progress, step)

    def learn(self, carried: Any, moment: Moment) -> tuple[Any, Mapping[str, tf.Tensor]]:
        with _replaced(self._agent, rng=moment.random):
            return None, type(self._agent).learn(self._agent, moment.batch) or {}

    def adopt(self, carried: Any, batches: int, batch_size: int, scaling: Scaling | None) -> None:
        """Take over what the loop has carried, as arrays."""


class TracedUpdates(TracedLearning):
    """For an agent that learns from replay, once each batch is due the same number of updates."""

    _agent: "OffPolicyAgent"

    def __init__(self, agent: "OffPolicyAgent") -> None:
        super().__init__(agent)
        self._replay = TracedReplay(agent.replay)
        self.bytes_a_step = self._replay.bytes_a_transition

    def is_ready(self, step: int, batch_size: int) -> bool:
        agent, settings = self._agent, self._agent.settings
        updates = batch_size * settings.updates_per_step
        is_whole = abs(updates - round(updates)) < 1e-9 < updates
        return is_whole and step + batch_size > settings.learning_starts and self._replay.is_ready(agent.replay)

    def inputs(self) -> Any:
        return {name: np.int64(getattr(self._agent, name)) for name in self._agent._counters}, self._replay.inputs()

    def start(self, inputs: Any, most_steps: int) -> Any:
        return inputs[0], self._replay.start(inputs[1], most_steps)

    def learn(self, carried: Any, moment: Moment) -> tuple[Any, Mapping[str, tf.Tensor]]:
        agent, settings, (counters, recent) = self._agent, self._agent.settings, carried
        size = moment.batch.size
        recent = self._replay.added(recent, moment.raw, moment.index * size)
        shape = round(size * settings.updates_per_step), settings.batch_size
        transitions = self._replay.sample(
            recent,
            (moment.index + 1) * size,
            moment.random,
            shape,
            settings.gamma,
            settings.return_steps,
            moment.scaling,
        )
        with _replaced(agent, steps_done=moment.step, **counters):
            metrics = agent.update(transitions)
            return ({name: getattr(agent, name) for name in counters}, recent), metrics or {}

    def adopt(self, carried: Any, batches: int, batch_size: int, scaling: Scaling | None) -> None:
        agent, (counters, recent) = self._agent, carried
        vars(agent).update({name: int(value) for name, value in counters.items()})
        agent.updates_done += batches * round(batch_size * agent.settings.updates_per_step)
        self._replay.store(recent, batches * batch_size, scaling)


def is_as_shipped(agent: "Agent") -> bool:
    """Tracing runs Python once. That is right for our own methods of learning, but a user's may count or draw."""
    methods = [getattr(agent if name != "learn" else type(agent), name, None) for name in agent._traceable]
    return bool(methods) and all(map(is_ours, methods)) and vars(agent)["learn"] == agent._hand_driver.learn


@contextmanager
def _replaced(agent: "Agent", **attributes: Any) -> Iterator[None]:
    before = {name: getattr(agent, name) for name in attributes}
    vars(agent).update(attributes)
    try:
        yield
    finally:
        vars(agent).update(before)
