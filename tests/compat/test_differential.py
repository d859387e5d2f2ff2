"""The old namespaces against recordings from TensorFlow 1.15.5. `differential/harness.py` says how to make them."""

import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("differential")
PROGRAMS = sorted(path.stem for path in FOLDER.glob("recorded/*.json"))


def compare(*args):
    command = [sys.executable, "-m", "basic_model", "run", FOLDER / "harness.py", "compare", *args]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]


@pytest.mark.parametrize("family", sorted({program.split("_")[0] for program in PROGRAMS}))
def test_a_sample_of_cases_matches(family):
    compare("--quick", *[program for program in PROGRAMS if program.startswith(family + "_")])


@pytest.mark.long
@pytest.mark.parametrize("program", PROGRAMS)
def test_every_case_matches(program):
    compare(program)
