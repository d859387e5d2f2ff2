"""Times this checkout beside another commit of the project, in turns, on the workloads of the benchmark."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scripts.benchmarks import bare_loop
from scripts.benchmarks.turns import ratio, speeds_in_turns
from scripts.benchmarks.workloads import WORKLOADS

HERE = Path(__file__).parents[2]
PARTS = [*WORKLOADS, "bare_loop", "function", "compiled_process"]


def export(commit: str, folder: Path) -> None:
    archive = subprocess.check_output(["git", "archive", commit], cwd=HERE)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)


def command_in(checkout: Path, part: str, run_dir: Path) -> list[str]:
    """The command that runs one part on the code of `checkout`, whichever one is installed."""
    python = ["env", f"PYTHONPATH={checkout}", sys.executable, "-P"]
    if part == "bare_loop":
        return [*python, "-m", "basic_model", "run", bare_loop.__file__, str(sys.maxsize)]
    if part == "function":
        return [*python, str(Path(__file__).with_name("calls.py")), part]
    if part == "compiled_process":
        config = HERE / "configs" / "ppo_cartpole_compiled.yaml"
        return [*python, "-m", "basic_model", "train", str(config), "--run-dir", str(run_dir)]
    workload = WORKLOADS[part]
    config = HERE / "configs" / f"{workload.config}.yaml"
    trainer = Path(__file__).with_name("ours.py")
    return [*python, str(trainer), str(config), json.dumps(workload.endless_changes()), str(run_dir)]


def runs_a_minute(part: str, checkouts: dict[str, Path], rounds: int) -> dict[str, list[float]]:
    """Each checkout's speeds from start to exit. The first run of each fills its caches, and doesn't count."""
    speeds: dict[str, list[float]] = {name: [] for name in checkouts}
    for name, checkout in [*checkouts.items()] * (rounds + 1):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            subprocess.run(command_in(checkout, part, Path(folder)), check=True, capture_output=True)
            speeds[name].append(60 / (time.perf_counter() - start))
    return {name: found[1:] for name, found in speeds.items()}


def compare(part: str, other: Path, rounds: int) -> None:
    checkouts = {"here": HERE, "other": other}
    if part == "compiled_process":
        speeds = runs_a_minute(part, checkouts, rounds)
    else:
        warm_up = 2 * WORKLOADS[part].warm_up if part in WORKLOADS else bare_loop.WARM_UP
        with tempfile.TemporaryDirectory() as folder:
            commands = {name: command_in(checkout, part, Path(folder, name)) for name, checkout in checkouts.items()}
            speeds = speeds_in_turns(commands, warm_up, rounds)
    ours, theirs = speeds["here"], speeds["other"]
    medians = f"{statistics.median(ours):,.1f} | {statistics.median(theirs):,.1f}"
    print(f"| `{part}` | {medians} | {ratio(ours, theirs)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(f"| Workload | Steps a second, or runs a minute | At {options.commit} | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as other:
        export(options.commit, Path(other))
        for part in options.only:
            compare(part, Path(other), options.rounds)


if __name__ == "__main__":
    main()
