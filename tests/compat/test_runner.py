import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from basic_model.compat.runner import old_environment
from tests.helpers.runs import ROOT, command

PROGRAMS = Path(__file__).with_name("programs")


def test_children_are_reached_and_arguments_and_status_pass_through():
    for way in ["children.py"], ["-m", "children"]:
        done = command("run", *way, "--check", "a b", "--", "7", cwd=PROGRAMS)
        assert done.stdout.splitlines() == [f"{how} 4 ['--check', 'a b', '--', '7']" for how in ("spawned", "executed")]
        assert done.returncode == 7


def test_sigterm_reaches_the_script(tmp_path):
    (tmp_path / "wait.py").write_text("import time\nprint(flush=True)\ntime.sleep(60)")
    with subprocess.Popen([sys.executable, "-m", "basic_model", "run", tmp_path / "wait.py"], stdout=-1) as runner:
        runner.stdout.readline()
        runner.terminate()
        assert runner.stdout.read() == b""  # it closes only when the script has ended
    assert runner.returncode == 128 + signal.SIGTERM


def test_sigint_reaches_the_script_beside_a_terminal_that_doesnt_control_it(tmp_path):
    (tmp_path / "wait.py").write_text("import time\nprint(flush=True)\ntime.sleep(20)")
    ends = os.openpty()
    line = [sys.executable, "-m", "basic_model", "run", tmp_path / "wait.py"]
    with subprocess.Popen(line, stdin=ends[1], stdout=subprocess.PIPE, preexec_fn=leave_the_terminal) as runner:
        runner.stdout.readline()
        time.sleep(0.2)  # for the runner to set its handlers
        runner.send_signal(signal.SIGINT)
    for end in ends:
        os.close(end)
    assert runner.returncode == 128 + signal.SIGINT


def leave_the_terminal():
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a job in the background inherits that it is ignored


def test_an_empty_entry_of_pythonpath_is_still_the_working_directory(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "main.py").write_text("import mine")
    (tmp_path / "mine.py").write_text("print('found')")
    assert command("run", "bin/main.py", cwd=tmp_path, PYTHONPATH=f"{os.pathsep}other").stdout == "found\n"


def test_the_users_own_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')")
    (tmp_path / "empty.py").touch()
    assert command("run", tmp_path / "empty.py", PYTHONPATH=str(tmp_path)).stdout == "mine\nmine\n"


def test_a_program_doesnt_run_on_todays_libraries_when_the_old_ones_cant_be_set_up(tmp_path):
    (tmp_path / "wrapt.py").write_text("raise OSError('a broken installation')")
    environment = old_environment()
    environment["PYTHONPATH"] += os.pathsep + str(tmp_path)
    done = subprocess.run([sys.executable, "-c", "print('ran')"], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "a broken installation" in done.stderr


@pytest.mark.long
def test_our_layers_and_agents_work_under_the_runner(tmp_path):
    tests = ["tests/goldens", "tests/layers/test_conformance.py::test_names_reuse_batch_and_gradients"]
    tests += ["tests/training/test_resume.py::test_a_signal_saves_the_run_wherever_it_is[mid-batch]"]
    done = command("run", "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}", *tests, cwd=ROOT)
    assert done.returncode == 0, done.stdout


def test_the_one_line_port_leaves_the_real_tensorflow_and_keras_3_alone():
    program = """
from basic_model.compat import tf
import keras, tensorflow
y = tf.layers.dense(tf.placeholder(tf.float32, [None, 2]), 3)
assert y.shape[1].value == 3 and tf.trainable_variables()[0].name == "dense/kernel:0"
assert keras.__version__.startswith("3.") and tensorflow.keras.layers.Dense is keras.layers.Dense
assert tensorflow.__version__.startswith("2.") and not hasattr(tensorflow.compat.v1, "contrib")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.long
def test_a_flag_leaves_sessions_plain_and_a_name_that_tensorflow_lacks_says_what_to_do(tmp_path):
    (tmp_path / "main.py").write_text("""
import tensorflow as tf
one, session = tf.constant(1), tf.InteractiveSession()
print(sum(one.eval() for _ in range(20)), any(session.fast_calls.made.values()))
tf.train.gone
""")
    done = command("run", "--plain-session", tmp_path / "main.py")
    assert done.stdout.split() == ["20", "False"]
    assert "docs/porting.md" in done.stderr.splitlines()[-1]
