"""What the stored runs of release 0.1 come to when they go on."""

import csv
import shutil
from pathlib import Path

import numpy as np

import basic_model
from tests.released import programs

STORED = Path(__file__).parents[1] / "storage" / "format_1"
STORED_RUNS = sorted(path.parent.name for path in STORED.glob("*/config.yaml"))


def resumed(name, folder):
    return _numbers(basic_model.resume(shutil.copytree(STORED / name, folder / name)).run_dir)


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
