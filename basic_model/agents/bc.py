"""Behaviour cloning (Pomerleau 1989): the policy under which a dataset's actions are most likely."""

from dataclasses import dataclass

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.rl import Agent, AgentSettings, Batch, Network, Policy, Rows, minibatches, on_policy, setting


@dataclass(kw_only=True)
class BCSettings(AgentSettings):
    """The hyperparameters of `BC`: the keys under `agent:` with `algorithm: bc`."""

    learning_rate: float = 1e-3
    n_steps: int = 1024
    batch_size: int = setting(64, "The minibatch size, in transitions of the dataset.", at_least=1, adjustable=True)
    entropy_weight: float = on_policy.entropy_weight_setting(0.0)
    log_std: float = on_policy.log_std_setting(0.0)


class BC(Agent[BCSettings]):
    """Behaviour cloning (Pomerleau 1989): imitation learning that maximises the likelihood of a dataset's actions.

    It learns offline from `train.dataset`, and takes the same action spaces as `PPO`. It is constructed as an `Agent`
    is, with the keys of `BCSettings`.
    """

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
        """Train for one epoch on minibatches of demonstrations.

        Args:
            batch: `n_steps` shuffled rows of the dataset, `[rows, 1, ...]`.

        Returns:
            The mean `log_probability` of the demonstrated actions and the policy's `entropy`, each `[updates]`.
        """
        rows, counts = minibatches(self.rng, batch.size, self.settings.batch_size, epochs=1)
        observation, action = Rows(batch.flat(batch.observation), rows), batch.flat(batch.action)[rows]
        return self._update.repeat(observation, action, counts / counts.sum(1, keepdims=True))
