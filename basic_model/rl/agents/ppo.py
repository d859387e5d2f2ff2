"""Proximal policy optimisation (Schulman et al. 2017)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.rl import Agent, AgentSettings, Batch, Policy, generalized_advantages, minibatches, setting
from utility.utils import normalize


@dataclass(kw_only=True)
class PPOSettings(AgentSettings):
    n_steps: int = 2048
    epsilon: float = 1e-5
    clip_norm: float | None = 0.5
    batch_size: int = setting(64, "Steps in one update.", at_least=2, adjustable=True)
    n_epochs: int = setting(10, "Passes over each batch.", at_least=1, adjustable=True)
    gae_lambda: float = setting(0.95, "How far advantages look ahead.", at_least=0, at_most=1, adjustable=True)
    clip_range: float = setting(0.2, "How far a probability ratio may move from 1.", above=0, adjustable=True)
    clip_decay: Literal["constant", "linear"] = setting("constant", "`linear` takes `clip_range` to 0 over the run.")
    value_weight: float = setting(0.5, "The weight of the value loss.", at_least=0, adjustable=True)
    entropy_weight: float = setting(0.0, "The weight of the entropy bonus.", adjustable=True)


class PPO(Agent):
    Settings = PPOSettings

    def _build_graph(self) -> None:
        settings = self.settings
        observation, action = self.observation_input(), self.action_input()
        with tf.variable_scope("actor"):
            distribution = self.action_distribution(self.body(observation))
        with tf.variable_scope("critic"):
            value = self.dense(self.body(observation), 1, kernel_initializer=tf.orthogonal_initializer(), name="value")
            value = tf.squeeze(value, 1)
        self.policy = Policy(observation, distribution.sample(), distribution.mode())
        logp = tf.squeeze(distribution.logp(action), 1)
        self._value = self.function([observation], value)
        self._logp_and_value = self.function([observation, action], [logp, value])

        names = ["old_logp", "advantage", "target", "weight"]
        old_logp, advantage, target, weight = (tf.placeholder(tf.float32, [None], name) for name in names)
        clip = settings.clip_range * (1 - self.progress_tensor if settings.clip_decay == "linear" else 1)
        ratio = tf.exp(logp - old_logp)
        terms = {
            "policy_loss": -tf.minimum(ratio * advantage, tf.clip_by_value(ratio, 1 - clip, 1 + clip) * advantage),
            "value_loss": tf.square(value - target),
            "entropy": distribution.entropy(),
            "approx_kl": ratio - 1 - (logp - old_logp),
            "clip_fraction": tf.cast(tf.abs(ratio - 1) > clip, tf.float32),
        }
        means = {name: tf.reduce_sum(weight * term) for name, term in terms.items()}
        loss = means["policy_loss"] + settings.value_weight * means["value_loss"]
        if settings.entropy_weight:
            loss -= settings.entropy_weight * means["entropy"]
        inputs = [observation, action, old_logp, advantage, target, weight]
        self._update = self.function(inputs, means, [self._optimization_op(loss)[-1]], {self.training: True})

    def learn(self, batch: Batch) -> dict[str, np.ndarray]:
        settings = self.settings
        observation, action = batch.flat(batch.observation), batch.flat(batch.action)
        logp, value = self._logp_and_value(observation, action)
        advantage = self._advantages(batch, value.reshape(batch.reward.shape)).ravel()
        rows, counts = minibatches(self.rng, batch.size, settings.batch_size, settings.n_epochs)
        return self._update.repeat(
            observation[rows],
            action[rows],
            logp[rows],
            normalize(advantage[rows], axis=1, mask=counts),
            (advantage + value)[rows],
            counts / counts.sum(1, keepdims=True),
        )

    def _advantages(self, batch: Batch, value: np.ndarray) -> np.ndarray:
        # Inside an episode the next value is known already.
        next_value, unknown = np.roll(value, -1, axis=0), batch.truncated.copy()
        unknown[-1] = True
        next_value[unknown] = self._value(batch.next_observation[unknown])
        return generalized_advantages(batch, value, next_value, self.settings.gamma, self.settings.gae_lambda)
