"""`PolicyModel`: the half of an agent that builds inputs and layers for an environment's spaces."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.graph.distributions import Distribution
from basic_model.graph.norms import Activation, Norm
from basic_model.model import Model
from basic_model.rl import masking
from basic_model.rl.agent_settings import AgentSettings
from basic_model.rl.clock import Clock
from basic_model.rl.networks import bodies
from basic_model.spaces import Blueprint, MaskedObservations, fields
from basic_model.spaces.actions import without_illegal
from basic_model.spaces.observations import Tensors
from basic_model.support.errors import InputError


class PolicyModel(Model):
    """A `Model` whose placeholders, bodies and heads fit the spaces of a blueprint, as its `settings` describe them."""

    _run_clock: Clock
    # The length of the sequences that it learns from, if it does.
    _sequence_rows = 0

    def __init__(self, name: str, args: Mapping[str, Any], settings: Any, blueprint: Blueprint, **options: Any) -> None:
        self.settings = settings
        self._blueprint = blueprint
        self._observation_format = observations = blueprint.observations
        self._action_format = blueprint.actions
        self._mask_format = observations if isinstance(observations, MaskedObservations) else None
        self.hidden_initializer = bodies.hidden_initializer(self._setting("initializer"))
        self._has_loaded_weights = False
        self.__is_building_critic = False
        self.__heads: list[Distribution] = []
        super().__init__(name, args, **options)

    def observation_input(self, name: str = "observation") -> Any:
        """Make a placeholder for a batch of observations.

        Args:
            name: Its name in the graph.

        Returns:
            A placeholder of shape `[batch, ...]`. A Dict or Tuple space gives a dict or tuple of them, which `function`
                takes as one input.
        """
        return self._observation_format.placeholder(name)

    def action_input(self, name: str = "action") -> tf.Tensor:
        """Make a placeholder for a batch of actions, in the form that `Policy` describes.

        Args:
            name: Its name in the graph.

        Returns:
            An int32 placeholder of shape `[batch]` for a Discrete space. For others it is `[batch, entries]`, and
                float32 unless all entries are discrete choices.
        """
        return self._action_format.placeholder(name)

    def action_features(self, action: tf.Tensor) -> tf.Tensor:
        """Turn actions into a layer's input: floats, with a one-hot for each discrete choice.

        Args:
            action: Actions in the form that `Policy` describes, with any batch axes. A choice of -1 gives zeros.

        Returns:
            A tensor with those batch axes, and one axis of features.
        """
        return self._action_format.features(action)

    def body(
        self,
        observation: Tensors,
        action: tf.Tensor | None = None,
        *,
        activation: Activation | None = None,
        norm: Norm | None = None,
    ) -> tf.Tensor:
        """Build the features extractor: any CNN, and then the `hidden` layers; or the function that `network` names.

        Each call makes new layers. To share them, call it inside a `Network`.

        Args:
            observation: What `observation_input` gave, or the sequences of a `sequence_input`.
            action: For a Q-function, float actions of shape `[batch, entries]`. They join in before the hidden layers,
                which then have the widths of `critic_hidden` if that is set.
            activation: A function that follows each hidden layer and each layer of a plain CNN, in place of the usual
                one. It may have layers of its own, such as a norm.
            norm: A function that is applied to the input of the hidden layers, and to the output of each.

        Returns:
            Features of shape `[batch, features]`, or for sequences `[batch, time, features]`.

        Raises:
            InputError: `network` is unknown, doesn't suit the size of the images, or returns no tensor; or it
                would add untrained layers to a restored agent.
        """
        is_critic = self.__is_building_critic or action is not None
        setting = functools.partial(self._layer_setting, is_critic=is_critic)
        layers = functools.partial(
            bodies.body, self, self._observation_format, setting, activation=activation, norm=norm
        )
        with self._noticing_new_layers("body"):
            return self._for_each_step(layers, observation, action)

    def critic_body(self, observation: Tensors) -> tf.Tensor:
        """Build `body` for a value function, with the widths of `critic_hidden` if that is set.

        Args:
            observation: What `observation_input` gave.

        Returns:
            Features of shape `[batch, features]`.
        """
        self.__is_building_critic = True
        try:
            return self.body(observation)
        finally:
            self.__is_building_critic = False

    def action_distribution(self, features: tf.Tensor, log_std: float = 0.0) -> Distribution:
        """Build the policy's head: a dense layer, and the distribution over the action space that it parameterises.

        Args:
            features: Of shape `[batch, features]` or `[batch, time, features]`, as `body` gives them.
            log_std: The initial log standard deviation of Box actions. It is learned, and the same in all states.

        Returns:
            A `Categorical` or `MultiCategorical` over the legal choices, or a `DiagGaussian` over a Box. For a Dict or
                Tuple it is a product of those, which has them as `parts`.

        Raises:
            InputError: Under `env.action_mask`, the features aren't computed from exactly one `observation_input`.
        """
        mask = self._mask_format.mask_behind(features) if self._mask_format else None
        with self._noticing_new_layers("action_distribution"):
            head = self._action_format.head(self, features, log_std, mask)
        # It always gives one tensor, by which a policy that names no distribution is known to act by this one.
        head.mode = functools.cache(head.mode)  # type: ignore[method-assign]
        head.mode()
        self.__heads.append(head)
        return head

    def mask_illegal(self, scores: tf.Tensor) -> tf.Tensor:
        """Apply the action mask of the observation that `scores` are computed from.

        Args:
            scores: Logits or Q-values, of shape `[batch, options]`, or for sequences `[batch, time, options]`.

        Returns:
            The scores, with the lowest float for each illegal action. Without `env.action_mask` nothing changes.

        Raises:
            InputError: Under `env.action_mask`, the scores aren't computed from exactly one `observation_input`.
        """
        if not self._mask_format:
            return scores
        return without_illegal(scores, self._mask_format.mask_behind(scores))

    def exploring(self, action: tf.Tensor, chance: float | tf.Tensor = 0.0) -> tf.Tensor:
        """Add epsilon-greedy exploration. For any first `learning_starts` timesteps, every action is random.

        Args:
            action: A batch of actions, in the form that `Policy` describes.
            chance: Epsilon, the probability of a random action, as a number or a tensor. A tensor is evaluated once a
                rollout, unless it depends on a placeholder.

        Returns:
            A tensor like `action`, in which each row is, with that probability, a uniformly random legal action.
        """
        is_certain = not tf.is_tensor(chance) and np.all(np.isin(chance, (0, 1)))
        chance = self._run_clock.exploration_chance(getattr(self.settings, "learning_starts", 0), chance)
        actions = self._action_format
        if self._mask_format:
            return masking.exploring(actions, action, self._mask_format.mask_behind(action), chance, self.random)
        if is_certain or actions.size == 1:
            # One draw both decides and chooses, since where it is below 1 it is uniform again.
            fractions = self.random.uniform(tf.shape(action)) / chance
            # XLA won't cast the infinity that a chance of 0 gives.
            drawn = actions.uniform(tf.minimum(fractions, 1))
            return tf.where_v2(fractions < 1, tf.cast(drawn, action.dtype), action)
        # One more draw decides for the whole action.
        draws = self.random.uniform(tf.add(tf.shape(action), [0, 1]))
        return tf.where_v2(draws[:, :1] < chance, tf.cast(actions.uniform(draws[:, 1:]), action.dtype), action)

    def _for_each_step(
        self, layers: Callable[[Tensors, tf.Tensor | None], tf.Tensor], observation: Tensors, action: tf.Tensor | None
    ) -> tf.Tensor:
        """Apply layers to a batch of observations, or to each step of the sequences that this agent takes."""
        own = self._mask_format.own if self._mask_format else self._observation_format
        leaves = fields(observation)
        is_sequence = self._sequence_rows and all(
            path in leaves and leaves[path].shape[1:] == [self._sequence_rows, *leaf.shape]
            for path, leaf in own.leaves.items()
        )
        if is_sequence:
            return bodies.step_by_step(layers, self._sequence_rows, observation, action)
        return layers(observation, action)

    def _adam_optimizer(self, opt_step: Any = None, schedule_lr: bool = False, name: str | None = None) -> Any:
        # The optimizer reads its own rate from `args`. This tells the run that the setting has an effect.
        getattr(self.settings, f"{name}_lr", None)
        return super()._adam_optimizer(opt_step, schedule_lr, name)

    def _head_with_mode(self, action: tf.Tensor) -> Distribution | None:
        """The distribution from `action_distribution` whose `mode()` is this tensor."""
        return next((head for head in self.__heads if head.mode() is action), None)

    def _setting(self, name: str) -> Any:
        """One of `AgentSettings`, or its default if this agent's `Settings` lack it."""
        if isinstance(self.settings, AgentSettings):
            return self.settings.base_value(name)
        return getattr(self.settings, name, getattr(AgentSettings, name))

    def _layer_setting(self, name: str, is_critic: bool = False) -> Any:
        if is_critic and name == "hidden" and self._setting("critic_hidden") is not None:
            name = "critic_hidden"
        return self._setting(name)

    @contextmanager
    def _noticing_new_layers(self, method: str) -> Iterator[None]:
        count = len(tf.trainable_variables())
        yield
        if self._has_loaded_weights and len(tf.trainable_variables()) > count:
            raise InputError(
                f"{method} builds new, untrained layers here, in a restored agent. For the trained ones, keep their "
                "tensors in _build_graph, or call it in their variable scope with reuse=True. For new ones, build "
                "them in _build_graph and restore with partial=True."
            )

    def _before_building(self) -> None:
        super()._before_building()
        with self._owning(), tf.variable_scope(self.name, reuse=self.reuse, auxiliary_name_scope=False):
            self._blueprint.start_building()
