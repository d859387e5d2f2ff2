"""Proximal policy optimisation (Schulman et al. 2017)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import tensorflow.compat.v1 as tf

from basic_model.rl import (
    ActorCritic,
    Batch,
    Epochs,
    IdleSetting,
    OnPolicyAgent,
    OnPolicySettings,
    Policy,
    RunFacts,
    SettingError,
    generalized_advantages,
    normalize,
    setting,
)


@dataclass(kw_only=True)
class PPOSettings(OnPolicySettings):
    """The hyperparameters of `PPO`: the keys under `agent:` with `algorithm: ppo`."""

    epsilon_hint = "PPO's epsilon is agent.clip_range."

    n_steps: int = 2048
    epsilon: float = 1e-5
    clip_norm: float | None = 0.5
    own_settings: tuple[Literal["critic_hidden", "target_kl"], ...] = ()
    batch_size: int = setting(64, "The minibatch size, in timesteps.", at_least=2, adjustable=True)
    n_epochs: int = setting(10, "The number of epochs over each rollout.", at_least=1, at_most=10_000, adjustable=True)
    clip_range: float = setting(
        0.2,
        "The clipping parameter of the surrogate objective: how far a probability ratio may move from 1.",
        above=0,
        adjustable=True,
    )
    clip_decay: Literal["constant", "linear"] = setting(
        "constant", "The schedule of `clip_range`: `linear` anneals it to 0 over the run."
    )
    target_kl: float | None = setting(
        None,
        "Early stopping by KL divergence: no more epochs on a rollout after one whose mean `approx_kl` is over "
        "1.5 × `target_kl`. Unset or 0: no limit.",
        at_least=0,
        adjustable=True,
    )
    value_weight: float = setting(
        0.5, "The value function coefficient: the weight of the value loss.", at_least=0, adjustable=True
    )
    entropy_weight: float = setting(
        0.0, "The entropy coefficient: the weight of the entropy bonus in the loss.", adjustable=True
    )
    log_std: float = setting(0.0, "The initial log standard deviation of Box actions, whose bounds count as -1 and 1.")
    share_body: bool = setting(
        False, "The actor and the critic share one features extractor and its hidden layers, as is usual with a CNN."
    )
    memory: int = setting(
        0,
        "For a recurrent policy: the hidden size of an LSTM after the hidden layers; 0: no LSTM.",
        at_least=0,
        at_most=65_536,
    )
    sequence_length: int = setting(
        16,
        "With `memory`: the steps of truncated backpropagation through time. It must divide `n_steps`.",
        at_least=1,
        at_most=256,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.memory and self.n_steps % self.sequence_length:
            message = f"agent.n_steps must be a multiple of agent.sequence_length, which is {self.sequence_length}."
            raise SettingError("n_steps", message)

    def idle_settings(self, run: RunFacts) -> Iterator[IdleSetting]:
        yield from super().idle_settings(run)
        if self.n_epochs == 1 and "target_kl" not in self.own_settings:
            yield IdleSetting("target_kl", "agent.n_epochs is 1", ("agent.n_epochs",))
        if self.batch_size > (size := self.n_steps * run.n_envs):
            yield IdleSetting("batch_size", f"a whole rollout, agent.n_steps × env.n_envs, is only {size:,}")
        if not self.memory:
            yield IdleSetting("sequence_length", "agent.memory is 0", ("agent.memory",), is_feature=True)
        if run.actions.dtype.kind == "i":
            yield IdleSetting("log_std", "the actions are discrete")

    def anneals_to_zero(self) -> bool:
        return super().anneals_to_zero() or self.clip_decay == "linear"


class PPO(OnPolicyAgent[PPOSettings]):
    """Proximal policy optimisation with the clipped surrogate objective (Schulman et al. 2017).

    It is on-policy, and takes Discrete, Box, MultiDiscrete and MultiBinary actions, and any Dict or Tuple of them. With
    `memory` its policy is recurrent. It is constructed as an `Agent` is, with the keys of `PPOSettings`.

    Its metrics are `policy_loss`, `value_loss`, `entropy`, `approx_kl` and `clip_fraction`.
    """

    Settings = PPOSettings

    def _build_graph(self) -> None:
        settings = self.settings
        network = ActorCritic(self, settings.share_body, settings.memory, settings.log_std)
        state = network.state_input()
        batch = self.minibatch_input(["old_logp", "advantage", "value_target"], state, settings.sequence_length)

        # The policy, and the critic's value.
        distribution, value, next_state = network(batch.observation, state)
        self.policy = Policy(
            batch.observation,
            distribution.sample(),
            distribution.mode(),
            state=state,
            next_state=next_state,
            estimates={"value": value},
            distribution=distribution,
        )
        # This gives the log probabilities and the values of a rollout, before any update.
        self._review = self.reviewer(self.policy)
        if settings.memory:
            # It acts step by step, but learns from whole sequences.
            distribution, value, _ = network(batch.observation, state, batch.masks)

        # The clipped surrogate objective (equation 7), with advantages that are normalised in each minibatch.
        advantage = normalize(batch.targets["advantage"], mask=batch.weight > 0)
        log_ratio = distribution.logp(batch.action)[:, 0] - batch.targets["old_logp"]
        ratio = tf.exp(log_ratio)
        clip = settings.clip_range
        if settings.clip_decay == "linear":
            clip *= 1 - self.progress_tensor
        clipped_ratio = tf.clip_by_value(ratio, 1 - clip, 1 + clip)
        policy_loss = -batch.mean(tf.minimum(ratio * advantage, clipped_ratio * advantage))

        # The whole loss (equation 9).
        value_loss = batch.mean(tf.square(value - batch.targets["value_target"]))
        entropy = batch.mean(distribution.entropy())
        loss = policy_loss + settings.value_weight * value_loss
        if settings.entropy_weight:
            loss -= settings.entropy_weight * entropy

        metrics = {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "approx_kl": batch.mean(ratio - 1 - log_ratio),
            "clip_fraction": batch.mean(tf.cast(tf.abs(ratio - 1) > clip, tf.float32)),
        }
        self._update = self.function([batch], metrics, [self._optimization_op(loss)[-1]], {self.training: True})

    def declare_targets(self, rollout: Batch, settings: PPOSettings) -> dict[str, tf.Tensor]:
        logp, value, next_value = self._review(rollout)
        advantage = generalized_advantages(rollout, value, next_value, settings.gamma, settings.gae_lambda)
        return {"old_logp": logp, "advantage": advantage, "value_target": advantage + value}

    def declare_updates(self) -> Epochs:
        settings = self.settings
        length = settings.sequence_length if settings.memory else 1
        target_kl = settings.base_value("target_kl")
        # The margin is that of Spinning Up and Stable-Baselines3.
        max_kl = 1.5 * target_kl if target_kl else None
        return Epochs(self._update, settings.n_epochs, settings.batch_size, length, max_kl)
