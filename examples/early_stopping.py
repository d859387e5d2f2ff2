"""PPO with a small actor and a wide critic, whose `target_kl` holds back a learning rate that is far too high."""

import numpy as np

import basic_model

SETTINGS = ["agent.hidden=[16]", "agent.critic_hidden=[128,128]", "agent.learning_rate=0.03", "train.steps=2048"]


def mean_kl(*overrides: str) -> float:
    values: list[float] = []
    often = [*SETTINGS, "train.log_every=256", *overrides]
    basic_model.train("ppo_cartpole", often, hook=lambda row: values.append(row["train/approx_kl"]))
    return float(np.mean(values))


def main() -> dict[str, float]:
    return {"KL without": mean_kl(), "KL with": mean_kl("agent.target_kl=0.002")}


if __name__ == "__main__":
    print(main())
