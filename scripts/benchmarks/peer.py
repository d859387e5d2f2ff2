"""Trains Stable-Baselines3 or SBX on one of our resolved configs. It runs in the peers' environment.

Prints, as JSON, the step and the time at the start of each batch.
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env


class Clock(BaseCallback):
    def __init__(self) -> None:
        super().__init__()
        self.times: list[tuple[int, float]] = []

    def _on_rollout_start(self) -> None:
        self.times.append((self.model.num_timesteps, time.perf_counter()))

    def _on_training_end(self) -> None:
        self._on_rollout_start()

    def _on_step(self) -> bool:
        return True


def scheduled(value: float, decay: str) -> float | Callable[[float], float]:
    return (lambda remaining: value * remaining) if decay == "linear" else value


def ppo_arguments(agent: dict[str, Any]) -> dict[str, Any]:
    return {
        **{name: agent[name] for name in ("n_steps", "batch_size", "n_epochs", "gamma", "gae_lambda")},
        "learning_rate": scheduled(agent["learning_rate"], agent["lr_decay"]),
        "clip_range": scheduled(agent["clip_range"], agent["clip_decay"]),
        "ent_coef": agent["entropy_weight"],
        "vf_coef": agent["value_weight"],
        "max_grad_norm": agent["clip_norm"],
        "policy_kwargs": {"net_arch": agent["hidden"]},
    }


def main(library: str, threads: str, config_json: str) -> None:
    config = json.loads(config_json)
    if library == "stable_baselines3":
        importlib.import_module("torch").set_num_threads(int(threads))
    env = make_vec_env(config["env"]["name"], config["env"]["n_envs"], seed=0)
    model = importlib.import_module(library).PPO("MlpPolicy", env, seed=0, **ppo_arguments(config["agent"]))
    clock = Clock()
    model.learn(config["train"]["steps"], callback=clock)
    print(json.dumps(clock.times))


if __name__ == "__main__":
    main(*sys.argv[1:])
