"""Twin delayed deep deterministic policy gradients (Fujimoto et al. 2018)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.rl import Network, OffPolicyAgent, OffPolicySettings, Policy, Transitions, setting


@dataclass(kw_only=True)
class TD3Settings(OffPolicySettings):
    """The hyperparameters of `TD3`: the keys under `agent:` with `algorithm: td3`."""

    learning_rate: float = 1e-3
    hidden: tuple[int, ...] = (400, 300)
    tau: float = setting(
        0.005,
        "The Polyak averaging coefficient: the soft update of the target networks at each update of the actor.",
        above=0,
        at_most=1,
        adjustable=True,
    )
    policy_delay: int = setting(
        2, "Delayed policy updates: the critics' gradient steps for each of the actor's.", at_least=1, adjustable=True
    )
    action_noise: float = setting(
        0.1,
        "The standard deviation of the Gaussian exploration noise on actions, whose bounds count as -1 and 1.",
        at_least=0,
        adjustable=True,
    )
    target_noise: float = setting(
        0.2,
        "Target policy smoothing: the standard deviation of the Gaussian noise on target actions.",
        at_least=0,
        adjustable=True,
    )
    target_noise_clip: float = setting(
        0.5,
        "Target policy smoothing: the largest absolute value of the noise on target actions.",
        at_least=0,
        adjustable=True,
    )


class TD3(OffPolicyAgent[TD3Settings]):
    """Twin delayed DDPG (Fujimoto et al. 2018): two critics, delayed policy updates and target policy smoothing.

    It is off-policy, and explores with Gaussian action noise. It takes a bounded Box of actions, or a Dict or Tuple of
    such. It is constructed as an `Agent` is, with the keys of `TD3Settings`.
    """

    Settings = TD3Settings

    def _build_graph(self) -> None:
        settings, self._size = self.settings, self.require_bounded_box()
        actor, critics = Network("actor", self._action), Network("critics", self._q_values)
        target_actor, target_critics = actor.copy("target_actor"), critics.copy("target_critics")
        batch = self.transition_input()

        action = actor(batch.observation)
        explored = tf.clip_by_value(action + self.random.normal(tf.shape(action), 0.0, settings.action_noise), -1, 1)
        self.policy = Policy(batch.observation, self.exploring(explored), action)
        self.policy.estimates = {"q": lambda action: tf.minimum(*critics(batch.observation, action))}

        noise = self.random.normal(tf.shape(batch.action), 0.0, settings.target_noise)
        noise = tf.clip_by_value(noise, -settings.target_noise_clip, settings.target_noise_clip)
        next_action = tf.clip_by_value(target_actor(batch.next_observation) + noise, -1, 1)
        next_value = tf.minimum(*target_critics(batch.next_observation, next_action))
        goal = tf.stop_gradient(batch.reward + batch.discount * next_value)
        errors = [q - goal for q in critics(batch.observation, batch.action)]
        critic_loss = tf.reduce_mean(batch.weight * (tf.square(errors[0]) + tf.square(errors[1])))
        actor_loss = -tf.reduce_mean(critics(batch.observation, action)[0])

        critic_op = self._optimization_op(critic_loss, critics.trainable_variables, name="critic")[-1]
        actor_op = self._optimization_op(actor_loss, actor.trainable_variables, name="actor")[-1]
        follows = [target_actor.follow(actor, settings.tau), target_critics.follow(critics, settings.tau)]
        error, training = tf.abs(errors[0]), {self.training: True}
        self._update_critics = self.function([batch], error, [critic_op], training)
        self._update_all = self.function([batch], error, [critic_op, actor_op, *follows], training)

    def update(self, transitions: Transitions) -> dict[str, np.ndarray]:
        """Update the critics on each minibatch, and the actor and the target networks on one in `policy_delay`.

        Args:
            transitions: Minibatches from the replay buffer, `[updates, batch, ...]`.

        Returns:
            The first critic's absolute TD errors as `error`, `[updates, batch]`.
        """
        errors = []
        for row in range(len(transitions.reward)):
            is_delayed = (self.updates_done + row + 1) % self.settings.policy_delay
            errors.append((self._update_critics if is_delayed else self._update_all).repeat(transitions[row : row + 1]))
        return {"error": np.concatenate(errors)}

    def _action(self, observation: Any) -> tf.Tensor:
        return tf.tanh(self.dense(self.body(observation), self._size, kernel_initializer=self.hidden_initializer))

    def _q_values(self, observation: Any, action: tf.Tensor) -> list[tf.Tensor]:
        return [self.q_value(observation, action, name) for name in ("first", "second")]
