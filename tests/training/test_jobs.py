"""What a batch job needs: one command for every start, a time limit, and a scheduler's signals."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import types

import psutil
import pytest

from basic_model import Callback, InputError, Interrupted, evaluate, load_config, resume, sweep, train
from basic_model.cli import main
from basic_model.cluster.tuning import Outcome
from basic_model.configuration.config import read_config
from basic_model.storage.checkpoint_folder import CheckpointFolder
from basic_model.sweeps import folder as sweep_folder
from basic_model.sweeps import time_limit as sweep_limit
from basic_model.training import checkpoints, run_folder, stop_signals, time_limit, trust
from basic_model.training.config import RunConfig
from basic_model.training.stored_run import StoredRun
from tests.helpers.envs import Wandering
from tests.helpers.outputs import assert_same_run, file_contents, table
from tests.helpers.runs import EVERYTHING_ON, ROOT, config, stop_at
from utility.yaml_op import load_args, save_args

WHOLE = config(env_settings=EVERYTHING_ON, eval_every=128)


def test_resume_continues_a_run_and_then_leaves_it_alone(stopped, uninterrupted):
    (stopped / ".log.txt.0123abcd.tmp").touch()
    assert train(WHOLE, run_dir=stopped, resume=True).finished
    assert_same_run(stopped, uninterrupted)
    before = file_contents(stopped)
    assert ".log.txt.0123abcd.tmp" not in before
    assert train(WHOLE, {"train.time_limit": 1}, run_dir=stopped, resume=True).finished
    assert file_contents(stopped) == before


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"train.seed": 1}, "train.seed can't change in a started run, where it is 0"),
        ({"env.kwargs.after": 1}, "env.kwargs can't change"),
        ({"agent.algorithm": "ppo"}, "agent.algorithm can't change from Quick to ppo"),
    ],
)
def test_a_config_that_differs_is_refused_as_an_override_is(overrides, message, stopped):
    before = file_contents(stopped)
    with pytest.raises(InputError, match=message):
        train(WHOLE, overrides, run_dir=stopped, resume=True)
    assert file_contents(stopped) == before


def test_a_setting_that_is_taken_out_is_a_change_and_resume_needs_a_folder(stopped):
    with pytest.raises(InputError, match=r"env\.normalize can't change in a started run, where it is True"):
        train(config(env_settings={"wrappers": EVERYTHING_ON["wrappers"]}), run_dir=stopped, resume=True)
    with pytest.raises(InputError, match="--run-dir"):
        train(WHOLE, resume=True)


@pytest.mark.long
def test_a_longer_run_by_one_repeated_command_is_the_one_that_resume_gives(stopped, tmp_path):
    expected = resume(shutil.copytree(stopped, tmp_path / "copy"), ["train.steps=512"]).run_dir
    for hook in stop_at(256), stop_at(384), None:
        train(WHOLE, ["train.steps=512"], run_dir=stopped, resume=True, hook=hook)
    assert_same_run(stopped, expected)


@pytest.mark.long
def test_what_a_callback_has_made_of_a_setting_is_no_change(tmp_path):
    class Halving(Callback):
        def on_log(self, run, row):
            run.agent.settings.gamma /= 2
            run.log("gamma", run.agent.settings.gamma)

    for hook in stop_at(128), None:
        train(config(), ["agent.gamma=0.5"], run_dir=tmp_path, resume=True, hook=hook, callbacks=[Halving()])
    assert [row["gamma"] for row in table(tmp_path)] == ["", "0.25", "0.125", "0.0625", "0.03125"]


def test_on_log_gets_each_row_and_an_end_that_was_missed_is_made_up_for(tmp_path):
    rows, ends = [], []

    class Watching(Callback):
        def on_log(self, run, row):
            rows.append(row)

        def on_end(self, run):
            ends.append(run.step)
            if len(ends) == 1:
                raise KeyboardInterrupt
            run.log("at_the_end", 1)

    settings = config(steps=128, eval_every=128)
    with pytest.raises(KeyboardInterrupt):
        train(settings, run_dir=tmp_path, resume=True, callbacks=[Watching()])
    train(settings, run_dir=tmp_path, resume=True, callbacks=[Watching()])
    assert ends == [128, 128] and not (tmp_path / run_folder.UNENDED).exists()
    assert rows == [{name: float(cell) for name, cell in row.items() if cell} for row in table(tmp_path)]


@pytest.mark.long
def test_a_start_waits_for_a_process_that_is_on_its_way_out(stopped, monkeypatch):
    program = "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, stopped / ".lock"], **pipes) as holder:
        holder.stdout.readline()
        with monkeypatch.context() as patch, pytest.raises(InputError, match="Another process is writing"):
            patch.setattr(run_folder, "_SECONDS_FOR_A_LOCK", 0.1)
            train(WHOLE, run_dir=stopped, resume=True)
        threading.Timer(1, holder.kill).start()
        assert train(WHOLE, run_dir=stopped, resume=True).finished


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("600", 600), ("3h50m", 13800), ("'90'", 90), ("1.5 H", 5400), ("1d 2min 3s", 86523), ("1-03:50:07", 100207)],
)
def test_a_time_limit_as_people_write_it(text, seconds):
    assert RunConfig.checked(read_config(config(), [f"train.time_limit={text}"])).train.allowed_seconds == seconds


@pytest.mark.parametrize("text", ["0", "-5", "0s", "3:50", "3h50", "5ms", "soon", "true"])
def test_a_time_limit_that_is_none_or_unclear_is_refused(text):
    with pytest.raises(InputError, match=r"train\.time_limit"):
        load_config(config(), [f"train.time_limit={text}"])


@pytest.fixture
def clock(monkeypatch):
    """A clock that only the environment's steps and the saves move, by `step` and `save` seconds each."""
    clock = types.SimpleNamespace(passed=0, step=10, save=0)
    read = types.SimpleNamespace(time=lambda: time.time() + clock.passed, monotonic=lambda: clock.passed)
    for module in time_limit, checkpoints, sweep_limit:
        monkeypatch.setattr(module, "time", read)

    def taking_time(cls, name):
        method = getattr(cls, name)

        def slow(*args, **kwargs):
            clock.passed += getattr(clock, name)
            return method(*args, **kwargs)

        monkeypatch.setattr(cls, name, slow)

    taking_time(Wandering, "step")
    taking_time(CheckpointFolder, "save")
    return clock


def test_each_start_ends_in_time_with_slow_saves_and_evaluations(clock, uninterrupted, tmp_path):
    save_args(WHOLE, filename=tmp_path / "c.yaml")
    clock.save = 150
    statuses = []
    while 0 not in statuses:
        clock.passed = 0
        arguments = [str(tmp_path / "c.yaml"), "train.time_limit=1h10m", "--run-dir", str(tmp_path / "run")]
        statuses.append(main(["train", *arguments, "--resume"]))
        assert clock.passed < 4200
        assert statuses[-1] == 0 or clock.passed > 3000
    assert statuses[:-1] == [75] * max(len(statuses) - 1, 1)
    assert_same_run(tmp_path / "run", uninterrupted)


@pytest.mark.long
def test_a_save_that_has_grown_since_the_first_is_allowed_for(clock, tmp_path):
    class Growing(Callback):
        def on_batch(self, run, batch):
            clock.save = clock.passed / 5

    settings = config(steps=10**6, save_every=0, time_limit=10_000)
    assert train(settings, run_dir=tmp_path, callbacks=[Growing()]).out_of_time
    assert 7000 < clock.passed < 10_000


@pytest.mark.long
def test_a_limit_too_short_for_an_evaluation_is_exceeded_only_once_nothing_else_is_left(clock, tmp_path):
    settings = config(steps=64, log_every=32, eval_every=32, eval_episodes=20, time_limit=1000)
    assert train(settings, run_dir=tmp_path, resume=True).out_of_time and clock.passed < 1000
    clock.passed = 0
    with pytest.warns(UserWarning, match="too short to start the run and finish one evaluation"):
        result = train(settings, run_dir=tmp_path, resume=True)
    assert (result.step, result.out_of_time) == (32, True) and result.eval_return is not None
    assert float(table(tmp_path)[-1]["time/steps_per_second"]) > 0


@pytest.mark.long
@pytest.mark.parametrize("trials", [None, 2])
def test_a_sweep_has_one_limit_for_all_its_trials(trials, clock, tmp_path, monkeypatch):
    def run_here(task):
        try:
            return Outcome(task())
        except TimeoutError as error:
            return Outcome(error=f"{type(error).__name__}: {error}")

    monkeypatch.setattr(sweep_folder, "run_tasks", lambda tasks, *_: {name: run_here(tasks[name]) for name in tasks})
    settings, rates = config(steps=160), "agent.learning_rate=0.01,0.02"
    with pytest.raises(TimeoutError, match="of the trials to go"):
        sweep(settings, [rates, "train.time_limit=1h"], run_dir=tmp_path / "cut", trials=trials)
    assert clock.passed < 3600
    groups = [sweep(settings, [rates], run_dir=tmp_path / name, trials=trials) for name in ("cut", "whole")]
    assert [group.score for group in groups[0]] == [group.score for group in groups[1]]


@pytest.mark.long
def test_a_warning_signal_saves_the_run(stopped):
    def warn(row):
        os.kill(os.getpid(), signal.SIGUSR2)

    with pytest.raises(Interrupted) as stop:
        resume(stopped, hook=warn)
    assert (stop.value.signal_number, stop.value.result.step) == (signal.SIGUSR2, 256)
    assert signal.getsignal(signal.SIGUSR2) == signal.SIG_DFL


def test_the_sigterm_after_a_warning_does_not_cut_the_save_short(monkeypatch):
    monkeypatch.setattr(stop_signals, "time", types.SimpleNamespace(monotonic=iter(range(100)).__next__))
    with stop_signals.StopRequest() as stop:
        signal.raise_signal(signal.SIGUSR1)
        signal.raise_signal(signal.SIGTERM)
        with pytest.raises(stop_signals.ForcedStop):
            signal.raise_signal(signal.SIGTERM)
    assert stop.signal_number == signal.SIGUSR1


@pytest.mark.long
@pytest.mark.parametrize("setting", ["env.subprocesses=true", "train.workers=1"])
def test_a_warning_to_every_process_of_the_job_loses_nothing(setting, tmp_path):
    save_args(config(steps=10**7, save_every=0), filename=tmp_path / "c.yaml")
    run = tmp_path / "run"
    line = [sys.executable, "-m", "basic_model", "train", tmp_path / "c.yaml", setting, "--run-dir", run]
    with psutil.Popen(line, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process:
        while not ((run / "log.txt").exists() and len(table(run)) > 1):
            assert process.poll() is None
            time.sleep(0.1)
        for member in [process, *process.children(recursive=True)]:
            member.send_signal(signal.SIGUSR1)
        errors = process.stderr.read()
    assert (process.returncode, "Warning" in errors) == (128 + signal.SIGUSR1, False), errors
    assert evaluate(run, episodes=1).step >= int(table(run)[-1]["step"])


READER = """
from pathlib import Path
from tests.helpers.envs import Counting

class Reader(Counting):
    def __init__(self, file="reward.txt"):
        super().__init__([int(Path("length.txt").read_text())])
        self.file = file

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(Path(self.file).read_text()), *rest
"""


def test_relative_paths_mean_the_same_from_any_folder(tmp_path, monkeypatch):
    project, elsewhere = tmp_path / "project", tmp_path / "elsewhere"
    for folder, reward in (project, "2"), (elsewhere, "100"):
        folder.mkdir()
        (folder / "reward.txt").write_text(reward)
        (folder / "length.txt").write_text("4")
    (project / "reading_env.py").write_text(READER)
    monkeypatch.chdir(project)
    train(config(env_settings={"name": "reading_env.py:Reader"}, steps=128), run_dir="run", hook=stop_at(64))

    monkeypatch.chdir(elsewhere)
    assert evaluate("../project/run", episodes=1).returns == [8]
    result = resume("../project/run", hook=lambda row: save_args(dict(row), filename="row.yaml"))
    assert (str(result.run_dir), load_args(elsewhere / "row.yaml")["episode/return"]) == ("../project/run", 8)
    assert evaluate("../project/run", ["env.kwargs.file=reward.txt"], episodes=1).returns == [400]
    assert elsewhere.samefile(os.curdir)


def test_a_strangers_run_does_not_choose_the_working_directory(unevaluated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert StoredRun(unevaluated, (), is_trusted=False).working_directory()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(trust, "_remembered_here", set())
    assert StoredRun(unevaluated, (), is_trusted=False).working_directory() is None
