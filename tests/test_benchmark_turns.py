import sys
import time
from contextlib import closing

import psutil

from scripts.benchmarks.turns import Contender

LOOP = """
import os, pathlib, sys, time
pathlib.Path(sys.argv[1]).write_text(str(os.getpid()))
for step in range(6000):
    print("mark", step, time.monotonic(), flush=True)
    time.sleep(0.01)
"""
LAUNCHER = "import subprocess, sys; subprocess.run([sys.executable, '-c', *sys.argv[1:]])"


def comes_to(process, *statuses):
    for _ in range(500):
        try:
            status = process.status()
        except psutil.NoSuchProcess:
            status = psutil.STATUS_DEAD
        if status in statuses:
            return True
        time.sleep(0.01)
    return False


def test_a_contenders_child_runs_only_in_its_turns_and_ends_with_it(tmp_path):
    with closing(Contender([sys.executable, "-c", LAUNCHER, LOOP, str(tmp_path / "pid")])) as contender:
        contender.run_to(step=1)
        child = psutil.Process(int((tmp_path / "pid").read_text()))
        assert comes_to(child, psutil.STATUS_STOPPED)
    assert comes_to(child, psutil.STATUS_DEAD, psutil.STATUS_ZOMBIE)
