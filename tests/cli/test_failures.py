"""Each failure is a clear message, the right exit status and an intact run."""

import signal
import subprocess
import sys
import time

import psutil
import pytest

from basic_model import evaluate
from tests.helpers.runs import command, config
from utility.yaml_op import save_args

ENVIRONMENTS = """
import ctypes, os, resource, time
from gymnasium.envs.classic_control import CartPoleEnv
class Failing(CartPoleEnv):
    steps = 0
    def __init__(self, how):
        super().__init__()
        self.how = how
    def step(self, action):
        self.steps += 1
        if self.steps == 100 and isinstance(self.how, int):
            resource.setrlimit(resource.RLIMIT_FSIZE, (self.how, -1))
        elif self.steps == 100:
            open(f"{os.getpid()}.pid", "w").close()
            if self.how == "in C":  # a mutex that is taken twice, which no signal gets it out of
                mutex = ctypes.create_string_buffer(64)
                [ctypes.CDLL(None).pthread_mutex_lock(mutex) for _ in range(2)]
            time.sleep(200)
        return super().step(action)
"""


def arguments(folder, how, **env):
    (folder / "failing.py").write_text(ENVIRONMENTS)
    env |= {"name": "failing.py:Failing", "n_envs": 1, "kwargs": {"how": how}}
    save_args(config(env_settings=env, agent="acktr", agent_settings={"n_steps": 16}), filename=folder / "c.yaml")
    return ["train", "c.yaml", "--run-dir", "run"]


def hung(folder, how, **env):
    line = [sys.executable, "-m", "basic_model", *arguments(folder, how, **env)]
    process = subprocess.Popen(line, cwd=folder, stderr=subprocess.PIPE, text=True)
    while not list(folder.glob("*.pid")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.1)
    return process


@pytest.mark.parametrize(("room", "file"), [(0, "log.txt"), pytest.param(20_000, "events", marks=pytest.mark.long)])
def test_a_full_disk(room, file, tmp_path):
    done = command(*arguments(tmp_path, room), cwd=tmp_path)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    assert file in done.stderr and "File too large" in done.stderr
    assert evaluate(tmp_path / "run", ["env.kwargs.how=-1"], episodes=1).step == 96


@pytest.mark.long
@pytest.mark.parametrize("how", ["in Python", "in C"])
def test_a_second_signal_ends_a_hung_run_and_says_where_it_was(how, tmp_path):
    with hung(tmp_path, how) as process:
        try:
            process.terminate(), time.sleep(1), process.terminate()
            assert process.wait(60) == 128 + signal.SIGTERM
        finally:
            process.kill()
        assert "failing.py, line" in process.stderr.read()


@pytest.mark.long
def test_a_hung_environments_process_ends_after_its_run(tmp_path):
    with hung(tmp_path, "in C", subprocesses=True) as process:
        child = psutil.Process(int(next(tmp_path.glob("*.pid")).stem))
        process.kill()
    left = [item for item in psutil.wait_procs([child], 8)[1] if item.status() != psutil.STATUS_ZOMBIE]
    for item in left:
        item.kill()
    assert not left
