"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.rl import DiagGaussian, Network, OffPolicyAgent, OffPolicySettings, Policy, Transitions, setting
from basic_model.rl.estimates import of_squashed


@dataclass(kw_only=True)
class SACSettings(OffPolicySettings):
    """The hyperparameters of `SAC`: the keys under `agent:` with `algorithm: sac`."""

    tau: float = setting(
        0.005,
        "The Polyak averaging coefficient: the soft update of the target critics at each gradient step.",
        above=0,
        at_most=1,
        adjustable=True,
    )
    temperature: float = setting(
        1.0, "The initial entropy coefficient, alpha, which is then tuned automatically.", above=0
    )
    target_entropy: float | None = setting(
        None,
        "The policy entropy for which the entropy coefficient is tuned. Unset: minus the number of action dimensions.",
        adjustable=True,
    )


class SAC(OffPolicyAgent[SACSettings]):
    """Soft actor-critic with a learned entropy coefficient, the temperature (Haarnoja et al. 2018).

    It is off-policy, with a squashed Gaussian policy and two critics. It takes a bounded Box of actions, or a Dict or
    Tuple of such. It is constructed as an `Agent` is, with the keys of `SACSettings`.
    """

    Settings = SACSettings
    _traceable = ("learn", "update", "_update")

    def _build_graph(self) -> None:
        settings, self._size = self.settings, self.require_bounded_box()
        actor, critics = Network("actor", self._actor_outputs), Network("critics", self.q_values)
        targets, batch = critics.copy("targets"), self.transition_input()
        log_temperature = tf.get_variable("log_temperature", initializer=math.log(settings.temperature))
        temperature = tf.exp(log_temperature)

        action, logp, greedy_action = actor(batch.observation)
        self.policy = Policy(batch.observation, self.exploring(action), greedy_action)
        self.policy.estimates = {**self.__estimates, "q": lambda given: tf.minimum(*critics(batch.observation, given))}

        next_action, next_logp, _ = actor(batch.next_observation)
        next_value = tf.minimum(*targets(batch.next_observation, next_action)) - temperature * next_logp
        goal = tf.stop_gradient(batch.reward + batch.discount * next_value)
        errors = [q - goal for q in critics(batch.observation, batch.action)]
        critic_loss = 0.5 * tf.reduce_mean(batch.weight * (tf.square(errors[0]) + tf.square(errors[1])))
        actor_loss = tf.reduce_mean(temperature * logp - tf.minimum(*critics(batch.observation, action)))
        entropy = -tf.reduce_mean(logp)
        wanted = -self._size if settings.target_entropy is None else settings.target_entropy
        temperature_loss = log_temperature * tf.stop_gradient(entropy - wanted)

        updates = [
            self._optimization_op(critic_loss, critics.trainable_variables, name="critic")[-1],
            self._optimization_op(actor_loss, actor.trainable_variables, name="actor")[-1],
            self._optimization_op(temperature_loss, [log_temperature], name="temperature")[-1],
            targets.follow(critics, settings.tau),
        ]
        outputs = {"error": tf.abs(errors[0]), "entropy": entropy, "temperature": temperature}
        self._update = self.function([batch], outputs, updates, {self.training: True})

    def update(self, transitions: Transitions) -> dict[str, np.ndarray]:
        """For each minibatch, update the critics, the actor, the temperature and the target critics.

        Args:
            transitions: Minibatches from the replay buffer, `[updates, batch, ...]`.

        Returns:
            The first critic's absolute TD errors as `error`, `[updates, batch]`; and `entropy` and `temperature`, each
                `[updates]`.
        """
        return self._update.repeat(transitions)

    def _before_building(self) -> None:
        super()._before_building()
        self.__estimates: dict[str, Any] = {}  # of the actor's latest call

    def _actor_outputs(self, observation: Any) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """A squashed Gaussian's sample, its log-probability, and the greedy action."""
        outputs = self.dense(self.body(observation), 2 * self._size, kernel_initializer=self.hidden_initializer)
        mean, logstd = tf.split(outputs, 2, 1)
        gaussian = DiagGaussian((mean, tf.clip_by_value(logstd, -20, 2)))
        raw = gaussian.sample()
        log_slope = 2 * (math.log(2) - raw - tf.nn.softplus(-2 * raw))  # log(1 - tanh²), which can't round to log 0
        results = tf.tanh(raw), gaussian.logp(raw)[:, 0] - tf.reduce_sum(log_slope, 1), tf.tanh(mean)
        self.__estimates = of_squashed(gaussian, greedy_action=results[2])
        return results
