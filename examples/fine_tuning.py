"""Fine-tuning: a policy that balances CartPole masters a cart twice as heavy sooner than a new one does."""

import gymnasium as gym

import basic_model


def heavy_cart() -> gym.Env:
    env = gym.make("CartPole-v1")
    env.set_wrapper_attr("masscart", 2.0)
    env.set_wrapper_attr("total_mass", 2.1)
    return env


def steps_to_balance(overrides: dict[str, object]) -> int:
    changed = {"env.name": heavy_cart, "train.log_every": 2048, **overrides}
    return basic_model.train("ppo_cartpole", changed, hook=lambda row: row.get("episode/return", 0) >= 400).step


def main() -> dict[str, int]:
    source = basic_model.train("ppo_cartpole", ["train.steps=5e4"]).run_dir
    return {
        "steps from scratch": steps_to_balance({}),
        "steps from the trained policy": steps_to_balance({"train.init_from": source}),
    }


if __name__ == "__main__":
    print(main())
