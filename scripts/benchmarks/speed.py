"""Times us beside the peers, each in a process of its own, and prints the tables of docs/benchmarks.md.

The contenders take turns for several rounds, so that a busy spell of the machine doesn't fall on one of them.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from basic_model.rl import overrides, user_code
from basic_model.rl.agents import AGENTS
from basic_model.rl.config import read_config
from utility.quiet_import import import_tensorflow

WARM_UP_STEPS = 4096
WORKLOADS = {"ppo_cartpole": (24_576, 102_400), "ppo_pendulum": (20_480, 102_400)}  # steps of a peer, and ours
THREAD_COUNTS = sorted({1, os.cpu_count() or 1})


@dataclass
class Outcome:
    output: str
    seconds: float
    megabytes: float

    @property
    def result(self) -> Any:
        return json.loads(self.output.splitlines()[-1])

    @property
    def warm_speed(self) -> float:
        (first_step, start), *_, (last_step, end) = (entry for entry in self.result if entry[0] >= WARM_UP_STEPS)
        return (last_step - first_step) / (end - start)


def run(*command: str) -> Outcome:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{' '.join(command[:3])} failed:\n{errors.read()}")
        return Outcome(output.read(), seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)


def resolved_json(name: str, steps: int | None = None) -> str:
    config = read_config(name, {"train.steps": steps} if steps else {})
    return json.dumps(overrides.resolved(config, user_code.load(AGENTS[config.algorithm], "algorithm").Settings))


def run_peer(python: str, library: str, threads: int, config: str) -> Outcome:
    return run(python, str(Path(__file__).with_name("peer.py")), library, str(threads), config)


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> str:
    ratios = [top / bottom for top, bottom in zip(numerators, denominators, strict=True)]
    return f"{statistics.median(ratios):.1f}× ({min(ratios):.1f} to {max(ratios):.1f})"


def compare_workload(python: str, name: str, rounds: int) -> int:
    """Prints a row, and returns the thread count at which Stable-Baselines3 is faster."""
    theirs, own = (resolved_json(name, steps) for steps in WORKLOADS[name])
    ours, sbx = [], []
    sb3: dict[int, list[float]] = {threads: [] for threads in THREAD_COUNTS}
    for _ in range(rounds):
        for threads, speeds in sb3.items():
            speeds.append(run_peer(python, "stable_baselines3", threads, theirs).warm_speed)
        ours.append(run(sys.executable, "-m", "scripts.benchmarks.ours", own).warm_speed)
        sbx.append(run_peer(python, "sbx", 0, theirs).warm_speed)
    better = max(sb3, key=lambda threads: statistics.median(sb3[threads]))
    medians = " | ".join(f"{statistics.median(speeds):,.0f}" for speeds in (ours, sb3[better], sbx))
    print(f"| `{name}` | {medians} | {ratio(ours, sb3[better])} | {ratio(ours, sbx)} |", flush=True)
    return better


def compare_whole_process(python: str, threads: int, rounds: int) -> None:
    ours, sb3 = [], []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            ours.append(run(sys.executable, "-m", "basic_model", "train", "ppo_cartpole", "--run-dir", folder))
        sb3.append(run_peer(python, "stable_baselines3", threads, resolved_json("ppo_cartpole")))
    print("\n| Whole process | Seconds | Peak MB |\n|---|--:|--:|")
    for name, outcomes in ("basic-model", ours), ("Stable-Baselines3", sb3):
        seconds = statistics.median(outcome.seconds for outcome in outcomes)
        print(f"| {name} | {seconds:.1f} | {max(outcome.megabytes for outcome in outcomes):.0f} |")
    print(f"\nRatio: {ratio([outcome.seconds for outcome in sb3], [outcome.seconds for outcome in ours])}", flush=True)


def compare_calls() -> None:
    times = run(sys.executable, "-m", "scripts.benchmarks.calls").result
    print("\n| One update | µs | Against `Session.run` |\n|---|--:|--:|")
    for name, microseconds in times.items():
        print(f"| `{name}` | {microseconds:.0f} | {times['Session.run'] / microseconds:.1f}× |")


def main() -> None:
    import_tensorflow()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers_python")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| Steps a second | basic-model | Stable-Baselines3 | SBX | Against SB3 | Against SBX |")
    print("|---|--:|--:|--:|--:|--:|")
    threads = {name: compare_workload(options.peers_python, name, options.rounds) for name in WORKLOADS}
    compare_whole_process(options.peers_python, threads["ppo_cartpole"], options.rounds)
    compare_calls()


if __name__ == "__main__":
    main()
