from pathlib import Path

from tests.helpers.runs import command

PROGRAMS = Path(__file__).with_name("programs")


def test_types_mix_as_in_numpy_1_in_every_thread_and_process():
    done = command("run", PROGRAMS / "old_arithmetic.py")
    assert done.returncode == 0, done.stderr
