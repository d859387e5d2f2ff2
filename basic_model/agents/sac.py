"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018)."""

import math
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf

from basic_model.rl import (
    Memory,
    MemorySettings,
    Network,
    OffPolicyAgent,
    Policy,
    SquashedGaussian,
    Update,
    setting,
)


@dataclass(kw_only=True)
class SACSettings(MemorySettings):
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
    Tuple of such. With `memory` the actor has an LSTM, and the critics share another. It is constructed as an `Agent`
    is, with the keys of `SACSettings`.

    Its metrics are the first critic's absolute TD errors, `error`; the policy's `entropy`; and the `temperature`.
    """

    Settings = SACSettings

    def _build_graph(self) -> None:
        settings = self.settings
        self._size = self.require_bounded_box()
        self._memory = memory = Memory(self, settings.base_value("memory"), ["actor", "critics"])
        actor = Network("actor", self._distribution)
        critics = Network("critics", self._q_values)
        target_critics = critics.copy("targets")
        batch = memory.batch
        log_temperature = tf.get_variable("log_temperature", initializer=math.log(settings.temperature))
        temperature = tf.exp(log_temperature)

        # The policy. The critics follow its episode too, so that their memory is stored with the actor's.
        observation = self.observation_input()
        acting = actor(observation)
        critics(observation, acting.mode())
        self.policy = Policy(
            observation,
            self.exploring(acting.sample()),
            acting.mode(),
            state=memory.state,
            next_state=memory.next_state(),
            estimates={"q": lambda action: tf.minimum(*critics(observation, action))},
            distribution=acting,
        )

        # The critics' loss: the soft Bellman residual.
        def soft_value(observation: Any, critics: Network) -> tuple[tf.Tensor, tf.Tensor]:
            distribution = actor(observation)
            action = distribution.sample()
            logp = distribution.logp(action)[..., 0]
            return tf.minimum(*critics(observation, action)) - temperature * logp, logp

        td_target = batch.td_target(lambda next_observation: soft_value(next_observation, target_critics)[0])
        errors = [q - td_target for q in critics(batch.observation, batch.action)]
        critic_loss = 0.5 * batch.mean(batch.weight * (tf.square(errors[0]) + tf.square(errors[1])))

        # The actor's loss, and the temperature's.
        value, logp = soft_value(batch.observation, critics)
        actor_loss = -batch.mean(value)
        entropy = -batch.mean(logp)
        target_entropy = -self._size if settings.target_entropy is None else settings.target_entropy
        temperature_loss = log_temperature * tf.stop_gradient(entropy - target_entropy)

        updates = [
            self._optimization_op(critic_loss, critics.trainable_variables, name="critic")[-1],
            self._optimization_op(actor_loss, actor.trainable_variables, name="actor")[-1],
            self._optimization_op(temperature_loss, [log_temperature], name="temperature")[-1],
            target_critics.follow(critics, settings.tau),
        ]
        metrics = {"error": tf.abs(errors[0]), "entropy": entropy, "temperature": temperature}
        self._update = self.function([batch], metrics, updates, {self.training: True})

    def declare_updates(self) -> list[Update]:
        return [Update(self._update)]

    def _distribution(self, observation: Any) -> SquashedGaussian:
        features = self._memory(self.body(observation), "actor")
        outputs = self.dense(features, 2 * self._size, kernel_initializer=self.hidden_initializer)
        mean, log_std = tf.split(outputs, 2, -1)
        return SquashedGaussian((mean, tf.clip_by_value(log_std, -20, 2)))

    def _q_values(self, observation: Any, action: tf.Tensor) -> list[tf.Tensor]:
        if self.settings.base_value("memory"):
            # What they remember joins the observation together with the action (Ni et al. 2022).
            action = tf.concat([action, self._memory(self.critic_body(observation), "critics")], -1)
        return self.q_values(observation, action)
