"""What agents that learn from a replay buffer have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import gymnasium as gym
import numpy as np
import tensorflow.compat.v1 as tf
from typing_extensions import TypeVar

from basic_model.configuration.settings import setting
from basic_model.graph.compatibility import is_built_compatible
from basic_model.layers.dense import stacked_dense
from basic_model.rl import masking
from basic_model.rl.agent import Agent
from basic_model.rl.agent_settings import ActivationName, AgentSettings, later_setting
from basic_model.rl.batch import Batch
from basic_model.rl.learner import Metrics
from basic_model.rl.replay.buffer import ReplayBuffer, Transitions
from basic_model.rl.replay.hindsight import HindsightReplay, relabelled_leaves
from basic_model.rl.traced_learning import TracedUpdates
from basic_model.spaces.observations import Tensors, feeds
from basic_model.support.errors import InputError, suggest
from basic_model.support.stateful import stored


@dataclass(kw_only=True)
class OffPolicySettings(AgentSettings):
    """The hyperparameters of agents that learn from a replay buffer, besides those of `AgentSettings`."""

    n_steps: int = 1
    hidden: tuple[int, ...] = (256, 256)
    activation: ActivationName = "relu"
    initializer: Literal["orthogonal", "uniform"] = "uniform"
    clip_norm: float | None = None
    buffer_size: int = setting(1_000_000, "The size of the replay buffer, in transitions.", at_least=2)
    batch_size: int = setting(
        256,
        "The minibatch size: transitions sampled from the replay buffer for each gradient step.",
        at_least=1,
        adjustable=True,
    )
    learning_starts: int = setting(
        100, "The warm-up: timesteps of uniformly random actions before the first gradient step.", at_least=0
    )
    updates_per_step: float = setting(
        1.0, "Gradient steps for each timestep of any environment: the update-to-data ratio.", above=0, adjustable=True
    )
    return_steps: int = setting(
        1, "The n of n-step returns in the TD target.", at_least=1, at_most=1000, adjustable=True
    )
    priority_exponent: float = setting(
        0.0,
        "Prioritised experience replay (PER): alpha, the exponent of the TD error in a priority. 0 samples "
        "uniformly; 0.6 is usual.",
        at_least=0,
        at_most=1,
    )
    priority_correction: float = setting(
        0.4,
        "Prioritised experience replay (PER): the initial beta, the exponent of the importance-sampling weights. "
        "It rises to 1 over the run.",
        at_least=0,
        at_most=1,
    )
    hindsight: int = setting(
        0,
        "Hindsight experience replay (HER): relabelled `future` goals for each real one. 0 turns it off; 4 is usual.",
        at_least=0,
        adjustable=True,
        formerly=0,
    )


SettingsType = TypeVar("SettingsType", bound=OffPolicySettings, default=Any)


@stored(replay="replay", updates_done="updates_done", _updates_due="_updates_due")
class OffPolicyAgent(Agent[SettingsType]):
    """The base of agents that learn from a replay buffer, as DQN, SAC and TD3 do.

    A subclass sets `self.policy` in `_build_graph`, and defines `update` instead of `learn`. It is constructed as an
    `Agent` is, and its `Settings` extend `OffPolicySettings`.

    Attributes:
        replay: The replay buffer, which is saved with the run.
        updates_done: The gradient steps before the current call of `update`.
    """

    Settings: ClassVar[Any] = OffPolicySettings

    replay: ReplayBuffer
    updates_done: int = 0
    _updates_due: float = 0.0

    _traced_learning = TracedUpdates
    _counters: ClassVar[tuple[str, ...]] = ()  # the integer attributes that a traced `update` changes

    def update(self, transitions: Transitions) -> Metrics | None:
        """Take one gradient step for each minibatch. Every subclass defines this, often as `f.repeat(transitions)`.

        Args:
            transitions: One minibatch for each update that is due, as arrays of shape `[updates, batch, ...]`.

        Returns:
            Metrics by name, or None. Prioritised replay needs `error` among them: the TD errors, `[updates, batch]`,
                which set the new priorities.
        """
        raise NotImplementedError(f"{type(self).__name__} must define update(self, transitions).")

    def learn(self, batch: Batch) -> Metrics:
        """Add a rollout to the replay buffer, sample the minibatches that are due, and pass them to `update`.

        Args:
            batch: The rollout. After `learning_starts`, each of its transitions adds `updates_per_step` to what is due.

        Returns:
            The metrics of `update`; empty if no update was due.

        Raises:
            InputError: Replay is prioritised, and `update` returned no `error` for each transition.
        """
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
                raise InputError(
                    "With agent.priority_exponent, update must return each transition's TD error as `error`. Add it."
                )
            self.replay.update_priorities(transitions.slots, metrics["error"])
        self._updates_due -= updates
        self.updates_done += updates
        return metrics

    def transition_input(self) -> "TransitionInput":
        """Placeholders for a minibatch of transitions, which `function` takes as one input."""
        numbers = (tf.placeholder(tf.float32, [None], name) for name in ("reward", "discount", "weight"))
        batch = TransitionInput(self.observation_input(), self.action_input(), self.observation_input("next"), *numbers)
        self.__next_observations.append(batch.next_observation)
        return batch

    def exploring(self, action: tf.Tensor, chance: Any = 0.0) -> tf.Tensor:
        """Add epsilon-greedy exploration. For the first `learning_starts` timesteps, every action is random.

        Args:
            action: A batch of actions, in the form that `Policy` describes.
            chance: Epsilon, the probability of a random action, as a number or a tensor. A tensor is evaluated once a
                rollout, unless it depends on a placeholder.

        Returns:
            A tensor like `action`, in which each row is, with that probability, a uniformly random legal action.
        """
        is_certain = not tf.is_tensor(chance) and np.all(np.isin(chance, (0, 1)))
        chance = self._run_clock.switched(self.settings.learning_starts, 1.0, chance)
        actions = self._action_format
        if self._mask_format:
            return masking.exploring(actions, action, self._mask_format.mask_behind(action), chance, self.random)
        if is_certain or actions.size == 1 or is_built_compatible():
            fractions = self.random.uniform(tf.shape(action)) / chance  # where below 1 it is uniform again
            drawn = actions.uniform(tf.minimum(fractions, 1))  # XLA won't cast the infinity of a chance of 0
            return tf.where_v2(fractions < 1, tf.cast(drawn, action.dtype), action)
        draws = self.random.uniform(tf.add(tf.shape(action), [0, 1]))  # one more, to decide for the whole action
        return tf.where_v2(draws[:, :1] < chance, tf.cast(actions.uniform(draws[:, 1:]), action.dtype), action)

    def q_value(self, observation: Tensors, action: tf.Tensor, name: str = "critic") -> tf.Tensor:
        """Build a critic of Box actions: `body`, and a linear output. A restored agent gives its trained one.

        Args:
            observation: What `observation_input` gave.
            action: Actions of shape `[batch, entries]`, with -1 and 1 for the bounds.
            name: The critic's variable scope.

        Returns:
            The Q-values, `[batch]`.
        """
        with self.__critic_scope(name):
            return tf.squeeze(self.dense(self.body(observation, action), 1, True, self.hidden_initializer, "q"), 1)

    def q_values(
        self, observation: Tensors, action: tf.Tensor, count: int = 2, name: str = "critic"
    ) -> list[tf.Tensor]:
        """Build several critics like that of `q_value`, as for clipped double Q-learning.

        Plain dense ones keep their weights stacked, so that each layer is one matrix product for all.

        Args:
            observation: What `observation_input` gave.
            action: Actions of shape `[batch, entries]`, with -1 and 1 for the bounds.
            count: The number of critics.
            name: Their variable scope. Critics that aren't stacked are in `<name>_0`, `<name>_1` and so on.

        Returns:
            Each critic's Q-values, `[batch]`.
        """
        if not self.__has_plain_critics():
            return [self.q_value(observation, action, f"{name}_{index}") for index in range(count)]
        x = self._observation_format.features(self, self._observation_format.as_floats(observation))
        x = tf.stack([tf.concat([x, action], 1)] * count)
        layer = partial(stacked_dense, initializer=self.hidden_initializer, regularizer=self.l2_regularizer)
        with self._owning(), self.__critic_scope(name):
            for index, units in enumerate(self._layer_setting("hidden", is_critic=True)):
                x = getattr(tf.nn, self._layer_setting("activation"))(layer(x, units, name=f"dense_{index}"))
            return tf.unstack(tf.squeeze(layer(x, 1, name="q"), 2))

    def require_bounded_box(self) -> int:
        """Check that the actions are continuous and bounded.

        Returns:
            The number of entries in an action.

        Raises:
            InputError: The action space is neither a Box with finite bounds, nor a Dict or Tuple of such.
        """
        actions = self._action_format
        if actions.counts or not actions.is_bounded:
            way = "Use dqn or ppo" if isinstance(self.action_space, gym.spaces.Discrete) else "Use ppo"
            raise InputError(
                f"{type(self).__name__} supports only a Box of actions with finite bounds, or a nest of such, not "
                f"{self.action_space}. {way if actions.counts else 'Bound it in a wrapper, or use ppo'}."
            )
        return actions.size

    def build_graph(self) -> None:
        """As `Agent.build_graph`. With action masks, it also refuses TD targets that count illegal actions."""
        super().build_graph()
        if self._mask_format:
            masking.check_targets(self._mask_format, self._action_format, self.__next_observations)

    def _relabelled_leaves(self) -> dict[str, str]:
        return relabelled_leaves(self._observation_format) if later_setting(self, "hindsight") else {}

    def _before_building(self) -> None:
        super()._before_building()
        self.__critic_homes: dict[str, tf.VariableScope] = {}
        self.__next_observations: list[Tensors] = []
        settings, goals = self.settings, later_setting(self, "hindsight")
        arguments = self.observation_space, self.action_space, settings.buffer_size, settings.priority_exponent
        self.replay = HindsightReplay(*arguments, goals=goals) if goals else ReplayBuffer(*arguments)

    @contextmanager
    def __critic_scope(self, name: str) -> Iterator[None]:
        """Outside any scope, a restored agent's critic is the first trained one of this name, and never a target."""
        is_outside = self._has_loaded_weights and not tf.get_variable_scope().name
        if is_outside and name not in self.__critic_homes:
            advice = suggest(name, self.__critic_homes)
            raise InputError(f"This restored agent has no trained critic {name!r}. {advice}")
        home = self.__critic_homes.get(name) if is_outside else None
        count = len(tf.trainable_variables())
        with tf.variable_scope(name) if home is None else tf.variable_scope(home, reuse=True) as scope:
            yield
        if len(tf.trainable_variables()) > count:
            self.__critic_homes.setdefault(name, scope)

    def __has_plain_critics(self) -> bool:
        """A stack goes around these methods and settings, so none may have been changed."""
        methods = {name: getattr(getattr(self, name), "__func__", None) for name in ("q_value", "body", "dense")}
        return (
            all(method is getattr(OffPolicyAgent, name) for name, method in methods.items())
            and not any(leaf.is_picture for leaf in self._observation_format.leaves.values())
            and self._setting("network") in (None, "mlp")
            and not self._setting("weight_norm")
            and self._setting("optimizer") != "kfac"
        )


@dataclass
class TransitionInput:
    """Placeholders for one minibatch of `Transitions`, from `OffPolicyAgent.transition_input`.

    Attributes:
        observation: As `Agent.observation_input` gives it.
        action: As `Agent.action_input` gives it.
        next_observation: The observation to bootstrap from.
        reward: The n-step reward, `[batch]`.
        discount: The factor of the next value in a TD target, `[batch]`. It is 0 after a termination.
        weight: The importance-sampling weight of each transition's loss, `[batch]`.
    """

    observation: Any
    action: tf.Tensor
    next_observation: Any
    reward: tf.Tensor
    discount: tf.Tensor
    weight: tf.Tensor

    def make_feed_dict(self, transitions: Transitions) -> dict[tf.Tensor, Any]:
        """Pair each placeholder with its array. A `Function` calls this itself.

        Args:
            transitions: The values to feed. `Session.run` takes one minibatch, such as `transitions[0]`.

        Returns:
            The feed dict.
        """
        parts = (feeds(part, getattr(transitions, name)) for name, part in vars(self).items())
        return {tensor: value for part in parts for tensor, value in part.items()}
