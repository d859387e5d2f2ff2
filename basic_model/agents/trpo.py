"""Trust region policy optimisation (Schulman et al. 2015)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.rl import (
    Agent,
    Batch,
    Epochs,
    GetFlat,
    Network,
    OnPolicyAgent,
    OnPolicySettings,
    Policy,
    SetFromFlat,
    flatgrad,
    generalized_advantages,
    normalize,
    setting,
)


@dataclass(kw_only=True)
class TRPOSettings(OnPolicySettings):
    """The hyperparameters of `TRPO`: the keys under `agent:` with `algorithm: trpo`.

    Those of the optimizer, such as the learning rate, are for the critic alone.
    """

    learning_rate: float = 1e-3
    # It would average no weight that acts.
    ema_decay: None = None
    n_steps: int = 2048
    clip_norm: float | None = None
    max_kl: float = setting(
        0.01,
        "The trust region: the maximum mean KL divergence between the old and the new policy.",
        above=0,
        adjustable=True,
    )
    kl_decay: Literal["constant", "linear"] = setting(
        "constant",
        "The schedule of `max_kl`. `linear` anneals it to 0 over the run, so that the policy settles.",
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
    n_epochs: int = setting(
        10, "The number of the critic's epochs over each rollout.", at_least=1, at_most=10_000, adjustable=True
    )

    def anneals_to_zero(self) -> bool:
        return super().anneals_to_zero() or self.base_value("kl_decay") == "linear"


class TRPO(OnPolicyAgent[TRPOSettings]):
    """Trust region policy optimisation (Schulman et al. 2015).

    It is on-policy, and takes the same action spaces as `PPO`. It is constructed as an `Agent` is, with the keys of
    `TRPOSettings`.
    """

    Settings = TRPOSettings

    def _build_graph(self) -> None:
        batch = self.minibatch_input(["value_target"])
        observation, action = batch.observation, batch.action
        actor = Network("actor", lambda: self.action_distribution(self.body(observation)))
        old_actor = actor.copy("old_actor")
        critic = Network("critic", lambda: tf.squeeze(self.dense(Agent.critic_body(self, observation), 1), 1))
        new, old = actor(), old_actor()
        self.policy = Policy(observation, new.sample(), new.mode(), distribution=new)

        # The surrogate objective, and the KL divergence that constrains it.
        advantage = tf.placeholder(tf.float32, [None], "advantage")
        surrogate = tf.reduce_mean(tf.exp(new.logp(action) - old.logp(action))[:, 0] * advantage)
        kl = tf.reduce_mean(old.kl(new))
        self._keep_as_old = self.function([], [], [old_actor.follow(actor)])
        self._surrogate_and_kl = self.function([observation, action, advantage], [surrogate, kl])

        # The gradient and the Fisher-vector product, on the actor's weights as one vector.
        variables = actor.trainable_variables
        gradient = flatgrad(surrogate, variables)
        vector = tf.placeholder(tf.float32, gradient.shape, "vector")
        fisher_product = flatgrad(tf.reduce_sum(flatgrad(kl, variables) * vector), variables)
        self._gradient = self.function([observation, action, advantage], gradient)
        self._fisher_product = self.function([observation, vector], fisher_product + self.settings.cg_damping * vector)
        self._get_weights = GetFlat(variables, self.sess)
        self._set_weights = SetFromFlat(variables, sess=self.sess)

        # The critic, which the optimizer fits to the returns.
        value = critic()
        self.policy.estimates = {"value": value}
        self._review = self.reviewer(self.policy)
        loss = batch.mean(tf.square(value - batch.targets["value_target"]))
        train_op = self._optimization_op(loss, critic.trainable_variables)[-1]
        self._fit_critic = self.function([batch], {"value_loss": loss}, [train_op], {self.training: True})

    def declare_targets(self, rollout: Batch, settings: TRPOSettings) -> dict[str, tf.Tensor]:
        _, value, next_value = self._review(rollout)
        advantage = generalized_advantages(rollout, value, next_value, settings.gamma, settings.gae_lambda)
        return {"advantage": normalize(advantage), "value_target": advantage + value}

    def declare_updates(self) -> Epochs:
        return Epochs(self._fit_critic, self.settings.n_epochs, self.settings.batch_size)

    def learn(self, batch: Batch) -> dict[str, Any]:
        """Take one natural gradient step with a line search, and then fit the critic for `n_epochs`.

        Args:
            batch: A rollout of the current policy, `[time, env, ...]`.

        Returns:
            The surrogate objective's `improvement`, the step's `kl` divergence and the line search's `step_fraction`,
                which are all 0 if no step was accepted; and the critic's `value_loss`, `[updates]`.
        """
        advantage = self.targets_of(batch)["advantage"]
        metrics = self._improve_policy(*map(batch.flat, [batch.observation, batch.action, advantage]))
        return {**metrics, **super().learn(batch)}

    def _improve_policy(self, observation: np.ndarray, action: np.ndarray, advantage: np.ndarray) -> dict[str, float]:
        settings = self.settings
        max_kl = settings.max_kl
        if settings.base_value("kl_decay") == "linear":
            max_kl *= 1 - self.progress
        no_step = {"improvement": 0.0, "kl": 0.0, "step_fraction": 0.0}

        self._keep_as_old()
        gradient = self._gradient(observation, action, advantage)
        direction = conjugate_gradients(lambda v: self._fisher_product(observation, v), gradient, settings.cg_steps)
        curvature = float(direction @ self._fisher_product(observation, direction))
        # There is no direction if all advantages are equal, or one isn't finite.
        if not 0 < curvature < np.inf:
            return no_step

        start = self._get_weights()
        full_step = np.sqrt(2 * max_kl / curvature) * direction
        before, _ = self._surrogate_and_kl(observation, action, advantage)
        for fraction in settings.search_shrink ** np.arange(settings.search_steps):
            self._set_weights(start + fraction * full_step)
            after, kl = self._surrogate_and_kl(observation, action, advantage)
            if after > before and kl < max_kl:
                return {"improvement": after - before, "kl": kl, "step_fraction": fraction}
        self._set_weights(start)
        return no_step


def conjugate_gradients(product: Callable[[np.ndarray], np.ndarray], b: np.ndarray, steps: int) -> np.ndarray:
    """An x for which `product(x)` is nearly `b`, where `product` is linear, symmetric and positive."""
    x = np.zeros(len(b))
    direction = residual = b.astype(float)
    for _ in range(steps):
        size = residual @ residual
        image = product(direction)
        if not (size > 1e-10 and direction @ image > 0):
            break
        length = size / (direction @ image)
        x = x + length * direction
        residual = residual - length * image
        direction = residual + (residual @ residual) / size * direction
    return x
