"""Learning from demonstrations: record an expert as a Minari dataset, and clone it. It needs the extra `datasets`."""

import basic_model

DATASET = "cartpole/expert-v0"


def main() -> dict[str, float]:
    expert = basic_model.train("ppo_cartpole", ["train.steps=4e4"]).run_dir
    recorded = basic_model.evaluate(expert, episodes=10, dataset=DATASET)
    clone = basic_model.train("bc_cartpole", {"train.dataset": DATASET}).run_dir
    return {"expert": recorded.mean_return, "clone": basic_model.evaluate(clone, episodes=20, seed=1).mean_return}


if __name__ == "__main__":
    print(main())
