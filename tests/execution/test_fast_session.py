"""`FastSession` against TensorFlow's own `Session`."""

import gc
import weakref
from collections import OrderedDict, defaultdict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model import Model
from basic_model.execution import fast_session
from basic_model.execution.fast_session import FastSession
from tests.helpers.models import aligned_ones
from tests.helpers.native import WARM

Pair = namedtuple("Pair", "first second")


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


def warmed(fetches, feed=None):
    session = FastSession()
    session.run(tf.global_variables_initializer())
    for _ in range(WARM):
        session.run(fetches, feed)
    return session


def is_fast(session, *args, **kwargs):
    with mock.patch.object(fast_session, "_ORDINARY_RUN", wraps=fast_session._ORDINARY_RUN) as ordinary:
        session.run(*args, **kwargs)
    return not ordinary.called


def assert_same(found, expected):
    tf.nest.assert_same_structure(found, expected)
    assert type(found) is type(expected)
    for one, other in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
        assert type(one) is type(other)
        np.testing.assert_array_equal(one, other, strict=True)


@pytest.mark.parametrize("use_resource", [False, True])
def test_training_with_dropout_ends_on_the_same_weights(use_resource):
    tf.set_random_seed(0)
    x, w = tf.placeholder(tf.float32, [None, 3]), tf.get_variable("w", [3, 2], use_resource=use_resource)
    loss = tf.reduce_mean(tf.square(tf.nn.dropout(x, rate=0.5) @ w - 1))
    step, start = tf.train.AdamOptimizer(0.01).minimize(loss), tf.global_variables_initializer()

    def train(session):
        session.run(start)
        rows = np.random.default_rng(0).normal(size=(100, 4, 3))
        return [session.run([loss, step], {x: row[: 1 + index % 4]}) for index, row in enumerate(rows)], session.run(w)

    assert_same(train(session := FastSession()), train(tf.Session()))
    assert is_fast(session, [loss, step], {x: [[1, 2, 3]]})


def test_results_have_the_usual_structure_and_types():
    x, n = tf.placeholder(tf.float32, [2], "x"), tf.placeholder(tf.int32, [])
    y, variable = tf.identity(x * 2, "y"), tf.Variable([1, 2], use_resource=False)
    parts = [y, y, "y:0", "y", tf.no_op(), n + 1, n > 0, tf.constant("a"), tf.constant(["a"]), variable, [], ()]
    parts.append(tf.Variable(3.0, use_resource=True))
    fetches = {"a": Pair(parts, (y,)), "2": OrderedDict(b=y[0], a=y[:0])}
    feed = {Pair("x:0", n): (np.array([1, 2]), 3)}
    session, plain = warmed(fetches, feed), tf.Session()
    plain.run(tf.global_variables_initializer())
    assert is_fast(session, fetches, feed)
    assert_same(session.run(fetches, feed), plain.run(fetches, feed))
    assert list(session.run({"c": fetches["a"], "d": fetches["2"]}, feed)) == ["c", "d"]


@pytest.mark.parametrize("value", [[[1]], "text", None, 2**40, [1, [2]], "tensor", np.zeros(3, np.int32)])
def test_a_bad_value_gets_the_usual_error(value):
    x = tf.placeholder(tf.int32, [2] if not isinstance(value, int) else None)
    y, value = x + 1, tf.constant([1, 2]) if isinstance(value, str) and value == "tensor" else value

    def outcome(session):
        with pytest.raises((TypeError, ValueError, OverflowError)) as caught:
            session.run(y, {x: value})
        return repr(caught.value)

    assert outcome(warmed(y, {x: [1, 2]})) == outcome(tf.Session())


def test_an_ops_error_names_the_op():
    x = tf.placeholder(tf.float32)
    checked = tf.check_numerics(x, "mine", name="check")
    with pytest.raises(tf.errors.InvalidArgumentError, match="mine") as caught:
        warmed(checked, {x: 1}).run(checked, {x: np.nan})
    assert caught.value.op is checked.op


def test_what_a_callable_cannot_do_goes_the_ordinary_way():
    x, sparse = tf.placeholder(tf.float32), tf.sparse_placeholder(tf.float32)
    y, value = x + 1, tf.SparseTensorValue([[0]], [2.0], [3])
    cases = [
        ([x, y], {x: 1}),
        (tf.sparse.reduce_sum(sparse), {sparse: value}),
        (defaultdict(int, a=y), {x: 1}),
        ([], None),
    ]
    cases += [(tf.get_session_handle(y), {x: 1}), (tf.IndexedSlices(y, tf.constant(0)), {x: 1})]
    for case in cases:
        assert not is_fast(warmed(*case), *case)
    session, metadata = warmed(y, {x: 1}), tf.RunMetadata()
    session.run(y, {x: 1}, tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), metadata)
    assert metadata.step_stats.dev_stats
    assert is_fast(session, y, {x: 1}, tf.RunOptions(), metadata)
    assert not metadata.ByteSize()
    session.graph.prevent_feeding(x)
    tf.constant(1)
    with pytest.raises(ValueError, match="may not be fed"):
        session.run(y, {x: 1})
    session.close()
    with pytest.raises(RuntimeError, match="closed Session"):
        session.run(y, {x: 1})


def test_nothing_shares_memory_with_a_variable():
    x, variable = tf.placeholder(tf.float32, [64]), tf.Variable(tf.zeros(64), use_resource=True)
    assign, aligned = variable.assign(x).op, aligned_ones(64)
    session = warmed(assign, {x: aligned})
    aligned[:] = 5
    for _ in range(WARM):
        session.run(variable)[:] = 7
    assert session.run(variable).tolist() == [1] * 64


def test_a_long_loop_and_a_queue_between_threads_still_end():
    n, queue = tf.placeholder(tf.int32, []), tf.FIFOQueue(1, tf.int32, [()])
    count, put, take = tf.while_loop(lambda i: i < n, lambda i: i + 1, [0]), queue.enqueue(n), queue.dequeue()
    session = warmed(count, {n: 1})
    assert session.run(count, {n: 100_000}) == 100_000
    with ThreadPoolExecutor(4) as pool:
        taken = pool.map(lambda _: session.run(take), range(200))
        for number in range(200):
            session.run(put, {n: number})
        assert sorted(taken) == list(range(200))


def test_the_cache_is_bounded_and_a_dropped_session_closes_at_once():
    constants = [tf.constant(number) for number in range(5)]
    session = FastSession()
    with mock.patch.object(fast_session, "MAX_CALLABLES", 2):
        assert [[session.run(item) for _ in range(15)][-1] for item in constants * 2] == [0, 1, 2, 3, 4] * 2
    assert len(session.fast_calls.made) == 2
    reference = weakref.ref(session)
    gc.disable()
    del session
    is_gone = reference() is None
    gc.enable()
    assert is_gone


@pytest.mark.parametrize(("switch", "expected"), [("", True), ("1", False)])
def test_a_models_session_is_fast_unless_that_is_turned_off(switch, expected, monkeypatch):
    class Constant(Model):
        def _build_graph(self):
            self.y = tf.constant(1)

    monkeypatch.setenv("BASIC_MODEL_PLAIN_SESSION", switch)
    with Constant("constant", {}, verbose=False) as model:
        assert [is_fast(model.sess, model.y) for _ in range(WARM)][-1] == expected
