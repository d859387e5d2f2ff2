"""What on-policy and off-policy learning share: their draws, their metrics, and their form in a compiled run."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import tensorflow.compat.v1 as tf

from basic_model.rl.batch import Batch
from basic_model.rl.scaling import Scaling
from basic_model.support.arrays import Array
from basic_model.support.errors import InputError

Metrics = Mapping[str, npt.ArrayLike]
# Tuples and dicts of arrays or of tensors.
Tree = Any

_MOST_ROLLOUTS_A_CALL = 1024
_MOST_BYTES_A_CALL = 2**22


class KeyedDraws:
    """The one source of an agent's shuffling and sampling.

    Its numbers depend on the seed and a key alone, such as the step. So a compiled run draws for many rollouts ahead,
    and gets just what `learn` would draw for each.
    """

    def __init__(self) -> None:
        self._bits = np.random.Philox(0)
        self._start = self._bits.state
        self._generator = np.random.Generator(self._bits)

    def at(self, seed: int, key: int) -> np.random.Generator:
        """The generator for this key. It is valid only until the next call, as making a new one would be far slower."""
        self._start["state"]["key"][:] = seed, int(key)
        self._bits.state = self._start
        return self._generator


class Series(NamedTuple):
    """A metric of all the updates that a schedule might make, `[updates, ...]`, and which of them it made."""

    values: Array
    # None if all were made. The values of an update that wasn't made are zeros.
    is_made: Array = None

    def made(self) -> np.ndarray:
        return self.values if self.is_made is None else self.values[self.is_made]


class InlinedLearning(ABC):
    """An agent's declared learning, as a compiled run builds it into its loop, for the rollouts from one step on."""

    # All that the ops of `build` depend on. Where it differs from that of a program, a new one is needed.
    structure: Hashable
    # The most rollouts in one call of the loop.
    capacity: int

    @abstractmethod
    def inputs(self, count: int) -> Tree:
        """What a call of `count` rollouts is fed, such as its minibatches' rows. No shape depends on `count`."""

    def start(self, inputs: Tree) -> Tree:
        """The tensors that the loop carries from one rollout to the next. By default there are none."""
        return None

    @abstractmethod
    def build(self, inputs: Tree, state: Tree, index: tf.Tensor, batch: Batch) -> tuple[Tree, dict[str, Series]]:
        """The ops that learn from the call's rollout of this index: the next state, and the metrics."""

    def finish(self, state: Tree, count: int, scaling: Scaling | None) -> None:
        """Bring the agent up to date, after a call that has learned from `count` rollouts."""
        return


def rollouts_a_call(bytes_a_rollout: int) -> int:
    """An `InlinedLearning.capacity` that keeps what is fed and carried small."""
    return max(min(_MOST_BYTES_A_CALL // bytes_a_rollout, _MOST_ROLLOUTS_A_CALL), 1)


def named_outputs(outputs: object) -> Mapping[str, Array]:
    """What an update function gave, as metrics."""
    if isinstance(outputs, Mapping):
        return outputs
    if outputs is None or (isinstance(outputs, list | tuple) and not outputs):
        return {}
    raise InputError("The outputs of an update function must be a dict of metrics by name, which may be empty.")


def inherits(instance: object, base: type, *methods: str) -> bool:
    """Whether these methods are still those of `base`, so that it is known what they do."""
    return all(getattr(getattr(instance, name), "__func__", None) is getattr(base, name) for name in methods)
