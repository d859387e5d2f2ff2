"""Trains Stable-Baselines3 or SBX on one of our resolved configs. It runs in the peers' environment.

Prints a mark, as `turns.py` reads them, before each batch that starts at a multiple of 16 steps.
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack


class Clock(BaseCallback):
    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps % 16 == 0:  # a mark for each of SAC's steps would cost it time
            print("mark", self.model.num_timesteps, time.monotonic(), flush=True)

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


def replay_arguments(agent: dict[str, Any]) -> dict[str, Any]:
    return {
        **{name: agent[name] for name in ("buffer_size", "batch_size", "learning_starts", "gamma")},
        "learning_rate": scheduled(agent["learning_rate"], agent["lr_decay"]),
        "train_freq": agent["n_steps"],
        "gradient_steps": int(agent["n_steps"] * agent["updates_per_step"]),
        "policy_kwargs": {"net_arch": agent["hidden"]},
    }


def dqn_arguments(agent: dict[str, Any]) -> dict[str, Any]:
    return {
        **replay_arguments(agent),
        "target_update_interval": agent["target_every"],
        "exploration_fraction": agent["exploration_fraction"],
        "exploration_final_eps": agent["final_exploration"],
    }


def environments(settings: dict[str, Any]) -> VecEnv:
    if settings["atari"]:
        return VecFrameStack(make_atari_env(f"ale_py:{settings['name']}", settings["n_envs"], seed=0), 4)
    return make_vec_env(settings["name"], settings["n_envs"], seed=0)


def main(library: str, threads: str, config_json: str) -> None:
    config = json.loads(config_json)
    if library == "stable_baselines3":
        importlib.import_module("torch").set_num_threads(int(threads))
    else:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(threads)])  # XLA starts a thread for each core
    env, agent = environments(config["env"]), config["agent"]
    has_images = agent["network"] == "nature"
    arguments = {"ppo": ppo_arguments, "dqn": dqn_arguments, "sac": replay_arguments}[agent["algorithm"]](agent)
    algorithm = getattr(importlib.import_module(library), agent["algorithm"].upper())
    model = algorithm("CnnPolicy" if has_images else "MlpPolicy", env, seed=0, **arguments)
    model.learn(config["train"]["steps"], callback=Clock())


if __name__ == "__main__":
    main(*sys.argv[1:])
