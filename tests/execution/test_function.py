import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model import InputError
from tests.helpers.models import X, aligned_ones, model_of, regression, values
from utility import tf_utils


@pytest.fixture(scope="module")
def adder():
    def build(model):
        model.a, model.b = (tf.placeholder(tf.float32, [2], name) for name in "ab")
        model.sum, model.first = model.a + model.b, model.a[0]

    with model_of(build) as model:
        yield model


def test_inputs_go_by_position_or_name_and_givens_fill_in(adder):
    add = adder.function([adder.a, adder.b], adder.sum, givens={adder.b: [10, 10]})
    assert add([1, 2], np.array([3, 4])).tolist() == add(b=[3, 4], a=[1, 2]).tolist() == [4, 6]
    assert add([1, 2]).tolist() == [11, 12]


def test_the_result_has_the_structure_of_the_outputs(adder):
    result = adder.function([adder.a], {"fed": adder.a, "pair": (adder.first, None)})([1, 2])
    assert result["fed"].tolist() == [1, 2]
    assert result["pair"] == (1, None)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (([1, 2, 3], [1, 2]), r"'model/a' takes shape \(2,\)"),
        (([1, 2], None), "'model/b' isn't a float32"),
        (([1, 2], "text"), "'model/b' isn't a float32"),
        (([1, 2],), "needs a value for 'model/b'"),
    ],
)
def test_bad_values_are_refused_by_name(adder, args, message):
    with pytest.raises(InputError, match=message):
        adder.function([adder.a, adder.b], adder.sum)(*args)


def test_values_are_still_converted_and_checked_after_good_ones(adder):
    add, good = adder.function([adder.a, adder.b], adder.sum), np.ones(2, np.float32)
    for value in good, good, np.ones(2), np.ones(4, np.float32)[::2], good.astype(">f4"):
        assert add(good, value).tolist() == [2, 2]
    with pytest.raises(InputError, match="'model/b' takes shape"):
        add(good, np.ones(1, np.float32))


def test_options_and_metadata_reach_the_session(adder):
    metadata = tf.RunMetadata()
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    adder.function([adder.a, adder.b], adder.sum)([1, 2], [3, 4], options=options, run_metadata=metadata)
    assert metadata.step_stats.dev_stats


@pytest.mark.parametrize("size", [1, 200_000], ids=["calling thread", "thread pool"])
def test_outputs_see_the_state_before_and_updates_run_in_order(size):
    def build(model):
        model.main, model.target = (tf.Variable(tf.zeros([size])) for _ in range(2))
        copy = model.target.assign(model.main)  # made first, listed last
        step = model.main.assign_add(tf.ones([size]))
        model.f = model.function([], [model.main[-1], model.target[-1], step[-1]], [step, copy])

    with model_of(build) as model:
        assert [model.f() for _ in range(200)] == [[n, n, n + 1] for n in range(200)]


@pytest.mark.parametrize("units", [1, 40_000], ids=["calling thread", "thread pool"])
def test_a_target_update_sees_the_weights_that_the_optimizer_has_just_made(units):
    def build(model):
        loss = tf.reduce_sum(model.dense(tf.ones([1, 3]), units, use_bias=False))
        (model.main,), model.target = model.trainable_variables, tf.Variable(tf.zeros([3, units]))
        model.f = model.function([], loss, [model._optimization_op(loss)[-1], model.target.assign(model.main)])

    with model_of(build) as model:
        for _ in range(20):
            model.f()
            np.testing.assert_array_equal(*model.sess.run([model.main, model.target]))


@pytest.mark.parametrize(
    "assign",
    [
        lambda variable, x: variable.assign(x),
        lambda variable, x: variable.assign(tf.reshape(tf.identity(x), [-1])),
        lambda variable, x: tf.cond(x[0] > 0, lambda: variable.assign(x), variable.read_value),
    ],
    ids=["directly", "reshaped", "in a cond"],
)
def test_a_variable_does_not_share_memory_with_a_fed_array(assign):
    def build(model):
        model.variable, x = tf.Variable(tf.zeros([64])), tf.placeholder(tf.float32, [64])
        model.store = model.function([x], [], [assign(model.variable, x)])

    with model_of(build) as model:
        aligned = aligned_ones(64)
        model.store(aligned)
        model.store(aligned)  # the first call takes a slower way
        aligned[:] = 5
        assert model.sess.run(model.variable).max() == 1


def test_a_call_equals_session_run():
    fast, plain = model_of(regression), model_of(regression)
    for _ in range(3):
        assert fast.train(X) == pytest.approx(plain.sess.run(plain.loss, {plain.x: X}))
        plain.sess.run(plain.train_op, {plain.x: X})
    np.testing.assert_allclose(values(fast)["model/dense/kernel"], values(plain)["model/dense/kernel"], atol=1e-6)


def test_the_free_function_takes_a_session_and_custom_inputs():
    class Doubled:
        def make_feed_dict(self, value):
            return {x: 2 * value}

    with tf.Graph().as_default():
        x = tf.placeholder(tf.int32, ())
        f = tf_utils.function([Doubled()], x + 1)
        with pytest.raises(InputError, match="no default session"):
            f(1)
        assert f(1, sess=tf.Session()) == 3
        with tf.Session():
            assert f(2) == 5
