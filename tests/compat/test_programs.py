"""Programs that use the old libraries in their old ways. Most of those in `programs` pass on the real ones too."""

import shutil
import signal
from pathlib import Path

import pytest

from tests.helpers.marks import long_for

PROGRAMS = Path(__file__).with_name("programs")
pytestmark = pytest.mark.xdist_group("old libraries")


@pytest.mark.parametrize(
    "program",
    long_for(
        ["contrib_tools", "gym_families", "old_arrays", "old_model", "other_libraries", "own_mujoco", "separate_keras"],
        *["old_model", "own_mujoco", "separate_keras"],
    ),
)
def test_a_program_passes_its_own_checks(program, run_old, tmp_path):
    run_old(PROGRAMS / f"{program}.py", tmp_path)


def test_gym_is_the_old_one_and_a_substitution_is_announced(run_old):
    done = run_old(PROGRAMS / "old_gym.py")
    assert "no working Pendulum-v0, so this is Pendulum-v1" in done.stderr
    assert "CartPole" not in done.stderr


def test_tensorflows_threads_have_numpy_1s_arithmetic(run_old):
    run_old(f"""
import runpy, tensorflow as tf
is_old = runpy.run_path({str(PROGRAMS / "old_arithmetic.py")!r})["is_old"]
generated = tf.data.Dataset.from_generator(lambda: map(is_old, range(4)), tf.bool).prefetch(2)
answers = [tf.py_func(is_old, [], tf.bool), generated.make_one_shot_iterator().get_next()]
assert tf.Session().run(answers) == [True, True]
""")


def test_weights_of_1_15s_own_keras_load_in_each_format(run_old):
    run_old(PROGRAMS / "old_keras.py", "load", PROGRAMS / "keras_1_15")


def test_what_release_0_2_stored_of_the_separate_keras_loads(run_old, tmp_path):
    shutil.unpack_archive(PROGRAMS / "keras_0_2.zip", tmp_path)
    run_old(PROGRAMS / "stored_keras.py", "load")


def test_a_subclass_of_kerass_tensorboard_writes_its_own_scalars(run_old):
    run_old("""
import glob, tensorflow as tf
from tensorflow.python.keras.callbacks import TensorBoard
board = TensorBoard("logs", write_graph=False)
board.set_model(tf.keras.Sequential([tf.keras.layers.Dense(1, input_dim=1)]))
board._log_metrics({"sparsity": 0.5, "size": 32}, "epoch_", 7)
events = tf.train.summary_iterator(*glob.glob("logs/events*"))
assert [(e.step, v.tag, v.simple_value) for e in events for v in e.summary.value] == [(7, "epoch_sparsity", 0.5)]
""")


def test_a_stored_layer_comes_back_in_its_own_class(run_old):
    run_old("""
from tensorflow.keras import layers
made = [layers.GRU(1), layers.GRUCell(1), layers.LSTM(1), layers.LSTMCell(1), layers.BatchNormalization()]
for layer in made:
    assert type(layers.deserialize(layers.serialize(layer))) is type(layer)
""")


def test_sessions_are_fast_and_a_missing_name_says_what_to_do(run_old):
    program = """
import tensorflow as tf
one, session = tf.constant(1), tf.InteractiveSession()
print(sum(one.eval() for _ in range(20)), any(call and call.runner for call in session.fast_calls.made.values()))
from tensorflow.contrib import gone
"""
    done = run_old(program, status=1)
    assert done.stdout.split() == ["20", "True"]
    assert "docs/porting.md" in done.stderr.splitlines()[-1]


def test_a_program_that_has_drawn_still_ends_on_sigterm_and_an_op_may_be_an_output(run_old):
    program = """
import os, signal, time, gym, tensorflow as tf, basic_model.training.run
from keras import backend as K
x, total = K.placeholder(()), K.variable(1.0)
assert K.function([x], [tf.assign_add(total, x).op, 2 * x])([3.0]) == [None, 6] and K.get_value(total) == 4
env = gym.make("CartPole-v0")
env.reset(), env.render(), os.kill(os.getpid(), signal.SIGTERM), time.sleep(5)
"""
    run_old(program, status=-signal.SIGTERM)


def test_a_graph_with_the_shapes_that_1_15_recorded_for_batch_norm_is_imported(run_old):
    run_old("""
import tensorflow as tf
x = tf.ones([1, 2, 2, 3])
y = tf.nn.fused_batch_norm(x, [2.0] * 3, [0.0] * 3, [0.0] * 3, [1.0] * 3, is_training=False)[0]
gradient = tf.gradients(y, x)[0]
saved = tf.train.export_meta_graph()
(node,) = [node for node in saved.graph_def.node if node.op == "FusedBatchNormGradV3"]
for shape in node.attr["_output_shapes"].list.shape[3:]:
    shape.dim[0].size = 3
with tf.Session(graph=tf.Graph()) as session:
    tf.train.import_meta_graph(saved)
    assert abs(session.run(gradient.name) - 2).max() < 0.01
""")


@pytest.mark.long
def test_ataris_old_ids_and_names(run_old):
    program = """
import gym
from gym.wrappers import AtariPreprocessing
env = gym.make("SpaceInvadersDeterministic-v4")
env.reset()
start = env.unwrapped.ale.getEpisodeFrameNumber()
assert (env.step(0)[3]["ale.lives"], env.ale.getEpisodeFrameNumber() - start, env._max_episode_steps) == (3, 3, 100000)
assert gym.make("Pong-ram-v0").reset().shape == (128,)
env = AtariPreprocessing(gym.make("PongNoFrameskip-v4"))
assert env.reset().shape == env.step(0)[0].shape == (84, 84)
import atari_py
ale = atari_py.ALEInterface()
for emulator in ale, env.unwrapped.ale:
    emulator.setInt(b"random_seed", 1)
    emulator.setFloat(b"repeat_action_probability", 0)
    emulator.setBool(b"color_averaging", 0)
    emulator.setString(b"record_screen_dir", b"")
    assert (emulator.getInt(b"random_seed"), emulator.getFloat("repeat_action_probability")) == (1, 0)
    assert emulator.getBool(b"color_averaging") is False
assert env.unwrapped.ale.getScreenRGB2().shape == (210, 160, 3)
ale.loadROM(atari_py.get_game_path("pong").encode())
assert (ale.act(ale.getMinimalActionSet()[2]), ale.getScreenDims()) == (0, (160, 210))
assert (ale.getScreenGrayscale().shape, ale.getScreenRGB2().shape) == ((210, 160, 1), (210, 160, 3))
"""
    run_old(program)


@pytest.mark.long
def test_simulators_take_the_actions_that_they_took(run_old):
    program = """
import gym, numpy as np
def after(name, action):
    env = gym.make(name)
    env.seed(0), env.reset()
    return env.step(action)[0]
for name, plain, other in [
    ("Hopper-v2", np.ones(3), np.ones((1, 3))),
    ("InvertedPendulum-v2", np.ones(1), 1.0),
    ("CarRacing-v0", np.array([0.0, 1.0, 0.0]), [0, 1, 0]),
    ("Pong-ram-v4", 2, np.array([2])),
]:
    np.testing.assert_array_equal(after(name, other), after(name, plain), name)
assert after("Ant-v2", np.ones(8)).shape == (111,)
"""
    assert "so this is Ant-v4. Its physics differ" in run_old(program).stderr
