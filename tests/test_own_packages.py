"""A project's own `utility` and `basic_model` win, and break nothing of ours."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from basic_model import train
from tests.helpers.files import write
from tests.helpers.outputs import column
from tests.helpers.runs import ROOT

COMMAND = Path(sys.executable).with_name("basic-model")
FORMS = {"package": "{}/__init__.py", "namespace": "{}/own.py", "file": "{}.py"}


def run(*command, cwd, path=()):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("place", ["beside", "pythonpath", "appended"])
def test_under_the_runner_and_in_its_children(form, place, tmp_path):
    suffix = ".own" * (form == "namespace")
    show = f"import sys; sys.path.append({str(tmp_path / 'appended')!r}); "
    show += f"from basic_model{suffix} import A; from utility{suffix} import B; print(A, B)"
    write(tmp_path / place, {FORMS[form].format("basic_model"): "A = 1", FORMS[form].format("utility"): "B = 2"})
    write(tmp_path, {"beside/old.py": f"{show}; import subprocess; subprocess.run([sys.executable, '-c', {show!r}])"})
    # ROOT on the path is how an ordinary installation is found: before what a script appends.
    found = run(COMMAND, "run", "old.py", cwd=tmp_path / "beside", path=[tmp_path / "pythonpath", ROOT])
    assert found == ["1", "2"] * 2


@pytest.mark.long
def test_contrib_and_our_utility_work_beside_the_programs_own_basic_model(tmp_path):
    script = """
import tensorflow as tf
import basic_model
from utility.tf_utils import function, layer_norm
x = tf.placeholder(tf.float32, [None, 2])
y = tf.contrib.layers.fully_connected(layer_norm(x), 1, weights_initializer=tf.constant_initializer([0, 3]))
step = tf.contrib.opt.MovingAverageOptimizer(tf.contrib.opt.NadamOptimizer()).minimize(tf.reduce_sum(y))
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    print(basic_model.WHOSE, round(function([x], y, [step])([[1, 5]]).item(), 2))
"""
    write(tmp_path, {"basic_model/__init__.py": "WHOSE = 'theirs'", "old.py": script})
    assert run(COMMAND, "run", "old.py", cwd=tmp_path) == ["theirs", "3.0"]


@pytest.mark.long
def test_under_the_runner_contrib_follows_our_models_precision(tmp_path):
    script = """
from tensorflow.contrib.layers import fully_connected
from basic_model import Model
from basic_model.compat import tf
import tensorflow
class Half(Model):
    def _build_graph(self):
        fully_connected(tf.ones([1, 2]), 1)
ops = Half("half", {"precision": "bfloat16"}, verbose=False).graph.get_operations()
print(tf is tensorflow, *[op.outputs[0].dtype.name for op in ops if op.type == "MatMul"])
"""
    write(tmp_path, {"old.py": script})
    assert run(COMMAND, "run", "old.py", cwd=tmp_path) == ["True", "bfloat16"]


@pytest.mark.long
def test_all_of_basic_model_imports_in_a_project_with_its_own_utility(tmp_path):
    write(tmp_path, {"utility/__init__.py": "raise ImportError('ours must not ask for it')"})
    program = "from basic_model import *; from basic_model.rl import *; "
    program += "import basic_model.agents.dqn; print(Agent.__name__)"
    assert run(sys.executable, "-c", program, cwd=tmp_path) == ["Agent"]


def test_a_folder_without_code_hides_nothing(tmp_path):
    write(tmp_path, {"utility/notes.txt": "", "old.py": "from utility.utils import str2bool; print(str2bool('y'))"})
    assert run(COMMAND, "run", "old.py", cwd=tmp_path, path=[ROOT]) == ["True"]


@pytest.mark.long
def test_an_environment_gets_its_projects_utility_and_ours_fills_the_gaps(tmp_path):
    env = """
import gymnasium
from utility.schedule import LinearSchedule
from utility.utils import LENGTH
def make():
    return gymnasium.make("Pendulum-v1", max_episode_steps=int(LinearSchedule(1, LENGTH).value(1)))
"""
    write(tmp_path, {"utility/utils.py": "LENGTH = 7", "short.py": env})
    settings = {"name": f"{tmp_path}/short.py:make", "subprocesses": True}  # this process has our `utility` already
    config = {"env": settings, "agent": {"algorithm": "acktr"}, "train": {"steps": 20, "eval_every": 0}}
    assert column(train(config, run_dir=tmp_path / "run").run_dir, "episode/length") == {20: 7}


def test_dir_lists_the_public_names_and_loads_no_tensorflow(tmp_path):
    program = "import sys, basic_model.rl as rl; print('Agent' in dir(rl), 'tensorflow' in sys.modules)"
    assert run(sys.executable, "-c", program, cwd=tmp_path) == ["True", "False"]


@pytest.mark.parametrize("second_is_first", [True, False])
def test_a_second_copy_of_ours_is_not_taken_for_a_projects_own(second_is_first, tmp_path):
    for name in "utility", "basic_model":
        shutil.copytree(ROOT / name, tmp_path / "copy" / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "_basic_model.py", tmp_path / "copy")
    path = [tmp_path / "copy", ROOT] if second_is_first else [ROOT, tmp_path / "copy"]
    program = "import utility.yaml_op as module; print(module.__file__)"
    assert run(sys.executable, "-c", program, cwd=tmp_path, path=path) == [str(path[0] / "utility" / "yaml_op.py")]
