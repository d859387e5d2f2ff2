"""Hyperparameter search: Optuna finds a learning rate that beats a poor one. It needs the extra `search`."""

import basic_model

POOR = {"extends": "ppo_cartpole", "agent": {"learning_rate": 1e-7}, "train": {"steps": 8192, "eval_episodes": 5}}


def main() -> dict[str, float | None]:
    poor = basic_model.train(POOR)
    groups = basic_model.sweep(POOR, ["agent.learning_rate=1e-7..1e-2:log"], trials=8, run_dir="runs/search")
    found = basic_model.train("runs/search/best.yaml", ["train.seed=1"])  # the search hasn't seen this seed
    return {"poor": poor.eval_return, "found": found.eval_return, **groups[0].settings}


if __name__ == "__main__":
    print(main())
