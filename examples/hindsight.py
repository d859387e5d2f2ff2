"""Sparse goals: with hindsight experience replay DQN learns to flip 12 bits into a pattern, and without it doesn't."""

from typing import Any

import gymnasium as gym
import numpy as np

import basic_model

BITS = 12


class BitFlipping(gym.Env):
    """The task of Andrychowicz et al. (2017). Each step flips one bit, and costs 1 unless that reaches the goal."""

    observation_space = gym.spaces.Dict(
        achieved_goal=gym.spaces.MultiBinary(BITS), desired_goal=gym.spaces.MultiBinary(BITS)
    )
    action_space = gym.spaces.Discrete(BITS)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, BITS), dtype=np.int8)
        return self.observe(), {}

    def observe(self) -> dict[str, np.ndarray]:
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal.copy()}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.bits[action] ^= 1
        reward = float(self.compute_reward(self.bits, self.goal, {}))
        return self.observe(), reward, reward == 0, False, {"success": reward == 0}

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> np.ndarray:
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def compute_terminated(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> np.ndarray:
        return np.asarray((achieved_goal == desired_goal).all(-1))


CONFIG = {
    "env": {"name": BitFlipping, "kwargs": {"max_episode_steps": BITS}, "n_envs": 8, "log_info": ["success"]},
    "agent": {
        "algorithm": "dqn",
        "hidden": [256],
        "gamma": 0.9,
        "learning_rate": 2e-3,
        "n_steps": BITS,
        "batch_size": 128,
        "target_every": 384,
        "final_exploration": 0.1,
    },
    "train": {"steps": 30_000, "eval_every": 0, "threads": 1},
}


def main() -> dict[str, float]:
    runs = {"plain": basic_model.train(CONFIG), "hindsight": basic_model.train(CONFIG, ["agent.hindsight=4"])}
    return {name: basic_model.evaluate(run.run_dir, episodes=100).info["success"] for name, run in runs.items()}


if __name__ == "__main__":
    print(main())
