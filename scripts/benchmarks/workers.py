"""How rollout workers scale on a slow environment, and what a round and a worker cost."""

import statistics
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

import basic_model
from basic_model.cluster.session import ray_session

HELPERS = Path(__file__).with_name("waiting.py")


def measure(workers: int, steps: int, env: dict[str, Any], agent: dict[str, Any]) -> tuple[float, float]:
    """The median steps a second, and a worker's resident megabytes."""
    speeds: list[float] = []
    sizes: list[int] = []

    def note(row: Mapping[str, float]) -> None:
        speeds.append(row["time/steps_per_second"])
        if row["step"] >= steps:
            actors = [child for child in psutil.Process().children(recursive=True) if "ray::Worker" in child.name()]
            sizes.extend(actor.memory_info().rss for actor in actors)

    train = {"steps": steps, "workers": workers, "log_every": steps // 6, "eval_every": 0, "threads": 1}
    config = {"env": {"name": "CartPole-v1", **env}, "agent": agent, "train": train}
    with tempfile.TemporaryDirectory() as folder:
        basic_model.train(config, run_dir=folder, hook=note)
    return statistics.median(speeds[1:]), max(sizes) / 1e6


def main() -> None:
    with ray_session(None):
        slow, ppo = {"wrappers": [f"{HELPERS}:Waiting"]}, {"algorithm": "ppo", "n_steps": 128}
        speeds = {workers: measure(workers, 6 * 128 * workers, slow, ppo)[0] for workers in (1, 4)}
        print("| Workers | Steps a second | Against one |\n|--:|--:|--:|")
        for workers, speed in speeds.items():
            print(f"| {workers} | {speed:.0f} | {speed / speeds[1]:.1f}× |")
        print("\n| Weights | ms a round | MB a worker |\n|--:|--:|--:|")
        for label, width in ("18 kB", 64), ("10 MB", 1580):
            speed, megabytes = measure(
                1, 300, {}, {"algorithm": f"{HELPERS}:Idle", "n_steps": 1, "hidden": [width] * 2}
            )
            print(f"| {label} | {1000 / speed:.1f} | {megabytes:.0f} |")


if __name__ == "__main__":
    main()
