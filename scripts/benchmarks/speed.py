"""Times us beside the peers, each in a process of its own, and prints the tables of docs/benchmarks.md."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from basic_model.configuration.config import read_config
from basic_model.support.quiet_import import import_tensorflow
from basic_model.training.config import RunConfig
from scripts.benchmarks import bare_loop
from scripts.benchmarks.turns import ratio, speeds_in_turns

WORKLOADS = {  # with the steps that warm up
    "ppo_cartpole": 4096,
    "ppo_pendulum": 4096,
    "dqn_cartpole": 2048,
    "sac_pendulum": 400,
    "ppo_pong": 1024,
}
PARTS = [*WORKLOADS, "process", "calls", "bare_loop"]
ENDLESS = 100_000_000
WITHOUT_SBX = ("ppo_pong",)  # its PPO has no network for images
THREAD_COUNTS = sorted({1, os.cpu_count() or 1})


@dataclass
class Outcome:
    output: str
    seconds: float
    megabytes: float

    @property
    def result(self) -> Any:
        return json.loads(self.output.splitlines()[-1])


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


def resolved_json(name: str, changes: Mapping[str, Any]) -> str:
    config = read_config(name, changes)
    if "return_steps" in config.data["agent"]:  # the peers are timed on plain DQN
        config = config.overridden({"agent.return_steps": 1})
    return json.dumps(RunConfig.checked(config).sections)


def peer_command(python: str, library: str, threads: int, config: str) -> list[str]:
    return [python, str(Path(__file__).with_name("peer.py")), library, str(threads), config]


def compare_workload(python: str, name: str, rounds: int) -> int:
    """Prints a row, and returns the thread count at which Stable-Baselines3 is faster."""
    warm_up, shipped = WORKLOADS[name], RunConfig.checked(read_config(name))
    # No one gets to the end. DQN's exploration keeps its length, so that it stops when it usually does.
    changes: dict[str, Any] = {"train.steps": ENDLESS, "train.log_every": min(warm_up // 2, shipped.train.log_every)}
    if (fraction := shipped.written.data["agent"].get("exploration_fraction")) is not None:
        changes["agent.exploration_fraction"] = fraction * shipped.train.steps / ENDLESS
    config = resolved_json(name, changes)
    with tempfile.TemporaryDirectory() as folder:
        commands = {str(count): peer_command(python, "stable_baselines3", count, config) for count in THREAD_COUNTS}
        commands["ours"] = [sys.executable, "-m", "scripts.benchmarks.ours", config, folder]
        if name not in WITHOUT_SBX:
            commands["sbx"] = peer_command(python, "sbx", 0, config)
        found = speeds_in_turns(commands, warm_up, rounds)
    better = max(THREAD_COUNTS, key=lambda count: statistics.median(found[str(count)]))
    ours, sb3, sbx = found["ours"], found[str(better)], found.get("sbx", [])
    medians = " | ".join(f"{statistics.median(speeds):,.0f}" if speeds else "" for speeds in (ours, sb3, sbx))
    print(f"| `{name}` | {medians} | {ratio(ours, sb3)} | {ratio(ours, sbx) if sbx else ''} |", flush=True)
    return better


def compare_whole_process(python: str, threads: int, rounds: int) -> None:
    ours, sb3 = [], []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            ours.append(run(sys.executable, "-m", "basic_model", "train", "ppo_cartpole", "--run-dir", folder))
        sb3.append(run(*peer_command(python, "stable_baselines3", threads, resolved_json("ppo_cartpole", {}))))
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
    parser.add_argument("--only", nargs="+", choices=PARTS)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| Steps a second | basic-model | Stable-Baselines3 | SBX | Against SB3 | Against SBX |")
    print("|---|--:|--:|--:|--:|--:|")
    parts = options.only or PARTS
    threads = {
        name: compare_workload(options.peers_python, name, options.rounds) for name in WORKLOADS if name in parts
    }
    if "process" in parts:
        compare_whole_process(options.peers_python, threads.get("ppo_cartpole", 1), options.rounds)
    if "calls" in parts:
        compare_calls()
    if "bare_loop" in parts:
        bare_loop.compare(options.rounds)


if __name__ == "__main__":
    main()
