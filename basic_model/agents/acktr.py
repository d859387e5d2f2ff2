"""Actor-critic with a Kronecker-factored trust region (Wu et al. 2017)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.rl import (
    ActorCritic,
    Agent,
    AgentSettings,
    Batch,
    DiagGaussian,
    Policy,
    generalized_advantages,
    on_policy,
)


@dataclass(kw_only=True)
class ACKTRSettings(AgentSettings):
    """The hyperparameters of `ACKTR`: the keys under `agent:` with `algorithm: acktr`."""

    optimizer: Literal["kfac"] = "kfac"
    learning_rate: float = 0.25
    n_steps: int = 20
    clip_norm: float | None = None
    damping: float = 0.01
    factor_decay: float = 0.99
    gae_lambda: float = on_policy.gae_lambda_setting(1.0)
    value_weight: float = on_policy.value_weight_setting(0.25)
    entropy_weight: float = on_policy.entropy_weight_setting(0.01)
    share_body: bool = on_policy.share_body_setting(False)


class ACKTR(Agent[ACKTRSettings]):
    """Actor-critic using a Kronecker-factored trust region (Wu et al. 2017): A2C with the K-FAC optimizer.

    It is on-policy, and takes the same action spaces as `PPO`. It is constructed as an `Agent` is, with the keys of
    `ACKTRSettings`.
    """

    Settings = ACKTRSettings

    def _build_graph(self) -> None:
        settings = self.settings
        observation, action = self.observation_input(), self.action_input()
        advantage, target = (tf.placeholder(tf.float32, [None], name) for name in ("advantage", "target"))
        distribution, value, _ = ActorCritic(self, settings.share_body)(observation)
        self.policy = Policy(observation, distribution.sample(), distribution.mode(), estimates={"value": value})
        self._value = self.function([observation], value)

        # The critic's Fisher matrix is that of a Gaussian around its value, which makes it Gauss-Newton's.
        self.register_distribution(distribution)
        self.register_distribution(DiagGaussian((value[:, None], 0.0)))
        policy_loss = tf.reduce_mean(distribution.neglogp(action)[:, 0] * advantage)
        value_loss, entropy = tf.reduce_mean(tf.square(value - target)), tf.reduce_mean(distribution.entropy())
        loss = policy_loss + settings.value_weight * value_loss - settings.entropy_weight * entropy
        metrics = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        inputs, train_op = [observation, action, advantage, target], self._optimization_op(loss)[-1]
        self._update = self.function(inputs, metrics, [train_op], {self.training: True})

    def learn(self, batch: Batch) -> dict[str, np.ndarray]:
        """Take one K-FAC step on the whole rollout.

        Args:
            batch: A rollout of the current policy, `[time, env, ...]`.

        Returns:
            The scalars `policy_loss`, `value_loss` and `entropy`.
        """
        value, next_value = on_policy.values_of(batch, self._value)
        advantage = generalized_advantages(batch, value, next_value, self.settings.gamma, self.settings.gae_lambda)
        return self._update(*map(batch.flat, [batch.observation, batch.action, advantage, advantage + value]))
