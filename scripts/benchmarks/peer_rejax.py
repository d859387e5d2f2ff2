"""Trains Rejax on one of our resolved configs, its whole `train` under `jax.jit`. It runs in the peers' environment.

With a number as `mode`, each call takes that many steps, and a mark is printed after it, as `turns.py` reads them.
Else one call takes them all, and `score` then prints the mean return of its own evaluation. Its learning rate and
clip range stay constant, as it has no schedules.
"""

import json
import os
import sys
import time
from typing import Any

import jax
import rejax


def ppo(agent: dict[str, Any], n_envs: int, common: dict[str, Any]) -> Any:
    return rejax.PPO.create(
        **common,
        agent_kwargs={"hidden_layer_sizes": agent["hidden"], "activation": agent["activation"]},
        num_steps=agent["n_steps"],
        num_epochs=agent["n_epochs"],
        num_minibatches=agent["n_steps"] * n_envs // agent["batch_size"],
        gae_lambda=agent["gae_lambda"],
        clip_eps=agent["clip_range"],
        vf_coef=agent["value_weight"],
        ent_coef=agent["entropy_weight"],
        max_grad_norm=agent["clip_norm"],
    )


def sac(agent: dict[str, Any], n_envs: int, common: dict[str, Any]) -> Any:
    return rejax.SAC.create(
        **common,
        hidden_layer_sizes=agent["hidden"],
        num_epochs=int(n_envs * agent["updates_per_step"]),
        buffer_size=agent["buffer_size"],
        fill_buffer=agent["learning_starts"],
        batch_size=agent["batch_size"],
        polyak=1 - agent["tau"],
    )


def algorithm_for(config: dict[str, Any], steps: int, evaluates: bool) -> Any:
    env, agent = config["env"], config["agent"]
    common = {
        "env": env["name"].removeprefix("gymnax/"),
        "num_envs": env["n_envs"],
        "total_timesteps": steps,
        "eval_freq": steps,
        "skip_initial_evaluation": True,
        **{name: agent[name] for name in ("learning_rate", "gamma")},
    }
    algorithm = {"ppo": ppo, "sac": sac}[agent["algorithm"]](agent, env["n_envs"], common)
    return algorithm if evaluates else algorithm.replace(eval_callback=lambda *_: ())


def main(threads: str, config_json: str, mode: str = "") -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(threads)])  # XLA starts a thread for each core
    config = json.loads(config_json)
    piece = int(mode) if mode.isdigit() else 0
    algorithm = algorithm_for(config, piece or config["train"]["steps"], evaluates=mode == "score")
    key = jax.random.PRNGKey(config["train"]["seed"])
    if not piece:
        _, evaluation = jax.block_until_ready(jax.jit(algorithm.train)(key))
        print(float(evaluation[1][-1].mean()) if evaluation else "null")
        return
    train = jax.jit(lambda state: algorithm.train(train_state=state)[0], donate_argnums=0)
    state = jax.tree.map(jax.numpy.array, algorithm.init_state(key))  # copies, as no buffer may be donated twice
    while True:
        state = train(state)
        print("mark", int(state.global_step), time.monotonic(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
