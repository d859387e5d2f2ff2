"""Refusing at once a run whose sizes can't fit in memory. Each estimate is the least that it could take."""

import itertools
import math
import warnings
from collections.abc import Iterator, Sequence

import gymnasium as gym

from basic_model.agents.ppo import PPOSettings
from basic_model.agents.trpo import TRPOSettings
from basic_model.configuration.settings import SettingError
from basic_model.rl.off_policy import OffPolicySettings
from basic_model.spaces import Observations, Reading, actions_of, observations_of
from basic_model.support.machine import too_large
from basic_model.training.config import RunConfig

_BYTES_A_PROCESS = 20e6  # Python with NumPy and Gymnasium
_BYTES_A_WORKER = 150e6  # with TensorFlow
_BYTES_A_SHUFFLED_ROW = 32  # its number, action, advantage and the like; PPO leaves images where they are


def check_processes(config: RunConfig) -> None:
    count = config.env.n_envs if config.env.subprocesses else 0
    if problem := too_large(f"{count:,} processes for env.subprocesses", count * _BYTES_A_PROCESS):
        raise SettingError("env.n_envs", f"{problem} Lower env.n_envs.")


def check_local_workers(count: int) -> None:
    if problem := too_large(f"{count:,} workers", count * _BYTES_A_WORKER):
        raise SettingError("train.workers", f"{problem} Lower train.workers, or give the address of a cluster.")


def check_arrays(config: RunConfig, observation_space: gym.Space, action_space: gym.Space, is_new: bool) -> None:
    observations, actions = observations_of(observation_space, Reading()), actions_of(action_space)
    row = _bytes(observations) + actions.dtype.itemsize * math.prod(actions.shape) + 8
    for what, size, keys in _needs(config, row):
        if problem := too_large(what, size):
            raise SettingError(keys[0], f"{problem} Lower {' or '.join(keys)}.")
    if isinstance(config.agent, OffPolicySettings):
        frames = sum(
            _bytes(leaf) / min(leaf.shape) if leaf.is_image else 2 * _bytes(leaf)
            for leaf in observations.leaves.values()
        )
        if problem := too_large("The full replay buffer", min(config.agent.buffer_size, config.train.steps) * frames):
            if is_new:
                raise SettingError("agent.buffer_size", f"{problem} Lower agent.buffer_size.")
            # A started run can't lower it, and the buffer takes memory only as it fills.
            warnings.warn(f"{problem} Move the run to a larger machine before the buffer fills.", stacklevel=1)


def _needs(config: RunConfig, row: int) -> Iterator[tuple[str, float, list[str]]]:
    """What is held at once, its bytes, and the settings that it grows with. Each may build on those before."""
    agent, steps = config.agent, config.rollout_steps
    yield f"A rollout of {steps:,} steps", 2 * steps * row, ["agent.n_steps", "env.n_envs"]
    hidden, optimizer = getattr(agent, "hidden", ()), getattr(agent, "optimizer", None)
    widths = [width for width in hidden if isinstance(width, int)] if isinstance(hidden, tuple) else []
    bytes_a_weight = 16 if optimizer == "adam" else 8  # with its gradient, and Adam's two moments
    yield "The dense layers", _weights(widths) * bytes_a_weight, ["agent.hidden"]
    if isinstance(own := getattr(agent, "critic_hidden", None), tuple) and all(isinstance(n, int) for n in own):
        yield "The critic's dense layers", _weights(own) * bytes_a_weight, ["agent.critic_hidden"]
    if optimizer == "kfac":
        yield "K-FAC's factors", 8 * sum(width**2 for width in widths), ["agent.hidden"]
    if isinstance(agent, PPOSettings):
        yield "The LSTM", 4 * agent.memory**2 * bytes_a_weight, ["agent.memory"]
    if isinstance(agent, PPOSettings | TRPOSettings):
        numbers = min(row, _BYTES_A_SHUFFLED_ROW) if isinstance(agent, PPOSettings) else row
        yield "The minibatches of all epochs", agent.n_epochs * steps * numbers, ["agent.n_epochs"]
    if isinstance(agent, OffPolicySettings):
        sampled = max(steps * agent.updates_per_step, 1) * agent.batch_size
        keys = ["agent.batch_size", "agent.updates_per_step"]
        yield "The minibatches that are sampled at once", 2 * sampled * row, keys
        yield "A layer's outputs", 4 * agent.batch_size * max(widths, default=1), ["agent.batch_size", "agent.hidden"]


def _weights(widths: Sequence[int]) -> int:
    return sum(one * other for one, other in itertools.pairwise([1, *widths, 1]))


def _bytes(observations: Observations) -> int:
    return observations.dtype.itemsize * math.prod(observations.shape)
