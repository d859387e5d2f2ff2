"""Looking into a policy: its critic's values on a frozen lake, and what sampling its actions costs."""

import numpy as np

import basic_model

CONFIG = {
    "env": {"name": "FrozenLake-v1", "kwargs": {"is_slippery": False, "desc": ["SFFFG"]}, "n_envs": 4},
    "agent": {"algorithm": "ppo", "gamma": 0.8, "n_steps": 32, "learning_rate": 2e-3, "entropy_weight": 0.01},
    "train": {"steps": 4096},
}


def main() -> dict[str, object]:
    run_dir = basic_model.train(CONFIG).run_dir
    first = run_dir / "ckpt-1"  # from before training
    with basic_model.load_policy(run_dir) as policy:
        found = policy.estimates(np.arange(4))
    return {
        "values": found["value"].round(2).tolist(),  # the true ones are 0.8³, 0.8², 0.8 and 1
        "chances of going right": found["probabilities"][:, 2].round(2).tolist(),
        "sampled steps before training": basic_model.evaluate(first, deterministic=False).mean_length,
        "sampled steps after": basic_model.evaluate(run_dir, deterministic=False).mean_length,
    }


if __name__ == "__main__":
    print(main())
