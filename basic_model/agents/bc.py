"""Behaviour cloning (Pomerleau 1989): the policy under which a dataset's actions are most likely."""

from dataclasses import dataclass

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.rl import Agent, AgentSettings, Batch, Network, Policy, Rows, minibatches, setting


@dataclass(kw_only=True)
class BCSettings(AgentSettings):
    learning_rate: float = 1e-3
    n_steps: int = 1024
    batch_size: int = setting(64, "Rows of the dataset in one update.", at_least=1, adjustable=True)
    entropy_weight: float = setting(0.0, "The weight of the entropy bonus.", adjustable=True)
    log_std: float = setting(0.0, "The log of the first deviation of Box actions, whose bounds count as -1 and 1.")


class BC(Agent[BCSettings]):
    Settings = BCSettings
    learns_from_dataset = True

    def _build_graph(self) -> None:
        observation, action = self.observation_input(), self.action_input()
        # The scope of the actor of PPO, TRPO and ACKTR, which can thus start from these weights.
        actor = Network("actor", lambda: self.action_distribution(self.body(observation), self.settings.log_std))
        distribution = actor()
        self.policy = Policy(observation, distribution.sample(), distribution.mode())

        weight = tf.placeholder(tf.float32, [None], "weight")
        terms = {"log_probability": distribution.logp(action)[:, 0], "entropy": distribution.entropy()}
        means = {name: tf.reduce_sum(weight * term) for name, term in terms.items()}
        loss = -means["log_probability"] - self.settings.entropy_weight * means["entropy"]
        train_op = self._optimization_op(loss)[-1]
        self._update = self.function([observation, action, weight], means, [train_op], {self.training: True})

    def learn(self, batch: Batch) -> dict[str, np.ndarray]:
        rows, counts = minibatches(self.rng, batch.size, self.settings.batch_size, epochs=1)
        observation, action = Rows(batch.flat(batch.observation), rows), batch.flat(batch.action)[rows]
        return self._update.repeat(observation, action, counts / counts.sum(1, keepdims=True))
