"""The op count and memory over a long run with saves and evaluations, and the time of a save against its size."""

import argparse
import gc
import resource
import statistics
import tempfile
import timeit
from collections.abc import Mapping
from pathlib import Path

import basic_model
from basic_model.rl import Agent
from scripts.benchmarks.stateful_model import Filled
from scripts.benchmarks.workloads import WIDE

CHANGES: dict[str, dict[str, int]] = {
    "ppo_cartpole": {"train.steps": 1_000_000},
    "ppo_cartpole_compiled": {**WIDE, "train.steps": 10_000_000, "train.eval_every": 200_000},
}


def long_run(config: str, folder: Path) -> None:
    steps, first = CHANGES[config]["train.steps"], CHANGES[config].get("train.eval_every", 20_000)
    print("| Step | Ops | Peak MB |\n|--:|--:|--:|")
    agents: list[Agent] = []
    due = [first, *range(steps // 5, steps + 1, steps // 5)]  # the first is after the first evaluation

    def report(row: Mapping[str, float]) -> None:
        if due and row["step"] >= due[0]:
            due.pop(0)
            if not agents:
                gc.unfreeze()  # or it lists nothing from before the loop
                agents.extend(item for item in gc.get_objects() if issubclass(type(item), Agent))
            megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
            print(f"| {row['step']:,} | {len(agents[0].graph.get_operations()):,} | {megabytes:.0f} |", flush=True)

    basic_model.train(config, CHANGES[config], run_dir=folder, hook=report)


def save_times(folder: Path) -> None:
    print("\n| State | Seconds a save |\n|--:|--:|")
    for megabytes in 10, 100:
        with Filled(folder / str(megabytes), megabytes) as model:
            seconds = statistics.median(timeit.repeat(lambda: model.save(False), number=1, repeat=7))
        print(f"| {megabytes} MB | {seconds:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", nargs="?", choices=CHANGES, default="ppo_cartpole")
    with tempfile.TemporaryDirectory() as scratch:
        long_run(parser.parse_args().config, Path(scratch, "run"))
        save_times(Path(scratch))
