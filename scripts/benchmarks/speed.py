"""Times us beside the peers, each in a process of its own, and prints the tables of docs/benchmarks.md."""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from basic_model import train
from basic_model.configuration.config import read_config
from basic_model.support.quiet_import import import_tensorflow
from basic_model.training.config import RunConfig
from scripts.benchmarks import bare_loop
from scripts.benchmarks.arithmetic import operations_a_step, peak_operations
from scripts.benchmarks.turns import ratio, speeds_in_turns
from scripts.benchmarks.workloads import REJAX, RLTOOLS, SB3, SBX, WORKLOADS, Workload

PARTS = [*WORKLOADS, "process", "compiled_process", "width", "breakout_scores", "calls", "bare_loop"]
THREAD_COUNTS = sorted({1, os.cpu_count() or 1})
SCRIPTS = {SB3: "peer_baselines.py stable_baselines3", SBX: "peer_baselines.py sbx", REJAX: "peer_rejax.py"}
SCRIPTS |= {RLTOOLS: "peer_rltools.py"}
# A process's peak memory starts at its parent's, so a small parent stands between.
_MEASURING = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass
class Outcome:
    output: str
    seconds: float
    megabytes: float

    @property
    def result(self) -> Any:
        return json.loads(self.output.splitlines()[-1])


def run(*command: str) -> Outcome:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", _MEASURING, *command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command[:3])} failed:\n{done.stderr}")
    output, _, peak = done.stdout.rstrip().rpartition("\n")
    return Outcome(output, time.perf_counter() - start, int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6)


def our_command(workload: Workload, folder: Path) -> list[str]:
    changes = json.dumps(workload.endless_changes())
    return [sys.executable, "-m", "scripts.benchmarks.ours", workload.config, changes, str(folder)]


def peer_command(python: str, peer: str, threads: int, config: RunConfig) -> list[str]:
    script, *arguments = SCRIPTS[peer].split()
    return [python, str(Path(__file__).with_name(script)), *arguments, str(threads), json.dumps(config.sections)]


def compare_workload(python: str, name: str, rounds: int, peak: float) -> None:
    """Prints a row for each peer, at its better thread count."""
    workload = WORKLOADS[name]
    config = workload.endless()
    with tempfile.TemporaryDirectory() as folder:
        commands = {"ours": our_command(workload, Path(folder))}
        for peer, threads in itertools.product(workload.peers, THREAD_COUNTS):
            piece = [str(workload.warm_up)] if peer == REJAX else []
            commands[f"{peer} {threads}"] = peer_command(python, peer, threads, config) + piece
        found = speeds_in_turns(commands, 2 * workload.warm_up, rounds)
    speed = statistics.median(ours := found["ours"])
    own = f"`{name}` | {speed:,.0f} | {speed * operations_a_step(config) / peak:.0%}"
    for peer in workload.peers:
        threads = max(THREAD_COUNTS, key=lambda count: statistics.median(found[f"{peer} {count}"]))
        theirs = found[f"{peer} {threads}"]
        print(f"| {own} | {peer}, {threads} | {statistics.median(theirs):,.0f} | {ratio(ours, theirs)} |")
        own = "| |"
    sys.stdout.flush()


def compare_whole_process(python: str, name: str, peer: str, rounds: int) -> None:
    """Times a shipped config from start to exit. Our run also logs, saves and evaluates, which the peer's doesn't."""
    config, found = RunConfig.checked(read_config(name)), defaultdict(list)
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            found[0].append(run(sys.executable, "-m", "basic_model", "train", name, "--run-dir", folder))
        for threads in THREAD_COUNTS:
            found[threads].append(run(*peer_command(python, peer, threads, config)))
    seconds = {key: [outcome.seconds for outcome in outcomes] for key, outcomes in found.items()}
    better = min(THREAD_COUNTS, key=lambda count: statistics.median(seconds[count]))
    print(f"\n| `{name}`, from start to exit | Seconds | Peak MB |\n|---|--:|--:|")
    for who, key in ("basic-model", 0), (peer, better):
        print(f"| {who} | {statistics.median(seconds[key]):.1f} | {max(item.megabytes for item in found[key]):.0f} |")
    print(f"\nRatio: {ratio(seconds[better], seconds[0])}", flush=True)


def compare_scores(python: str, name: str, seeds: int) -> None:
    """The mean return of sampled actions at the end, which is how Rejax evaluates."""
    print(f"\n| `{name}` | basic-model | {REJAX} |\n|---|--:|--:|")
    for seed in range(seeds):
        config = RunConfig.checked(read_config(name, {"train.seed": seed, "train.eval_every": 0}))
        with tempfile.TemporaryDirectory() as folder:
            ours = train(config.sections, run_dir=folder).mean_return
        print(f"| Seed {seed} | {ours:.1f} | {run(*peer_command(python, REJAX, 1, config), 'score').result:.1f} |")


def compare_widths(rounds: int) -> None:
    """The wide workload beside itself on ten times the environments."""
    counts, wide = (256, 2560), WORKLOADS["compiled_wide"]
    with tempfile.TemporaryDirectory() as folder:
        commands = {}
        for count in counts:
            workload = replace(wide, changes={**wide.changes, "env.n_envs": count}, warm_up=2560 * 128)
            commands[str(count)] = our_command(workload, Path(folder, str(count)))
        found = speeds_in_turns(commands, 2 * workload.warm_up, rounds)
    print("\n| Environments | µs a step |\n|--:|--:|")
    for count in counts:
        print(f"| {count:,} | {1e6 / statistics.median(found[str(count)]):.2f} |")
    print(f"\nRatio: {ratio(*found.values())}", flush=True)


def compare_calls() -> None:
    times = run(sys.executable, "-m", "scripts.benchmarks.calls").result
    print("\n| One update | µs | Against `Session.run` |\n|---|--:|--:|")
    for name, microseconds in times.items():
        print(f"| `{name}` | {microseconds:.1f} | {times['Session.run'] / microseconds:.1f}× |")


def main() -> None:
    import_tensorflow()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers_python")
    parser.add_argument("--only", nargs="+", choices=PARTS)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    parts, peak = options.only or PARTS, peak_operations()
    print(f"The machine's peak is {peak / 1e9:.0f} GFLOPS.\n")
    print("| Workload | Steps a second | Of the peak | Peer, threads | Its steps a second | Ratio |")
    print("|---|--:|--:|---|--:|--:|")
    for name in [name for name in WORKLOADS if name in parts]:
        compare_workload(options.peers_python, name, options.rounds, peak)
    if "process" in parts:
        compare_whole_process(options.peers_python, "ppo_cartpole", SB3, options.rounds)
    if "compiled_process" in parts:
        compare_whole_process(options.peers_python, "ppo_cartpole_compiled", REJAX, options.rounds)
    if "width" in parts:
        compare_widths(options.rounds)
    if "breakout_scores" in parts:
        compare_scores(options.peers_python, "ppo_breakout_minatar", options.rounds)
    if "calls" in parts:
        compare_calls()
    if "bare_loop" in parts:
        bare_loop.compare(options.rounds)


if __name__ == "__main__":
    main()
