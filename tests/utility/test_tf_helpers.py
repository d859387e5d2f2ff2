import subprocess
import sys

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model import InputError
from tests.helpers.models import names
from utility import losses, tf_utils
from utility.schedule import LinearSchedule, PiecewiseSchedule


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


def test_initialize_keeps_restored_values_and_serves_a_second_session(session, tmp_path):
    kept = tf.Variable(1.0)
    kept.load(5.0)
    tf_utils.save_state(tmp_path / "new" / "state")
    late = tf.Variable(2.0)
    with tf.Session() as second:
        tf_utils.load_state(tmp_path / "new" / "state", var_list=[kept])
        tf_utils.initialize()
        assert second.run([kept, late]) == [5, 2]
    with tf.Session() as third:
        tf_utils.initialize(third)
        assert third.run([kept, late]) == [1, 2]


def test_saving_and_initialising_again_add_no_ops_and_delete_nothing(session, tmp_path):
    tf.Variable(1.0)
    counts = set()
    for number in range(10):
        tf_utils.initialize()
        tf_utils.save_state(tmp_path / str(number))
        tf_utils.load_state(tmp_path / "0")
        counts.add(len(session.graph.get_operations()))
    assert len(counts) == 1


def test_flat_vectors(session):
    variables = [tf.Variable([[1.0, 2.0]]), tf.Variable(3.0), tf.Variable([4.0])]
    loss = tf.reduce_sum(variables[0] * [3, 4]) + 0.5 * variables[2]
    tf_utils.SetFromFlat(variables)([5, 6, 7, 8])
    assert tf_utils.GetFlat(variables)().tolist() == [5, 6, 7, 8]
    assert tf_utils.flatgrad(loss, variables).eval().tolist() == [3, 4, 0, 0.5]
    np.testing.assert_allclose(tf_utils.flatgrad(loss, variables, 1).eval(), [0.6, 0.8, 0, 0.5])


def test_scopes_match_by_whole_segments(session):
    made = {name: tf.get_variable(name, ()) for name in ("pi/w", "pi_old/w", "api/w")}
    assert names(tf_utils.get_trainable_vars("pi")) == names(tf_utils.get_globals_vars("pi/")) == ["pi/w"]
    with tf.variable_scope("api", reuse=True), tf.variable_scope("pi", custom_getter=tf_utils.outer_scope_getter("pi")):
        assert tf.get_variable("w") is made["api/w"]


def test_small_functions(session):
    x = tf.placeholder_with_default(np.array([[[-3.0, 0.5]]], np.float32), [None, 1, 2])
    assert tf_utils.shape_list(x)[1:] == [1, 2]
    assert (tf_utils.numel(x[0]), tf_utils.intprod([2, 3])) == (2, 6)
    assert tf_utils.huber_loss(tf_utils.flattenallbut0(x), 2).eval().tolist() == [[4, 0.125]]
    assert losses.huber_loss(x, 0.5).eval().ravel().tolist() == [3, 0]
    np.testing.assert_allclose(tf_utils.leaky_relu(x).eval().ravel(), [-0.6, 0.5], rtol=1e-6)
    assert tf_utils.switch(0, x, -x).eval().ravel().tolist() == [3, -0.5]
    assert tf_utils.n_step_target([1, 1], [False, True], [8.0, 8.0], 0.5, [2, 2]).eval().tolist() == [3, 1]
    np.testing.assert_allclose(np.linalg.norm(tf_utils.normc_initializer(2)([5, 3]).eval(), axis=0), 2, rtol=1e-6)


def test_stats_summary(session):
    tf_utils.stats_summary("q", [1, 3], std=True, max=True, hist=True)
    summary = tf.Summary.FromString(tf.summary.merge_all().eval())
    assert {value.tag: value.simple_value for value in summary.value} == {
        "q_mean_": 2,
        "q_std_": 1,
        "q_max_": 3,
        "q_": 0,
    }


def test_conv2d_and_the_moving_average(session):
    y = tf_utils.conv2d(tf.ones([1, 3, 3, 2]), 4, "c", pad="valid")
    kernel, bias = tf.trainable_variables()
    average = tf.Variable(0.0, name="average")
    update = tf_utils.assign_moving_average(average, 4.0, 0.9)
    tf_utils.initialize()
    assert (kernel.op.name, bias.shape) == ("c/W", (1, 1, 1, 4))
    np.testing.assert_allclose(y.eval().ravel(), kernel.eval().sum((0, 1, 2)), atol=1e-5)
    session.run(update)
    assert average.eval() == pytest.approx(4)


def test_sessions(monkeypatch):
    monkeypatch.setenv("RCALL_NUM_CPU", "two")
    with pytest.raises(InputError, match="RCALL_NUM_CPU"):
        tf_utils.make_session()
    with tf.Graph().as_default():
        assert tf_utils.in_session(lambda: tf.constant(3).eval())() == 3
    assert tf_utils.get_sess_config(3).inter_op_parallelism_threads == 3


def test_schedules():
    piecewise = PiecewiseSchedule(zip([0, 10, 20], [1, 0, 4], strict=True))
    assert [piecewise.value(t) for t in (0, 5, 15, 20)] == [1, 0.5, 2, 4]
    assert PiecewiseSchedule([(0, 1), (10, 0)], outside_value=7).value(10) == 7
    with pytest.raises(InputError, match="outside_value"):
        piecewise.value(21)
    assert [LinearSchedule(10, 0.5).value(t) for t in (0, 5, 99)] == [1, 0.75, 0.5]


@pytest.mark.long
def test_tensor_methods_are_opt_in():
    program = """
import tensorflow as tf
from utility.tf_utils import enable_tensor_methods
assert not hasattr(tf.constant(1), "mean")
enable_tensor_methods()
x = tf.tensor([[1, -3]]).astype(tf.float32)
assert (x.abs().mean(), x.var(), tf.Variable(x).sum(1)) == (2, 4, -2)
assert x.reshape(2, 1).shape == x.reshape([2, 1]).shape == x.transpose().shape == (2, 1)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
