"""What only 1.x graphs have, in native code against an ordinary session."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model.compat.private_api import rnn_cell
from basic_model.execution.backends.native.tf1 import stages
from basic_model.execution.plan import PlainRun, Plan
from basic_model.execution.runner import Runner
from scripts.benchmarks.old_style_graphs import old_control_flow

SEQUENCES = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)


@pytest.fixture(autouse=True)
def old_graph():
    with old_control_flow(), tf.Graph().as_default():
        tf.set_random_seed(0)
        yield


def choice_for(feed_dict, outputs, updates=(), kind=PlainRun):
    """Who took these calls, after checking that their results, and the variables, are an ordinary session's."""
    with tf.control_dependencies([output for output in outputs if output.dtype != tf.string]):
        ordered = [make() for make in updates]
    runner = Runner(kind(list(feed_dict), outputs, ordered), is_frequent=True)
    with tf.Session() as ours, tf.Session() as ordinary:
        for session in ours, ordinary:
            session.run(tf.global_variables_initializer())
        for _ in range(3):
            found = runner.run(ours, list(feed_dict.values()))
            wanted = ordinary.run([outputs, ordered], feed_dict)[0]
            for value, other in zip(found, wanted, strict=True):
                np.testing.assert_allclose(numbers_of(value), numbers_of(other), rtol=1e-4, atol=1e-5)
        for variable in tf.global_variables():
            np.testing.assert_allclose(ours.run(variable), ordinary.run(variable), rtol=1e-4, atol=1e-5)
    return str(runner.latest)


def numbers_of(value):
    if not isinstance(value, bytes):
        return value
    entries = tf.Summary.FromString(value).value
    return [[len(entry.tag), entry.simple_value, entry.histo.sum, entry.histo.num] for entry in entries]


def descent(loss):
    """Makes an update that can't race with the gradients."""
    variables = tf.trainable_variables()
    pairs = list(zip(variables, tf.tuple(tf.gradients(loss, variables)), strict=True))
    return lambda: tf.group([variable.assign_sub(gradient / 8) for variable, gradient in pairs])


def recurrent_loss(x, lengths=None):
    weights = tf.get_variable("weights", [4, 4])
    # The weights come before the loop too, so that its gradient goes on through the array of inputs.
    outputs, state = tf.nn.dynamic_rnn(rnn_cell().LSTMCell(3), x @ weights, lengths, dtype=tf.float32)
    return tf.reduce_sum(outputs[:, 1]) + tf.reduce_mean(state.c)


@pytest.mark.filterwarnings("ignore:.*LSTMCell.* is deprecated")
@pytest.mark.parametrize(("kind", "use_resource"), [(PlainRun, False), (Plan, True)])
def test_an_rnn_and_its_gradient_are_unrolled(kind, use_resource):
    x = tf.placeholder(tf.float32, [None, None, 4])
    with tf.variable_scope("rnn", use_resource=use_resource):
        loss = recurrent_loss(x, tf.shape(x)[1] - tf.range(tf.shape(x)[0]))
    assert choice_for({x: SEQUENCES}, [loss], [descent(loss)], kind) == "native"


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_loop_in_a_branch_runs_only_if_that_is_taken(is_taken):
    x, flag = tf.placeholder(tf.float32, [None, None, 4]), tf.placeholder(tf.bool, [])
    result = tf.cond(flag, lambda: tf.scan(tf.multiply, x), lambda: -x)
    assert choice_for({x: SEQUENCES, flag: is_taken}, [result]) == "native"


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda x: tf.while_loop(lambda y: tf.norm(y) < 99, lambda y: y * 2, [x]), "depends on the data"),
        (lambda x: tf.map_fn(lambda row: row + tf.random.normal([], seed=1), x, parallel_iterations=1), "inside"),
        (lambda x: tf.map_fn(lambda row: tf.map_fn(tf.square, row), x), "inside another"),
    ],
)
def test_other_loops_stay_with_the_session(build, reason):
    x = tf.placeholder(tf.float32, [None, None, 4])
    choice = choice_for({x: SEQUENCES}, [build(x)])
    assert choice.startswith("session") and reason in choice


def test_an_array_that_is_read_twice_raises_as_in_the_session():
    x = tf.placeholder(tf.float32, [None, None, 4])
    rows = tf.TensorArray(tf.float32, 2).unstack(x)
    runner = Runner(PlainRun([x], [rows.read(0) + rows.read(tf.size(x) * 0)], []), is_frequent=True)
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError, match="twice"):
        runner.run(session, [SEQUENCES])


def test_draws_that_only_shapes_link_need_one_piece_of_code(monkeypatch):
    monkeypatch.setattr(stages, "_MOST_PIECES", 1)
    x, training = tf.placeholder(tf.float32, [None, None, 4]), tf.placeholder(tf.bool, [])
    y = x
    for _ in range(3):
        y = tf.cond(training, lambda y=y: tf.nn.dropout(tf.tanh(y), rate=0.25), lambda y=y: y)
    noisy = y + tf.random.normal(tf.shape(y))
    with tf.Session() as session:
        call = stages.staged_call(PlainRun([x, training], [noisy], []), [SEQUENCES.shape, ()], n_threads=1)
        (found,) = call.run(session, [SEQUENCES, np.array(True)])
        assert not call._declined
    np.testing.assert_allclose(found, tf.Session().run(noisy, {x: SEQUENCES, training: True}), atol=1e-5)


def test_summaries_are_made_from_what_native_code_computes():
    x, rate = tf.placeholder(tf.float32, [None, None, 4]), tf.placeholder(tf.float32, [])
    scale, unchanged = (tf.get_variable(name, [4], use_resource=False, trainable=name == "a") for name in "ab")
    loss = tf.reduce_mean(tf.square(x * scale))
    alone = tf.summary.scalar("loss", loss)
    tf.summary.scalar("fed", rate)
    tf.summary.histogram("scaled", x * scale + loss)
    tf.summary.histogram("variable", unchanged)
    outputs = [tf.summary.merge_all(), loss, alone, x * 2]
    assert choice_for({x: SEQUENCES, rate: 0.5}, outputs) == "native"
    assert choice_for({x: SEQUENCES}, [alone, loss], [descent(loss)]) == "native"


@pytest.mark.parametrize("view", [tf.identity, lambda x: tf.reshape(x, [2, 1]), lambda x: tf.identity(x[None])])
def test_a_view_of_a_reference_variable_shows_its_later_change(view):
    x, variable = tf.placeholder(tf.float32, [2]), tf.Variable([1.0, 2.0], use_resource=False)
    update = [lambda: variable.assign_add(x).op]
    choice_for({x: [3, 4]}, [view(variable)], update)
    assert choice_for({x: [3, 4]}, [view(variable) * 2], update) == "native"


def test_an_update_behind_a_2x_loop_that_its_gradient_has_given_more_inputs():
    tf.enable_control_flow_v2()
    x, weight = tf.placeholder(tf.float32, [3]), tf.Variable(0.5, use_resource=True)
    scaled = x * weight
    [y] = tf.while_loop(
        lambda _: True, lambda y: [tf.tanh(y)], [scaled], maximum_iterations=2, return_same_structure=True
    )
    train = tf.train.GradientDescentOptimizer(0.1).minimize(y)
    assert choice_for({x: np.ones(3, np.float32)}, [], [lambda: train]) == "native"
