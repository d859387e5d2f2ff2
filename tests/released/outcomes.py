"""Computes, with whichever basic_model is importable, what the release is compared on. It uses released names only."""

import csv
import shutil
import sys
from pathlib import Path

import numpy as np

import basic_model
from tests.released import programs

STORED = Path(__file__).parents[1] / "storage" / "format_1"
STORED_RUNS = sorted(path.parent.name for path in STORED.glob("*/config.yaml"))
_SHORT = {"train.log_every": 128, "train.eval_every": 256, "train.eval_episodes": 2, "train.seed": 7}
_REPLAY = {"agent.hidden": [16, 16], "agent.batch_size": 16, "agent.learning_starts": 100, "train.steps": 384}
SEEDED_RUNS = {
    "ppo_cartpole": _SHORT | {"train.steps": 768, "agent.n_epochs": 2, "env.normalize": True},
    "dqn_cartpole": _SHORT | _REPLAY | {"agent.n_steps": 32, "agent.priority_exponent": 0.6},
    "sac_pendulum": _SHORT | _REPLAY | {"agent.n_steps": 8, "env.kwargs.max_episode_steps": 50},
}


def resumed(name, folder):
    return _numbers(basic_model.resume(shutil.copytree(STORED / name, folder / name)).run_dir)


def seeded(name, folder):
    return _numbers(basic_model.train(name, SEEDED_RUNS[name], run_dir=folder / name).run_dir)


def continued_model(folder):
    with programs.Line(shutil.copytree(STORED / "bare_model", folder / "bare_model")) as model:
        assert model.restore()
        model.go_on()
        return basic_model.inspect_checkpoint(model.save()).variables


def _numbers(run):
    """The last checkpoint's variables, and each column of the log that isn't a time."""
    with (run / "log.txt").open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    names = [name for name in rows[0] if not name.startswith("time/")]
    columns = {f"log/{name}": np.array([float(row[name] or "nan") for row in rows]) for name in names}
    return basic_model.inspect_checkpoint(run).variables | columns


def write_all(folder):
    for name in STORED_RUNS:
        np.savez_compressed(folder / f"resumed_{name}.npz", **resumed(name, folder))
    for name in SEEDED_RUNS:
        np.savez_compressed(folder / f"seeded_{name}.npz", **seeded(name, folder))
    np.savez_compressed(folder / "bare_model.npz", **continued_model(folder))


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
