"""Trust region policy optimisation (Schulman et al. 2015)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.graph.tensors import numel
from basic_model.optim.flat import GetFlat, SetFromFlat, flatgrad
from basic_model.rl import (
    Agent,
    AgentSettings,
    Batch,
    Network,
    Policy,
    Rows,
    generalized_advantages,
    minibatches,
    normalize,
    on_policy,
    setting,
)


@dataclass(kw_only=True)
class TRPOSettings(AgentSettings):
    """The hyperparameters of `TRPO`: the keys under `agent:` with `algorithm: trpo`.

    Those of the optimizer, such as the learning rate, are for the critic alone.
    """

    learning_rate: float = 1e-3
    ema_decay: None = None  # it would average no weight that acts
    n_steps: int = 2048
    clip_norm: float | None = None
    gae_lambda: float = on_policy.gae_lambda_setting(0.95)
    max_kl: float = setting(
        0.01,
        "The trust region: the maximum mean KL divergence between the old and the new policy.",
        above=0,
        adjustable=True,
    )
    kl_decay: Literal["constant", "linear"] = setting(
        "constant",
        "The schedule of `max_kl`. `linear` anneals it to 0 over the run, so that the policy settles.",
        formerly="constant",
    )
    cg_steps: int = setting(15, "The maximum number of conjugate gradient iterations.", at_least=1, adjustable=True)
    cg_damping: float = setting(
        0.1,
        "The damping of conjugate gradients, which is added to the Fisher matrix's diagonal.",
        at_least=0,
        adjustable=True,
    )
    search_steps: int = setting(
        10, "The maximum number of iterations of the backtracking line search.", at_least=1, adjustable=True
    )
    search_shrink: float = setting(
        0.8,
        "The factor by which each iteration of the line search shrinks the step.",
        above=0,
        below=1,
        adjustable=True,
    )
    batch_size: int = setting(128, "The critic's minibatch size, in timesteps.", at_least=1, adjustable=True)
    n_epochs: int = setting(10, "The number of the critic's epochs over each rollout.", at_least=1, adjustable=True)


class TRPO(Agent[TRPOSettings]):
    """Trust region policy optimisation (Schulman et al. 2015).

    It is on-policy, and takes the same action spaces as `PPO`. It is constructed as an `Agent` is, with the keys of
    `TRPOSettings`.
    """

    Settings = TRPOSettings

    def _build_graph(self) -> None:
        observation, action = self.observation_input(), self.action_input()
        advantage, target, weight = (
            tf.placeholder(tf.float32, [None], name) for name in ("advantage", "target", "weight")
        )
        actor = Network("actor", lambda: self.action_distribution(self.body(observation)))
        old_actor = actor.copy("old_actor")
        new, old = actor(), old_actor()
        self.policy = Policy(observation, new.sample(), new.mode())

        variables = actor.trainable_variables
        surrogate = tf.reduce_mean(tf.exp(new.logp(action) - old.logp(action))[:, 0] * advantage)
        kl, vector = tf.reduce_mean(old.kl(new)), tf.placeholder(tf.float32, [sum(map(numel, variables))], "vector")
        fisher_product = flatgrad(tf.reduce_sum(flatgrad(kl, variables) * vector), variables)
        self._keep_as_old = self.function([], [], [old_actor.follow(actor)])
        self._gradient = self.function([observation, action, advantage], flatgrad(surrogate, variables))
        self._fisher_product = self.function([observation, vector], fisher_product + self.settings.cg_damping * vector)
        self._surrogate_and_kl = self.function([observation, action, advantage], [surrogate, kl])
        self._get_weights, self._set_weights = GetFlat(variables, self.sess), SetFromFlat(variables, sess=self.sess)

        critic = Network("critic", lambda: tf.squeeze(self.dense(Agent.critic_body(self, observation), 1), 1))
        value = critic()
        self.policy.estimates = {"value": value}
        loss = tf.reduce_sum(weight * tf.square(value - target))
        train_op = self._optimization_op(loss, critic.trainable_variables)[-1]
        self._value = self.function([observation], value)
        self._fit_critic = self.function([observation, target, weight], loss, [train_op], {self.training: True})

    def learn(self, batch: Batch) -> dict[str, Any]:
        """Take one natural gradient step with a line search, and then fit the critic for `n_epochs`.

        Args:
            batch: A rollout of the current policy, `[time, env, ...]`.

        Returns:
            The surrogate objective's `improvement`, the step's `kl` divergence and the line search's `step_fraction`,
                which are all 0 if no step was accepted; and the critic's `value_loss`, `[updates]`.
        """
        settings, observation = self.settings, batch.flat(batch.observation)
        value, next_value = on_policy.values_of(batch, self._value)
        advantage = generalized_advantages(batch, value, next_value, settings.gamma, settings.gae_lambda)
        metrics = self._improve_policy(observation, batch.flat(batch.action), normalize(advantage).ravel())
        rows, counts = minibatches(self.rng, batch.size, settings.batch_size, settings.n_epochs)
        target, weight = (advantage + value).ravel()[rows], counts / counts.sum(1, keepdims=True)
        return {**metrics, "value_loss": self._fit_critic.repeat(Rows(observation, rows), target, weight)}

    def _improve_policy(self, observation: np.ndarray, action: np.ndarray, advantage: np.ndarray) -> dict[str, float]:
        settings, start = self.settings, self._get_weights()
        max_kl = settings.max_kl
        if settings.kl_decay == "linear":
            max_kl *= 1 - self.progress
        self._keep_as_old()
        gradient = self._gradient(observation, action, advantage)
        direction = conjugate_gradients(lambda v: self._fisher_product(observation, v), gradient, settings.cg_steps)
        curvature = direction @ self._fisher_product(observation, direction)
        if 0 < curvature < np.inf:  # not so when all advantages are equal, or one isn't finite
            before = self._surrogate_and_kl(observation, action, advantage)[0]
            for fraction in settings.search_shrink ** np.arange(settings.search_steps):
                self._set_weights(start + fraction * np.sqrt(2 * max_kl / float(curvature)) * direction)
                after, kl = self._surrogate_and_kl(observation, action, advantage)
                if after > before and kl < max_kl:
                    return {"improvement": after - before, "kl": kl, "step_fraction": fraction}
            self._set_weights(start)
        return {"improvement": 0.0, "kl": 0.0, "step_fraction": 0.0}


def conjugate_gradients(product: Callable[[np.ndarray], np.ndarray], b: np.ndarray, steps: int) -> np.ndarray:
    """An x for which `product(x)` is nearly `b`, where `product` is linear, symmetric and positive."""
    x, residual = np.zeros(len(b)), b.astype(float)
    direction = residual
    for _ in range(steps):
        size, image = residual @ residual, product(direction)
        if not (size > 1e-10 and direction @ image > 0):
            break
        length = size / (direction @ image)
        x, residual = x + length * direction, residual - length * image
        direction = residual + (residual @ residual) / size * direction
    return x
