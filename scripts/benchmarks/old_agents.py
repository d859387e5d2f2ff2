"""Trains Stable-Baselines 2.10.2, unmodified, and checks what it learns. Start it with `scripts/old_agents`."""

import importlib
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

gym: Any = importlib.import_module("gym")
library: Any = importlib.import_module("stable_baselines")
vec_env: Any = importlib.import_module("stable_baselines.common.vec_env")

EPISODES = 10
PPO = {
    "n_steps": 32,
    "nminibatches": 1,
    "noptepochs": 20,
    "lam": 0.8,
    "gamma": 0.98,
    "ent_coef": 0,
    "learning_rate": 1e-3,
}
# name: (algorithm, policy, environment, copies, steps, settings, the return that it must reach)
RUNS: dict[str, tuple[str, str, str, int, int, dict[str, Any], float | None]] = {
    "PPO2": ("PPO2", "MlpPolicy", "CartPole-v1", 8, 60_000, PPO, 475),
    "PPO2, LSTM, subprocesses": (
        "PPO2",
        "MlpLstmPolicy",
        "CartPole-v1",
        2,
        8000,
        {"n_steps": 16, "nminibatches": 1},
        None,
    ),
    "DQN": ("DQN", "LnMlpPolicy", "CartPole-v0", 1, 10_000, {"prioritized_replay": True}, None),
    "SAC": ("SAC", "MlpPolicy", "Pendulum-v0", 1, 8000, {"learning_rate": 1e-3}, None),
}


def mean_return(model: Any, env_id: str, copies: int) -> float:
    env, returns = gym.make(env_id), []
    env.seed(0)
    for _ in range(EPISODES):
        observation, state, done, total = env.reset(), None, False, 0.0
        while not done:
            action, state = model.predict(np.stack([observation] * copies), state, deterministic=True)
            observation, reward, done, _ = env.step(action[0])
            total += reward
        returns.append(total)
    return float(np.mean(returns))


def main() -> None:
    print("| Agent | Environment | Steps | Return before | Return after | Seconds |\n|---|---|--:|--:|--:|--:|")
    for name, (algorithm, policy, env_id, copies, steps, settings, reach) in RUNS.items():
        makers = [lambda env_id=env_id: gym.make(env_id)] * copies
        env = (vec_env.SubprocVecEnv if "subprocesses" in name else vec_env.DummyVecEnv)(makers)
        with tempfile.TemporaryDirectory() as folder:
            start, cls = time.perf_counter(), getattr(library, algorithm)
            model = cls(policy, env, seed=0, n_cpu_tf_sess=1, tensorboard_log=folder, **settings)
            before = mean_return(model, env_id, copies)
            model.learn(steps).save(str(Path(folder, "model")))
            seconds, after = (
                time.perf_counter() - start,
                mean_return(cls.load(str(Path(folder, "model"))), env_id, copies),
            )
        env.close()
        print(f"| {name} | {env_id} | {steps:,} | {before:.0f} | {after:.0f} | {seconds:.0f} |", flush=True)
        if reach is not None and after < reach:
            sys.exit(f"{name} should have reached {reach}.")


if __name__ == "__main__":
    main()
