import json
import os
import pickle
import signal

import numpy as np
import pytest

from basic_model import InputError, Interrupted, evaluate, resume, train
from tests.helpers.envs import Counting, Tripwire, Wandering
from tests.helpers.marks import long_for
from tests.helpers.outputs import assert_same_run, column, file_contents
from tests.helpers.runs import EVERYTHING_ON, command, config, stop_at
from utility.yaml_op import load_args, save_args

REPLAY = {"hidden": [8], "batch_size": 8, "buffer_size": 150, "priority_exponent": 0.6, "return_steps": 3}
REPLAY |= {"updates_per_step": 0.25, "learning_starts": 40, "lr_decay": "linear"}
# For each agent: an environment that it takes, and settings that make it learn within the run, on a schedule.
SMALL_RUNS = {
    "ppo": ("Pendulum-v1", {"n_steps": 16, "batch_size": 12, "lr_decay": "linear", "clip_decay": "linear"}),
    "dqn": ("CartPole-v1", {**REPLAY, "noisy": True, "double_q": True, "target_every": 50, "n_steps": 4}),
    "sac": ("Pendulum-v1", {**REPLAY, "n_steps": 2}),
    "td3": ("Pendulum-v1", {**REPLAY, "n_steps": 2}),
    "trpo": ("Pendulum-v1", {"n_steps": 16, "batch_size": 12, "lr_decay": "linear", "hidden": [8]}),
    "acktr": ("CartPole-v1", {"n_steps": 8, "lr_decay": "linear", "invert_every": 5, "hidden": [8]}),
}


@pytest.mark.parametrize("agent", long_for(SMALL_RUNS, "ppo", "sac", "td3", "trpo", "acktr"))
def test_a_run_killed_mid_episode_resumes_bit_for_bit_in_a_new_process(agent, tmp_path):
    name, agent_settings = SMALL_RUNS[agent]
    env = {**EVERYTHING_ON, "name": name, "kwargs": {"max_episode_steps": 25}}
    settings = config(
        agent=agent, env_settings=env, agent_settings=agent_settings, steps=640, save_every=192, eval_every=400
    )
    save_args(settings, filename=tmp_path / "config.yaml")
    killed = command("train", tmp_path / "config.yaml", "--run-dir", tmp_path / "killed", TRIPWIRE="SIGKILL:357")
    assert killed.returncode == -signal.SIGKILL
    assert max(column(tmp_path / "killed", "episode/count")) == 320
    resumed = command("resume", tmp_path / "killed")
    assert "from step 192" in resumed.stderr
    assert "Warning" not in resumed.stderr
    assert_same_run(tmp_path / "killed", train(settings, run_dir=tmp_path / "whole").run_dir)


SIGNALS = {"mid-batch": ("SIGINT", 75), "end of batch": ("SIGTERM", 96), "evaluating": ("SIGTERM", 140)}


@pytest.mark.parametrize("moment", long_for(SIGNALS, "end of batch"))
def test_a_signal_saves_the_run_wherever_it_is(moment, uninterrupted, tmp_path, monkeypatch):
    name, at = SIGNALS[moment]
    handler = signal.getsignal(getattr(signal, name))
    with monkeypatch.context() as patch:
        patch.setenv("TRIPWIRE", f"{name}:{at}")
        patch.setattr(Tripwire, "steps", 0)
        with pytest.raises(Interrupted) as stop:
            train(config(env_settings=EVERYTHING_ON, eval_every=128), run_dir=tmp_path)
    assert (stop.value.result.step, stop.value.result.finished) == (at // 32 * 32, False)
    assert signal.getsignal(getattr(signal, name)) is handler
    assert pickle.loads(pickle.dumps(stop.value)).result == stop.value.result
    assert resume(tmp_path).finished
    assert_same_run(tmp_path, uninterrupted)


@pytest.mark.long
def test_a_recurrent_agent_on_dicts_resumes_exactly_also_in_subprocesses(tmp_path):
    agent = {"memory": 4, "n_steps": 4, "sequence_length": 2, "hidden": [4], "n_epochs": 1}
    env = {"normalize": True, "wrappers": [{"name": "TimeAwareObservation", "kwargs": {"flatten": False}}]}
    settings = config(agent="ppo", env_settings={**env, "kwargs": {"max_episode_steps": 50}}, agent_settings=agent)
    train(settings, run_dir=tmp_path / "stopped", hook=stop_at(192))
    resume(tmp_path / "stopped", ["env.subprocesses=true"])
    assert_same_run(tmp_path / "stopped", train(settings, run_dir=tmp_path / "whole").run_dir)


@pytest.mark.long
def test_the_command_says_how_to_go_on(tmp_path):
    save_args(config(env_settings=EVERYTHING_ON), filename=tmp_path / "config.yaml")
    stopped = command("train", tmp_path / "config.yaml", "--run-dir", tmp_path / "run", TRIPWIRE="SIGTERM:75")
    assert stopped.returncode == 128 + signal.SIGTERM
    assert f"basic-model resume {tmp_path / 'run'}" in stopped.stdout
    assert "Traceback" not in stopped.stderr


@pytest.mark.long
def test_nothing_drifts_over_five_resumes_in_moving_folders(uninterrupted, tmp_path):
    folder = train(config(env_settings=EVERYTHING_ON, eval_every=128), run_dir=tmp_path / "0", hook=stop_at(0)).run_dir
    for move in range(1, 6):
        folder = folder.rename(tmp_path / str(move))
        result = resume(folder, hook=stop_at(0))
    assert result.finished
    assert_same_run(folder, uninterrupted)
    assert load_args(folder / "config.yaml") == load_args(uninterrupted / "config.yaml")
    assert evaluate(folder, best=True) == evaluate(uninterrupted, best=True)


def test_with_the_newest_checkpoint_damaged_the_logs_still_show_one_value_a_step(stopped, uninterrupted):
    os.truncate(max(stopped.glob("*.state.json")), 10)
    with pytest.warns(UserWarning, match="instead"):
        resume(stopped)
    assert_same_run(stopped, uninterrupted)


def test_a_run_is_never_started_from_scratch(stopped):
    for path in stopped.glob("*.data-*"):
        os.truncate(path, 10)
    before = file_contents(stopped)
    with pytest.raises(InputError, match="No checkpoint is whole"):
        resume(stopped)
    assert file_contents(stopped) == before
    for path in stopped.glob("ckpt-*"):
        path.unlink()
    with pytest.raises(InputError, match="has no checkpoint"):
        resume(stopped)


def test_a_worse_score_after_resuming_does_not_replace_the_best(tmp_path, monkeypatch):
    train(config("Counting", env_settings={"kwargs": {"lengths": [10]}}, eval_every=160), run_dir=tmp_path)
    step = Counting.step
    monkeypatch.setattr(Counting, "step", lambda *given: (lambda seen, _, *rest: (seen, -5, *rest))(*step(*given)))
    result = resume(tmp_path, ["train.steps=640", "train.keep=1"])
    assert (result.eval_return, result.best_eval_return) == (-50, 10)
    assert evaluate(tmp_path, best=True).step == 320


@pytest.mark.long
def test_a_second_process_on_the_run_is_refused(tmp_path):
    refusals = []

    def try_others(_):
        refusals.extend([command("resume", tmp_path), command("train", "ppo_cartpole", "--run-dir", tmp_path)])

    train(config(steps=1), run_dir=tmp_path, hook=try_others)
    assert [refusal.returncode for refusal in refusals] == [2, 2]
    assert "Another process is writing" in refusals[0].stderr


@pytest.mark.long
def test_other_library_versions_are_pointed_out(stopped):
    (stopped / "run.json").write_text(json.dumps({"versions": {"numpy": "1.0"}}))
    with pytest.warns(UserWarning, match="numpy 1.0 is now"):
        resume(stopped)


class Unrepeatable(Wandering):
    """Its noise comes from outside, as that of a real robot does, and it holds something that can't be copied."""

    def step(self, action):
        self.ticks = (tick for tick in range(9))
        observation, *others = super().step(action)
        return observation + np.random.default_rng().random(dtype=np.float32), *others


def test_environments_that_cannot_be_put_back_start_new_episodes_and_say_so(tmp_path):
    train(config(env_settings={"name": f"{__file__}:Unrepeatable"}), run_dir=tmp_path, hook=stop_at(64))
    with pytest.warns(UserWarning, match="can't be put back.*fresh seeds"):
        assert resume(tmp_path).finished
