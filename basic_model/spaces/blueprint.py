"""`Blueprint`: the facts of how an agent was built, which give its weights their meaning and are saved with them."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import gymnasium as gym
import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.configuration.sections import Channels
from basic_model.graph.building import BuildRules, build_by
from basic_model.spaces.actions import actions_of
from basic_model.spaces.box import BoxObservations, scaling_bounds
from basic_model.spaces.description import boxes_in, compact_values
from basic_model.spaces.image import image_key, is_byte_image
from basic_model.spaces.masked import observation_format
from basic_model.spaces.observations import ImageOptions
from basic_model.storage import migrations
from basic_model.support.errors import InputError
from basic_model.support.stateful import Stateful

# What `Blueprint.get_state` gives.
Facts = Mapping[str, Any]
# The low and the high values of a Box. One value stands for all its entries.
Bounds = list[list[float]]


class Blueprint(Stateful):
    """How an agent reads its observations, scales its actions and shares its variables.

    A new agent derives these facts from its spaces and settings. The agent of a stored run is given those that it was
    trained with. Weights that come with other facts would be another policy, and are refused.

    Args:
        observation_space: The observation space of one environment.
        action_space: The action space of one environment.
        action_mask: Whether observations come with a mask of the legal actions.
        channels: The value of `env.channels`.
        network: The value of `agent.network`.
        stored: The state of the blueprint to build by. None for a new agent.

    Attributes:
        observations: The way from the environment's observations to features.
        actions: The way from features to the environment's actions.
    """

    def __init__(
        self,
        observation_space: gym.Space,
        action_space: gym.Space,
        action_mask: bool = False,
        channels: Channels | None = None,
        network: str | None = None,
        stored: Facts | None = None,
    ) -> None:
        super().__init__([])
        self._channels = channels
        self._network = network
        self._grids = {image_key(box): box for box in boxes_in(observation_space) if len(box.shape) >= 2}
        self._rules = BuildRules()
        trained_axes = {}
        if stored is not None:
            stored = self._completed(stored)
            self._rules = BuildRules(stored["shares_variables"], stored["is_checked"])
            trained_axes = stored["channel_axes"]
        options = ImageOptions(channels, network, trained_axes)
        self.observations = observation_format(observation_space, action_space, action_mask, options)
        self.actions = actions_of(action_space)

    def start_building(self) -> None:
        """Call this in the agent's graph and variable scope, before any layer is made."""
        build_by(self._rules)
        pictures = [leaf.picture for leaf in self._grid_leaves() if leaf.picture and is_byte_image(leaf.space)]
        with_other_bounds = [picture for picture in pictures if not picture.spans_a_byte]
        if not with_other_bounds:
            return
        # It is an ordinary variable, so that it goes wherever the weights go.
        with tf.variable_scope("images"):
            whole_byte_range = tf.get_variable(
                "whole_byte_range", initializer=False, trainable=False, use_resource=True
            )
        for picture in with_other_bounds:
            picture.whole_byte_range = whole_byte_range

    def get_state(self) -> dict[str, Any]:
        return {
            "channel_axes": self._channel_axes(),
            "action_bounds": [_bounds_of(box) for box in boxes_in(self.actions.space)],
            "image_bounds": self._image_bounds(),
            "shares_variables": self._rules.shares_variables,
            "is_checked": self._rules.is_checked,
        }

    def set_state(self, state: Facts) -> Self:
        """Do nothing, as a graph can't be built anew. `refuse_other` checks a stored state."""
        return self

    def complete(self, state: Mapping[str, Any]) -> None:
        """Finish migrating a checkpoint's state, or the extras of a weights file, where that needs the spaces."""
        flags = [path for path, leaf in self.observations.leaves.items() if leaf.is_flags]
        migrations.complete_normalizer(state, flags)

    def differences(self, stored: Facts | None) -> list[str]:
        """A sentence for each way in which weights with that blueprint would act otherwise here."""
        if stored is None:
            return []
        stored = self._completed(stored)
        own = self.get_state()
        found = [
            *self._other_axes(stored["channel_axes"]),
            *_other_bounds("images", stored["image_bounds"], own["image_bounds"]),
            *_other_bounds("actions", stored["action_bounds"], own["action_bounds"]),
        ]
        if self._rules.has_shared and not stored["shares_variables"]:
            found.append("each call of a Network had variables of its own in training, and here the calls share them")
        return found

    def refuse_other(self, stored: Facts | None) -> None:
        """Raise InputError if weights with that blueprint would act otherwise here."""
        if stored is None or not (differences := self.differences(stored)):
            return
        advice = "Build the agent on the spaces, and with the `channels`, that they were trained with"
        if not self._completed(stored)["shares_variables"]:
            advice += f", or add to its args 'blueprint': {dict(self._completed(stored))}"
        raise InputError(
            f"With these weights the agent would act otherwise: {'; '.join(differences)}. {advice}. To train on from "
            "them all the same, use restore(partial=True), or train.init_from with train.init_partial."
        )

    def _completed(self, stored: Facts) -> Facts:
        return migrations.complete_blueprint(stored, self._grids, self._channels, self._network)

    def _grid_leaves(self) -> list[BoxObservations]:
        """The leaves that have two axes or more, and so may be images."""
        leaves = self.observations.leaves.values()
        return [leaf for leaf in leaves if isinstance(leaf, BoxObservations) and len(leaf.shape) >= 2]

    def _channel_axes(self) -> dict[str, Channels | None]:
        """The channel axis by `image_key`, or None for a Box that isn't read as an image. Unknown axes are left out."""
        axes: dict[str, Channels | None] = {}
        for leaf in self._grid_leaves():
            if leaf.picture is None:
                axes[image_key(leaf.space)] = None
            elif leaf.picture.channel_axis:
                axes[image_key(leaf.space)] = leaf.picture.channel_axis
        return axes

    def _other_axes(self, trained: Mapping[str, Channels | None]) -> Iterator[str]:
        ways = {None: "plain numbers", "first": "channels-first", "last": "channels-last"}
        for key, axis in self._channel_axes().items():
            if trained.get(key, axis) != axis:
                yield f"observations of {key} were read as {ways[trained[key]]} in training, and here as {ways[axis]}"

    def _image_bounds(self) -> list[Bounds | None]:
        """For each leaf that may be an image, the bounds by which it is scaled. None if it isn't."""
        leaves = self._grid_leaves()
        return [_bounds_of(leaf.space) if leaf.picture and leaf.picture.is_scaled else None for leaf in leaves]


def _bounds_of(box: gym.spaces.Box) -> Bounds:
    return [compact_values(box.low), compact_values(box.high)]


def _other_bounds(what: str, trained: list[Bounds | None] | None, own: list[Bounds | None]) -> Iterator[str]:
    """A sentence for each Box whose bounds differ from those in training. `trained` is None if none were recorded."""
    for then, now in zip(trained or [], own, strict=False):
        if then and now and _as_text(then) != _as_text(now):
            old, new = _as_text(then), _as_text(now)
            yield f"they were trained on {what} from {old:.200}, and this agent's are from {new:.200}"


def _as_text(bounds: Bounds) -> str:
    """The bounds that scaling uses, as text, rounded so that another precision makes no difference."""
    texts = []
    for values in scaling_bounds(np.array(bounds[0], float), np.array(bounds[1], float)):
        # Adding 0 turns -0 into 0.
        texts.append(" ".join(f"{number + 0:.6g}" for number in compact_values(values)))
    return " to ".join(texts)
