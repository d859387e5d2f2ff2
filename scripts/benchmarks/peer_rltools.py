"""Trains RLtools on one of our resolved configs, on Gymnasium's environment. It runs in the peers' environment.

It compiles C++ on first use. Prints a mark, as `turns.py` reads them, after each batch or 16 steps.
"""

import itertools
import json
import math
import os
import sys
import time
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import rltools


def environment(name: str) -> gym.Env:
    return gym.wrappers.RescaleAction(gym.make(name), np.float32(-1), np.float32(1))


def networks(agent: dict[str, Any]) -> dict[str, Any]:
    (width,) = set(agent["hidden"])
    shape = {
        "HIDDEN_DIM": width,
        "NUM_LAYERS": len(agent["hidden"]) + 1,
        "ACTIVATION_FUNCTION": {"relu": "RELU", "tanh": "FAST_TANH"}[agent["activation"]],
    }
    return {f"{part}_{name}": value for part in ("ACTOR", "CRITIC") for name, value in shape.items()}


def ppo_arguments(agent: dict[str, Any], steps: int) -> dict[str, Any]:
    return {
        "TOTAL_STEP_LIMIT": steps,
        "ON_POLICY_RUNNER_STEPS_PER_ENV": agent["n_steps"],
        "BATCH_SIZE": agent["batch_size"],
        "N_EPOCHS": agent["n_epochs"],
        "LAMBDA": agent["gae_lambda"],
        "EPSILON_CLIP": agent["clip_range"],
        "ACTION_ENTROPY_COEFFICIENT": agent["entropy_weight"],
        "INITIAL_ACTION_STD": math.exp(agent["log_std"]),
    }


def sac_arguments(agent: dict[str, Any], steps: int) -> dict[str, Any]:
    return {
        "STEP_LIMIT": steps,
        "ACTOR_BATCH_SIZE": agent["batch_size"],
        "CRITIC_BATCH_SIZE": agent["batch_size"],
        "REPLAY_BUFFER_CAP": agent["buffer_size"],
        "N_WARMUP_STEPS": max(agent["learning_starts"], agent["batch_size"]),  # it refuses fewer
        "ALPHA": agent["temperature"],
    }


def main(threads: str, config_json: str) -> None:
    os.environ["MKL_NUM_THREADS"] = threads
    config = json.loads(config_json)
    env, agent = config["env"], config["agent"]
    arguments = {"ppo": ppo_arguments, "sac": sac_arguments}[agent["algorithm"]](agent, config["train"]["steps"])
    module = getattr(rltools, agent["algorithm"].upper())(
        partial(environment, env["name"]),
        interface_name=f"threads_{threads}",
        enable_evaluation=False,
        N_ENVIRONMENTS=env["n_envs"],
        GAMMA=agent["gamma"],
        OPTIMIZER_ALPHA=agent["learning_rate"],
        **networks(agent),
        **arguments,
    )
    state, size = module.State(0), agent["n_steps"] * env["n_envs"]
    for step in itertools.count(size, size):
        state.step()
        if step % 16 == 0:
            print("mark", step, time.monotonic(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
