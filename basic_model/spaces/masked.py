"""Observations that come with an action mask. As a part of them, it goes wherever they go, replay included."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.subgraph import Subgraph
from basic_model.graph.norms import Activation
from basic_model.layer import Layer
from basic_model.spaces.actions import Actions, actions_of
from basic_model.spaces.multi_binary import MultiBinaryObservations
from basic_model.spaces.observations import (
    DEFAULT_OPTIONS,
    ImageOptions,
    Observations,
    Tensors,
    by_path,
    fields,
    observations_of,
)
from basic_model.support.errors import InputError
from basic_model.support.nests import field_names, packed

# The two fields of a batch.
OWN, MASK = "observation", "action_mask"
EMPTY_MASK = (
    "An action mask allows nothing, though its episode goes on. End the episode there, or add an action that passes."
)


class MaskedObservations(Observations):
    """Observations with a mask of the legal actions.

    Outside the graph, a batch has the fields `OWN` and `MASK`. In the graph, the user sees only the environment's own
    observation, and `mask_behind` finds the placeholder of the mask that goes with it.

    Attributes:
        own: The environment's observations, without the mask.
        used: The names of the masks that `mask_behind` has given.
    """

    def __init__(self, own: Observations, actions: Actions) -> None:
        if not actions.counts:
            raise InputError(
                f"env.action_mask needs discrete actions, and the actions are {actions.space!s:.200}. Set it to false."
            )
        self.own, self._actions = own, actions
        self._mask = MultiBinaryObservations(gym.spaces.MultiBinary(sum(actions.counts)), DEFAULT_OPTIONS, bool)
        self._first_options = np.cumsum([0, *actions.counts[:-1]])
        self._mask_of_placeholder: dict[str, tf.Tensor] = {}
        self.used: set[str] = set()
        super().__init__(own.space, (), np.dtype([(OWN, own.dtype, own.shape), (MASK, bool, self._mask.shape)]))

    @property
    def leaves(self) -> dict[str, Observations]:
        return by_path({OWN: self.own.leaves, MASK: self._mask.leaves})

    def stack(self, values: Sequence[Any]) -> np.ndarray:
        """Make a batch of values that are `(observation, mask)`, or `(observation, mask, ends its episode)`."""
        own = self.own.stack([value[0] for value in values])
        masks = [value[1] for value in values]
        is_final = [len(value) > 2 and value[2] for value in values]
        return self.joined(own, masks, is_final)

    def joined(self, own: np.ndarray, masks: Iterable[Any], is_final: Any = False) -> np.ndarray:
        """Make a batch of the environment's own observations and their masks.

        Where an episode has ended, a mask may allow nothing. It then allows all, so that a target's maximum is finite.
        """
        flags = np.array([self._actions.flat_mask(mask) for mask in masks], bool).reshape(-1, *self._mask.shape)
        is_stuck = ~np.logical_or.reduceat(flags, self._first_options, 1).all(1)
        if is_stuck.any():
            refuse_empty_mask(is_stuck & np.logical_not(is_final))
            flags[is_stuck] = True
        return packed({OWN: own, MASK: flags})

    def allows(self, batch: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """For each row, whether its mask allows the policy's action."""
        choices = actions.reshape(len(actions), -1)[:, self._actions.choice_columns].astype(int)
        return np.asarray(np.take_along_axis(batch[MASK], choices + self._first_options, 1).all(1))

    def as_batch(self, observation: Any, mask: Any = None) -> tuple[np.ndarray, bool]:
        own, is_single = self.own.as_batch(observation)
        if mask is not None:
            masks = [mask] if is_single else mask
        elif MASK in field_names(own):
            masks = own[MASK]
        else:
            raise InputError("This policy was trained with action masks. Pass one, as in act(observation, mask=…).")
        if isinstance(masks, Mapping) or len(masks) != len(own):
            raise InputError(f"A batch of {len(own)} observations needs as many masks, in a list or an array.")
        return self.joined(own, masks), is_single

    def placeholder(self, name: str, time: tuple[int, ...] = ()) -> Tensors:
        own = self.own.placeholder(name, time)
        mask = self._mask.placeholder(f"{name}_mask", time)
        feed_own = getattr(own, "make_feed_dict", lambda value: {own: value})

        def make_feed_dict(value: Any) -> dict[tf.Tensor, Any]:
            if field_names(value) != (OWN, MASK):
                raise InputError(f"With env.action_mask, {name!r} takes rows of a batch, which hold their masks too.")
            return {**feed_own(value[OWN]), mask: value[MASK]}

        own.make_feed_dict = make_feed_dict
        self._mask_of_placeholder |= {tensor.name: mask for tensor in fields(own).values()}
        return own

    def mask_behind(self, tensors: Tensors) -> tf.Tensor:
        """The mask of the one observation input that these are computed from."""
        inputs = Subgraph(list(fields(tensors).values())).inputs
        found = [self._mask_of_placeholder.get(tensor.name) for tensor in inputs]
        masks = {mask.name: mask for mask in found if mask is not None}
        if len(masks) != 1:
            raise InputError(
                f"With env.action_mask, {tensors} must be computed from one observation_input(), whose mask then "
                f"applies. It is from {len(masks)}."
            )
        self.used |= masks.keys()
        return masks.popitem()[1]

    def as_floats(self, observation: Tensors) -> Tensors:
        return self.own.as_floats(observation)

    def features(self, layer: Layer, floats: Tensors, activation: Activation = tf.nn.relu) -> tf.Tensor:
        return self.own.features(layer, floats, activation)


def refuse_empty_mask(is_stuck: np.ndarray) -> None:
    """Raise if any row `is_stuck`, which means that its episode goes on with no legal action."""
    if is_stuck.any():
        raise InputError(EMPTY_MASK)


def observation_format(
    space: gym.Space, action_space: gym.Space, action_mask: bool, options: ImageOptions = DEFAULT_OPTIONS
) -> Observations:
    """`observations_of`, for a run that may have `env.action_mask`."""
    own = observations_of(space, options)
    if action_mask:
        return MaskedObservations(own, actions_of(action_space))
    return own
