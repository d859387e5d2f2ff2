"""Trains configs on three seeds and prints the score table of docs/benchmarks.md. Finished runs are reused."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SEEDS = (0, 1, 2)
EPISODES = 100
# The return that RL Baselines3 Zoo publishes (for ACKTR, RL Baselines Zoo), and the lowest that passes here.
SCORES: dict[str, tuple[float | str, float]] = {
    "ppo_cartpole": (500, 495),
    "ppo_acrobot": (-73.5, -80),
    "ppo_pendulum": (-172, -200),
    "ppo_lunarlander": (242, 230),
    "dqn_cartpole": (500, 475),
    "dqn_acrobot": (-76.6, -85),
    "sac_pendulum": (-157, -165),
    "td3_pendulum": (-152, -165),
    "trpo_cartpole": (500, 495),
    "acktr_cartpole": (488, 488),
    "ppo_cartpole_vector": (500, 495),
    "ppo_taxi": ("", 7),
    "ppo_blackjack": ("", -0.08),
    "ppo_minigrid": ("", 0.9),
    "ppo_spread": ("", -20),
    "ppo_tictactoe": ("", 0.8),
    "ppo_connect_four": ("", 0.9),
    "ppo_tag": ("", 13.3),
    "ppo_cartpole_compiled": (500, 495),
    "ppo_acrobot on Gymnax": (-73.5, -80),
    "ppo_pendulum on Gymnax": (-172, -200),
}
# These are trained on Gymnax's environment, and scored on Gymnasium's of the same id.
TWINS = {
    "ppo_cartpole_compiled": "CartPole-v1",
    "ppo_acrobot on Gymnax": "Acrobot-v1",
    "ppo_pendulum on Gymnax": "Pendulum-v1",
}
# In these, the start or the opponents' luck decides much of an episode's return.
MORE_EPISODES = {
    "ppo_blackjack": 20_000,
    "ppo_taxi": 1000,
    "ppo_spread": 600,
    "ppo_tictactoe": 1000,
    "ppo_connect_four": 1000,
    "ppo_tag": 600,
}


def command(*arguments: object) -> str:
    done = subprocess.run([sys.executable, "-m", "basic_model", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def score(name: str, seed: int, folder: Path) -> float:
    run, twin = folder / f"{name.replace(' ', '_')}-seed{seed}", TWINS.get(name)
    trained_on, scored_on = ([f"env.name={prefix}{twin}"] if twin else [] for prefix in ("gymnax/", ""))
    if (run / "config.yaml").exists():
        command("resume", run)
    else:
        command("train", name.split()[0], *trained_on, f"train.seed={seed}", "train.threads=1", "--run-dir", run)
    episodes = MORE_EPISODES.get(name, EPISODES)
    return json.loads(command("eval", run, *scored_on, "--json", "--episodes", episodes))["mean_return"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", default=list(SCORES), metavar="CONFIG")
    parser.add_argument("--runs", type=Path, default=Path("runs/scores"), metavar="DIR")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if unknown := [name for name in options.configs if name not in SCORES]:
        parser.error(f"{unknown[0]} isn't scored. Choose from: {', '.join(SCORES)}.")
    print("| Config | Seed 0 | Seed 1 | Seed 2 | Mean | Published |\n|---|" + "--:|" * 5)
    short = []
    with ThreadPoolExecutor(options.jobs) as pool:
        jobs = {name: [pool.submit(score, name, seed, options.runs) for seed in SEEDS] for name in options.configs}
        for name, futures in jobs.items():
            scores = [future.result() for future in futures]
            mean = statistics.mean(scores)
            published, lowest = SCORES[name]
            config, on, where = name.partition(" ")
            digits = 3 if abs(lowest) < 1 else 1
            cells = [*(f"{value:.{digits}f}" for value in scores), f"**{mean:.{digits}f}**", published]
            print(f"| `{config}`{on}{where} | {' | '.join(map(str, cells))} |", flush=True)
            if mean < lowest:
                short.append(name)
    sys.exit(f"Short of their scores: {', '.join(short)}" if short else 0)


if __name__ == "__main__":
    main()
