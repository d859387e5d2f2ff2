"""A replay buffer inside the loop of a compiled run.

The buffer stays in NumPy, since it may be too large to copy for each call. The loop reads its arrays in place, and
carries only the `recent` transitions, which it has collected in this call. Here slots count from the first of those, so
the buffer's own are below 0.
"""

from dataclasses import dataclass

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.graph.private_api import xla_overwrite
from basic_model.rl.batch import Batch
from basic_model.rl.learning import Tree, inherits
from basic_model.rl.replay.buffer import ReplayBuffer
from basic_model.rl.replay.columns import PlainColumn
from basic_model.rl.replay.transitions import Outcomes, Store, Transitions, read_transitions
from basic_model.rl.scaling import Scaling
from basic_model.spaces.observations import with_leaves
from basic_model.support.nests import as_fields, packed_fields

# The fields of a rollout, by the ring's names for them.
_SIDES = {"before": "observation", "after": "next_observation"}


class InlinedReplay:
    """Adds to a buffer and samples from it in a graph, with the same results as its own methods."""

    def __init__(self, buffer: ReplayBuffer) -> None:
        self._buffer = buffer
        self._ring = ring = buffer._ring
        self._holds_raw_values = buffer._scaling is not None
        info = ring.info_arrays()
        self.bytes_a_transition = 2 * np.zeros(ring.format.shape, ring.dtype).nbytes + 16
        self.bytes_a_transition += sum(array[0].nbytes for array in info.values())
        self.structure = ring.capacity, ring.n_envs, ring.dtype, self._holds_raw_values, tuple(info)

    @staticmethod
    def can_read(buffer: ReplayBuffer) -> bool:
        """Whether a graph can read this buffer.

        A first rollout must have set its layout. Priorities, hindsight and shared frames work only in NumPy.
        """
        return (
            isinstance(buffer, ReplayBuffer)
            and inherits(buffer, ReplayBuffer, "add", "sample", "_store_to_read")
            and len(buffer) > 0
            and buffer._tree is None
            and all(isinstance(column, PlainColumn) for column in buffer._ring.columns.values())
        )

    def draw(self, rng: np.random.Generator, shape: tuple[int, int], added: int) -> np.ndarray:
        """The slots that the buffer would sample, once so many recent transitions are `added`."""
        return self._ring.draw(rng, shape, added) - self._ring.written

    def inputs(self) -> Tree:
        """The buffer's arrays, and the slot in them of the first recent transition."""
        ring = self._ring
        stored: Tree = {name: ring.arrays[name] for name in ("action", "reward", "terminated", "goes_on")}
        stored |= {name: ring.arrays[name] for name in ("state", "previous_reward") if name in ring.arrays}
        stored["info"] = ring.info_arrays()
        layout = as_fields(np.empty(0, ring.dtype))
        stored["before"] = with_leaves(layout, lambda path, _: ring.columns[path].arrays["before"])
        stored["after"] = with_leaves(layout, lambda path, _: ring.columns[path].arrays["after"])
        return {"stored": stored, "first_free": np.int32(ring.written % ring.capacity)}

    def start(self, inputs: Tree, capacity: int) -> Tree:
        """Room for so many recent transitions."""
        like = {name: array for name, array in inputs["stored"].items() if name != "goes_on"}
        like["truncated"] = like["starts"] = like["terminated"]
        return tf.nest.map_structure(lambda part: tf.zeros([capacity, *part.shape[1:]], part.dtype), like)

    def add(self, recent: Tree, batch: Batch, first_slot: tf.Tensor) -> Tree:
        """The recent transitions, with a rollout's from this slot on."""
        columns = dict(vars(batch))
        if self._holds_raw_values and batch.scaling:
            columns |= batch.scaling.raw
        new = {name: batch.flat(columns[_SIDES.get(name, name)]) for name in recent}

        def write(old: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
            return xla_overwrite(old, tf.cast(rows, old.dtype), first_slot)

        return tf.nest.map_structure(write, recent, new)

    def sample(
        self,
        inputs: Tree,
        recent: Tree,
        added: tf.Tensor,
        slots: tf.Tensor,
        gamma: tf.Tensor,
        n_step: int,
        scaling: Scaling | None,
    ) -> Transitions:
        """The transitions in slots that `draw` gave."""
        store = _StoredAndRecent(inputs["stored"], inputs["first_free"], recent, added, self._ring.n_envs)
        if not self._holds_raw_values:
            scaling = None
        return read_transitions(store, slots, gamma, n_step, scaling, self._ring.format.dtype)

    def finish(self, recent: Tree, added: int, scaling: Scaling | None) -> None:
        """Put the recent transitions, as arrays, into the buffer."""
        n_envs = self._ring.n_envs
        rows = tf.nest.map_structure(lambda part: part[:added].reshape(-1, n_envs, *part.shape[1:]), recent)
        if self._holds_raw_values and scaling:
            self._buffer._scaling = scaling
        for side, name in _SIDES.items():
            rows[name] = packed_fields(rows.pop(side), 2)
        self._buffer._store(Batch(**rows))


@dataclass
class _StoredAndRecent(Store):
    stored: Tree
    first_free: tf.Tensor
    recent: Tree
    added: tf.Tensor
    n_envs: int

    def later(self, slots: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
        return tf.minimum(slots + steps * self.n_envs, self.added - 1)

    def outcomes(self, slots: tf.Tensor) -> Outcomes:
        following = slots + self.n_envs
        starts = tf.gather(self.recent["starts"], tf.clip_by_value(following, 0, self.added - 1))
        goes_on_recently = (following < self.added) & ~starts
        goes_on = tf.where_v2(following >= 0, goes_on_recently, self._from_stored(self.stored["goes_on"], slots))
        return Outcomes(self._read("reward", slots), self._read("terminated", slots), goes_on)

    def actions(self, slots: tf.Tensor) -> tf.Tensor:
        return self._read("action", slots)

    def info(self, slots: tf.Tensor) -> dict[str, tf.Tensor]:
        return self._read("info", slots)

    def observations(self, side: str, slots: tf.Tensor) -> Tree:
        return self._read(side, slots)

    def _read(self, name: str, slots: tf.Tensor) -> Tree:
        def read(stored: tf.Tensor, recent: tf.Tensor) -> tf.Tensor:
            is_recent = tf.reshape(slots >= 0, [*slots.shape, *[1] * (recent.shape.rank - 1)])
            return tf.where_v2(is_recent, tf.gather(recent, tf.maximum(slots, 0)), self._from_stored(stored, slots))

        return tf.nest.map_structure(read, self.stored[name], self.recent[name])

    def _from_stored(self, stored: tf.Tensor, slots: tf.Tensor) -> tf.Tensor:
        return tf.gather(stored, (self.first_free + slots) % int(stored.shape[0]))
