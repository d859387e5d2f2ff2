import json
import shutil
import subprocess
import sys

import pytest

from basic_model import load_config, shipped_configs
from basic_model.cli import main
from tests.helpers.outputs import curves
from tests.helpers.runs import ROOT, command


def test_cartpole_trains_to_its_score_and_a_new_process_confirms_it(tmp_path):
    trained = command("train", "ppo_cartpole", cwd=tmp_path)
    assert trained.returncode == 0, trained.stderr
    assert "board runs/ppo_cartpole-1" in trained.stdout
    first, device, *bar = filter(None, trained.stderr.splitlines())
    assert first == "Training PPO on CartPole-v1 in runs/ppo_cartpole-1"
    assert device.startswith("Device: cpu, as ")
    assert all("steps/s" in line for line in bar)  # and nothing from TensorFlow
    assert "return" in bar[-1]

    run = tmp_path / "runs" / "ppo_cartpole-1"
    result = json.loads(command("eval", run, "--json", "--episodes", "100").stdout)
    assert result["mean_return"] >= 495
    assert (result["episodes"], result["step"]) == (100, 100_096)
    tags = {"episode/return", "train/policy_loss", "train/value_loss", "train/learning_rate", "time/steps_per_second"}
    assert tags <= curves(run).keys()


def test_help_listing_and_a_yaml_error_do_not_wait_for_tensorflow(tmp_path):
    (tmp_path / "bad.yaml").write_text("env:\n\tname: x\n")
    program = """
import contextlib, sys
from basic_model.cli import main
with contextlib.suppress(SystemExit):
    main(["--help"])
assert (main(["configs"]), main(["train", "bad.yaml"])) == (0, 2)
assert "tensorflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, capture_output=True)


@pytest.mark.long
def test_keras_loads_only_when_it_is_used():
    program = """
import sys
from basic_model.support.quiet_import import import_tensorflow
import_tensorflow()
assert "keras" not in sys.modules
from tensorflow.keras.optimizers import Adam
"""
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def test_a_table_bears_a_reader_that_stops_early():
    program = "from basic_model.cli.terminal import print_table; print_table([['row']] * 100_000)"
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == b"row\n"
    assert writer.returncode == 0


@pytest.mark.parametrize("name", shipped_configs())
def test_a_printed_config_is_a_config(name, tmp_path, capsys):
    assert main(["configs", name]) == 0
    (tmp_path / "mine.yaml").write_text(capsys.readouterr().out)
    assert load_config(tmp_path / "mine.yaml") == load_config(name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "ppo_cartpol"], "Did you mean 'ppo_cartpole'?"),
        (["train", "ppo_cartpole", "agent.gama=0.9"], "Did you mean 'gamma'?"),
        (["train", "ppo_cartpole", "--run-dir", "x", "agent.seed=1"], "Unknown setting 'agent.seed'"),
        (["train", "ppo_cartpole", "agent.gamma=2"], "at most 1"),
        (["train", "ppo_cartpole", "agent.algorithm=ppp"], "Did you mean 'ppo'?"),
        (["train", "ppo_cartpole", "agent.algorithm=json:loads"], "subclass of basic_model.rl.Agent"),
        (["train", "ppo_cartpole", "steps=5"], "Did you mean 'train.steps'?"),
        (["train", "ppo_cartpole", "train.steps", "5"], "has no value"),
        (["train", "ppo_cartpole", "--run-dir", "/dev/null/run"], "can't be written to"),
        (["eval", "nowhere"], "no such folder"),
        (["eval", "nowhere", "--episodes", "0"], "at least 1"),
        (["resume", "."], "has no config.yaml"),
        (["resume", "\x1b[2J"], r"\x1b[2J"),
        (["configs", "ppo"], "No shipped config"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    output = capsys.readouterr()
    assert output.out == ""
    assert message in output.err
    assert len(output.err.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_a_users_agent_trains_and_evaluates_through_the_commands(tmp_path, monkeypatch, capsys):
    shutil.copy(ROOT / "examples" / "reinforce.py", tmp_path / "my_agent.py")
    monkeypatch.chdir(tmp_path)
    overrides = ["agent.algorithm=my_agent.py:Reinforce", "train.steps=2000"]
    assert main(["train", str(ROOT / "examples" / "reinforce.yaml"), *overrides, "--run-dir", "a run [1]"]) == 0
    assert "eval 'a run [1]'" in capsys.readouterr().out
    monkeypatch.chdir(ROOT)
    assert main(["eval", str(tmp_path / "a run [1]"), "--episodes", "2"]) == 0
    output = capsys.readouterr()
    assert "over 2 episodes, with the checkpoint of step 2,048" in output.out
    assert f"Importing agent.algorithm from {tmp_path / 'my_agent.py'}" in output.err
