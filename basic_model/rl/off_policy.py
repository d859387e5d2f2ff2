"""What agents that learn from replay have in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import gymnasium as gym
import numpy.typing as npt
import tensorflow.compat.v1 as tf

from basic_model.configuration.settings import setting
from basic_model.layers.dense import stacked_dense
from basic_model.rl import default_layers
from basic_model.rl.agent import Agent, AgentSettings
from basic_model.rl.batch import Batch
from basic_model.rl.replay.buffer import ReplayBuffer, Transitions
from basic_model.spaces.formats import ActionFormat, ObservationFormat
from basic_model.support.errors import InputError
from basic_model.support.stateful import Stateful


@dataclass(kw_only=True)
class OffPolicySettings(AgentSettings):
    n_steps: int = 1
    hidden: tuple[int, ...] = (256, 256)
    activation: default_layers.ActivationName = "relu"
    initializer: Literal["orthogonal", "uniform"] = "uniform"
    clip_norm: float | None = None
    buffer_size: int = setting(1_000_000, "Transitions kept for replay.", at_least=2)
    batch_size: int = setting(256, "Transitions in one update.", at_least=1, adjustable=True)
    learning_starts: int = setting(100, "Steps of random actions before the first update.", at_least=0)
    updates_per_step: float = setting(1.0, "Updates for each step of any environment.", above=0, adjustable=True)
    return_steps: int = setting(1, "The n of n-step returns.", at_least=1, at_most=1000, adjustable=True)
    priority_exponent: float = setting(0.0, "Above 0, replay is prioritised; 0.6 is usual.", at_least=0, at_most=1)
    priority_correction: float = setting(
        0.4, "The first exponent of its weights, which rises to 1.", at_least=0, at_most=1
    )


@Stateful.infer_class_state
class OffPolicyAgent(Agent):
    """A subclass sets `self.policy` in `_build_graph`, and defines `update` instead of `learn`."""

    Settings: ClassVar[Any] = OffPolicySettings

    replay: ReplayBuffer
    updates_done: int = 0
    _updates_due: float = 0.0

    def update(self, transitions: Transitions) -> Mapping[str, npt.ArrayLike] | None:
        """Make one update for each row, and return metrics. `error`, one for each transition, sets the priorities."""
        raise NotImplementedError(f"{type(self).__name__} must define update(self, transitions).")

    def learn(self, batch: Batch) -> Mapping[str, npt.ArrayLike]:
        settings = self.settings
        self.replay.add(batch)
        if self.steps_done + batch.size > settings.learning_starts:
            self._updates_due += batch.size * settings.updates_per_step
        if not (updates := int(self._updates_due + 1e-9)):
            return {}
        correction = settings.priority_correction + (1 - settings.priority_correction) * self.progress
        shape = updates, settings.batch_size
        transitions = self.replay.sample(self.rng, shape, settings.gamma, settings.return_steps, correction)
        metrics: Any = self.update(transitions) or {}
        if settings.priority_exponent:
            if "error" not in metrics:
                raise InputError("With agent.priority_exponent, update must return each transition's `error`. Add it.")
            self.replay.update_priorities(transitions.slots, metrics["error"])
        self._updates_due -= updates
        self.updates_done += updates
        return metrics

    def transition_input(self) -> "TransitionInput":
        """Placeholders for a batch of transitions. A function takes them as one input."""
        numbers = (tf.placeholder(tf.float32, [None], name) for name in ("reward", "discount", "weight"))
        return TransitionInput(self.observation_input(), self.action_input(), self.observation_input("next"), *numbers)

    def exploring(self, action: tf.Tensor, chance: Any = 0.0) -> tf.Tensor:
        """`action`, or with this chance a uniformly random one; always so for the first `learning_starts` steps."""
        chance = self._run_clock.switched(self.settings.learning_starts, 1.0, chance)
        draw = self.random.uniform(tf.shape(action))
        fraction = draw / chance  # where it is below 1 it is uniform again, which saves a second draw
        if isinstance(self.action_space, gym.spaces.Discrete):
            return tf.where_v2(fraction < 1, tf.cast(fraction * float(self.action_space.n), action.dtype), action)
        return tf.where_v2(fraction < 1, 2 * fraction - 1, action)

    def q_value(self, observation: Any, action: tf.Tensor, name: str = "critic") -> tf.Tensor:
        """A critic of Box actions in the scope `name`, of shape [batch]."""
        with tf.variable_scope(name):
            return tf.squeeze(self.dense(self.body(observation, action), 1, True, self.hidden_initializer, "q"), 1)

    def q_values(self, observation: Any, action: tf.Tensor, count: int = 2, name: str = "critic") -> list[tf.Tensor]:
        """Several such critics. Plain dense ones keep their weights stacked, so that each layer is one product."""
        format = ObservationFormat(self.observation_space)
        if not self.__has_plain_critics(format):
            return [self.q_value(observation, action, f"{name}_{index}") for index in range(count)]
        x = default_layers.encoded(self, default_layers.as_floats(observation, format), format, None)
        x = tf.stack([tf.concat([x, action], 1)] * count)
        layer = partial(stacked_dense, initializer=self.hidden_initializer, regularizer=self.l2_regularizer)
        with self._owning(), tf.variable_scope(name):
            for index, units in enumerate(self._setting("hidden")):
                x = getattr(tf.nn, self._setting("activation"))(layer(x, units, name=f"dense_{index}"))
            return tf.unstack(tf.squeeze(layer(x, 1, name="q"), 2))

    def require_bounded_box(self) -> int:
        """Refuse any other action space, and return the number of its entries."""
        actions = ActionFormat(self.action_space)
        if not isinstance(self.action_space, gym.spaces.Box) or not actions.is_bounded:
            advice: dict[type, str] = {
                gym.spaces.Box: "Bound it in a wrapper, or use ppo",
                gym.spaces.Discrete: "Use dqn or ppo",
            }
            raise InputError(
                f"{type(self).__name__} supports only a Box of actions with finite bounds, not {self.action_space}. "
                f"{advice.get(type(self.action_space), 'Use ppo')}."
            )
        return sum(actions.shape)

    def _before_building(self) -> None:
        super()._before_building()
        spaces = self.observation_space, self.action_space
        self.replay = ReplayBuffer(*spaces, self.settings.buffer_size, self.settings.priority_exponent)

    def __has_plain_critics(self, format: ObservationFormat) -> bool:
        """A stack goes around these methods and settings, so none may have been changed."""
        methods = {name: getattr(getattr(self, name), "__func__", None) for name in ("q_value", "body", "dense")}
        return (
            all(method is getattr(OffPolicyAgent, name) for name, method in methods.items())
            and not any(part.is_image for part in format.parts.values())
            and self._setting("network") in (None, "mlp")
            and not self._setting("weight_norm")
            and self._setting("optimizer") != "kfac"
        )


@dataclass
class TransitionInput:
    observation: Any
    action: tf.Tensor
    next_observation: Any
    reward: tf.Tensor
    discount: tf.Tensor
    weight: tf.Tensor

    def make_feed_dict(self, transitions: Transitions) -> dict[tf.Tensor, Any]:
        feeds = {}
        for name, part in vars(self).items():
            value = getattr(transitions, name)
            feeds.update(part.make_feed_dict(value) if isinstance(part, default_layers.DictInput) else {part: value})
        return feeds
