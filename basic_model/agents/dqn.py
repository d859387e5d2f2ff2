"""Deep Q-networks (Mnih et al. 2015), with double Q, dueling, noisy layers, implicit quantiles and a memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import tensorflow.compat.v1 as tf

from basic_model import InputError
from basic_model.rl import (
    IdleSetting,
    Memory,
    MemorySettings,
    Network,
    OffPolicyAgent,
    Periodic,
    Policy,
    RunFacts,
    Update,
    huber_loss,
    setting,
)

# The number of cosines that stand for a quantile's fraction.
_COSINES = 64
# The fewest evenly spaced fractions over which each of those cosines has its true mean.
_EVEN_FRACTIONS = 32


@dataclass(kw_only=True)
class DQNSettings(MemorySettings):
    """The hyperparameters of `DQN`: the keys under `agent:` with `algorithm: dqn`."""

    epsilon_hint = "The rate of epsilon-greedy exploration is agent.final_exploration."

    learning_rate: float = 1e-4
    clip_norm: float | None = 10.0
    n_steps: int = 4
    hidden: tuple[int, ...] = (64, 64)
    batch_size: int = 32
    updates_per_step: float = 0.25
    target_every: int = setting(
        10_000,
        "The target network's update interval: timesteps between hard copies of the online network.",
        at_least=1,
        adjustable=True,
    )
    final_exploration: float = setting(
        0.05,
        "The final epsilon of epsilon-greedy exploration: the probability of a random action.",
        at_least=0,
        at_most=1,
    )
    exploration_fraction: float = setting(
        0.1,
        "The fraction of training over which the epsilon of epsilon-greedy exploration falls linearly from 1 to "
        "`final_exploration`.",
        above=0,
        at_most=1,
    )
    double_q: bool = setting(
        False, "Double DQN: the online network chooses the next action in the TD target (van Hasselt et al. 2016)."
    )
    dueling: bool = setting(False, "Dueling DQN: the Q-values are a state value plus advantages (Wang et al. 2016).")
    noisy: bool = setting(
        False, "Noisy networks: noisy output layers explore, in place of epsilon-greedy (Fortunato et al. 2018)."
    )
    quantiles: int = setting(
        0,
        "Implicit quantile networks (IQN): the quantiles of the return that are drawn for each state, of which 32 are "
        "usual. 0 learns only its mean (Dabney et al. 2018).",
        at_least=0,
        at_most=1024,
    )

    def idle_settings(self, run: RunFacts) -> Iterator[IdleSetting]:
        yield from super().idle_settings(run)
        if self.noisy:
            reason = "with agent.noisy, noisy layers replace epsilon-greedy exploration"
            yield IdleSetting("final_exploration", reason, ("agent.noisy",))
            yield IdleSetting("exploration_fraction", reason, ("agent.noisy",))
        if self.target_every >= run.steps:
            reason = f"the run ends after {run.steps:,} steps, before the target network is updated"
            yield IdleSetting("target_every", reason)


class DQN(OffPolicyAgent[DQNSettings]):
    """Deep Q-network (Mnih et al. 2015), with epsilon-greedy exploration and a target network.

    It is off-policy, and takes Discrete actions only. Settings add double Q-learning, a dueling head, noisy layers,
    implicit quantiles, a memory, n-step returns, and prioritised or hindsight replay. It is constructed as an `Agent`
    is, with the keys of `DQNSettings`.

    Its metrics are the absolute TD errors, `error`, and the mean Q-value of the sampled actions, `q`.
    """

    Settings = DQNSettings

    def _build_graph(self) -> None:
        settings = self.settings
        if not isinstance(self.action_space, gym.spaces.Discrete):
            others = "sac, td3 or ppo" if isinstance(self.action_space, gym.spaces.Box) else "ppo"
            raise InputError(f"DQN supports only Discrete actions, not {self.action_space}. Use {others}.")
        self._choices = int(self.action_space.n)
        self.__quantiles = settings.base_value("quantiles")
        self._memory = memory = Memory(self, settings.base_value("memory"))
        online = Network("online", self._q_values)
        target = online.copy("target")
        batch = memory.batch

        # The epsilon-greedy policy. Noisy layers explore by themselves.
        observation = self.observation_input()
        q, noiseless_q = map(self._mean, online(observation, self._even_fractions()))
        fall = self.progress_tensor * ((1 - settings.final_exploration) / settings.exploration_fraction)
        epsilon = 0.0 if settings.noisy else tf.maximum(1 - fall, settings.final_exploration)
        self.policy = Policy(
            observation,
            self.exploring(self.__best_action(q), epsilon),
            self.__best_action(noiseless_q),
            state=memory.state,
            next_state=memory.next_state(),
            estimates={"q": noiseless_q},
            scores=noiseless_q,
        )

        # The TD target.
        def value_of(next_observation: Any) -> tf.Tensor:
            next_q, _ = target(next_observation, self._random_fractions())
            choosing_q = online(next_observation, self._even_fractions())[0] if settings.double_q else next_q
            return self._chosen(next_q, self.__best_action(self._mean(choosing_q)))

        td_target = batch.td_target(value_of)

        # The gradient step on the Huber loss.
        fractions = self._random_fractions()
        value = self._chosen(online(batch.observation, fractions)[0], batch.action)
        error = self._mean(value - td_target)
        losses = _quantile_huber_loss(value, td_target, fractions) if self.__quantiles else huber_loss(error)
        train_op = self._optimization_op(batch.mean(batch.weight * losses))[-1]
        metrics = {"error": tf.abs(error), "q": batch.mean(self._mean(value))}
        self._update = self.function([batch], metrics, [train_op], {self.training: True})
        self._copy_to_target = self.function([], [], [target.follow(online)])

    def declare_updates(self) -> list[Update | Periodic]:
        return [Periodic(self._copy_to_target, self.settings.target_every), Update(self._update)]

    def _q_values(self, observation: Any, fractions: tf.Tensor | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        """The Q-values with any noise, and without: `[..., actions]`, or with fractions `[..., actions, quantiles]`."""
        features = self._memory(self.body(observation))
        if fractions is not None:
            cosines = tf.cos(math.pi * tf.range(_COSINES, dtype=tf.float32) * fractions[..., None])
            # The embedding starts at 1, so that the fractions are no noise on the features before it has learned.
            width = features.shape[-1]
            embedding = tf.nn.relu(1 + self.dense(cosines, width, True, tf.zeros_initializer(), "embedding"))
            features = features[..., None, :] * embedding
            features = tf.nn.relu(self.dense(features, width, True, self.hidden_initializer, "mixed"))

        def head(units: int, name: str) -> tuple[tf.Tensor, tf.Tensor]:
            if not self.settings.noisy:
                output = self.dense(features, units, kernel_initializer=self.hidden_initializer, name=name)
                return output, output
            with tf.variable_scope(name):
                noise, mean = self.noisy(features, units, return_noise=True)
            return mean + noise, mean

        def dueling(value: tf.Tensor, advantage: tf.Tensor) -> tf.Tensor:
            return value + advantage - tf.reduce_mean(advantage, -1, keepdims=True)

        q, noiseless_q = head(self._choices, "q")
        if self.settings.dueling:
            value, noiseless_value = head(1, "value")
            q, noiseless_q = dueling(value, q), dueling(noiseless_value, noiseless_q)
        if fractions is None:
            return q, noiseless_q
        return tf.linalg.matrix_transpose(q), tf.linalg.matrix_transpose(noiseless_q)

    def _random_fractions(self) -> tf.Tensor | None:
        """The fractions of the quantiles that are learned, for each row of the minibatch."""
        if not self.__quantiles:
            return None
        rows = self._memory.batch.reward
        return self.random.uniform([tf.shape(rows)[0], *rows.shape[1:], self.__quantiles])

    def _even_fractions(self) -> tf.Tensor | None:
        """The fractions of the quantiles whose mean chooses an action. Being fixed, they always choose the same."""
        if not self.__quantiles:
            return None
        return (tf.range(_EVEN_FRACTIONS, dtype=tf.float32) + 0.5) / _EVEN_FRACTIONS

    def _mean(self, values: tf.Tensor) -> tf.Tensor:
        """The mean over any quantiles."""
        return tf.reduce_mean(values, -1) if self.__quantiles else values

    def __best_action(self, q: tf.Tensor) -> tf.Tensor:
        return tf.argmax(self.mask_illegal(q), -1, output_type=tf.int32)

    def _chosen(self, q: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        is_chosen = tf.one_hot(action, self._choices)
        if self.__quantiles:
            return tf.reduce_sum(q * is_chosen[..., None], -2)
        return tf.reduce_sum(q * is_chosen, -1)


def _quantile_huber_loss(quantiles: tf.Tensor, targets: tf.Tensor, fractions: tf.Tensor) -> tf.Tensor:
    """Equation 3 of Dabney et al. 2018: summed over the quantiles, and averaged over the targets."""
    errors = targets[..., None, :] - quantiles[..., None]
    asymmetry = tf.abs(fractions[..., None] - tf.cast(errors < 0, tf.float32))
    return tf.reduce_sum(tf.reduce_mean(asymmetry * huber_loss(errors), -1), -1)
