"""When a call changes over to native code, for how many shapes, and what is said of it."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model.execution import Function
from basic_model.execution.backends import call_counts
from basic_model.execution.backends.native import backend
from basic_model.support.switches import EXPLAIN, NO_NATIVE
from tests.helpers.models import assert_same, folders, model_of, values
from tests.helpers.native import WARM, backend_of_run, is_native, native_function

BATCHES = np.random.default_rng(0).standard_normal((200, 24, 5), np.float32)


def regression(model):
    with tf.device("/cpu:0"):
        model.x = tf.placeholder(tf.float32, [None, 5])
        model.loss = tf.reduce_mean(tf.square(tf.tanh(model.dense(model.x, 33)) - 0.5))
        model.step = tf.train.GradientDescentOptimizer(0.1).minimize(model.loss)
    model.train = model.function([model.x], model.loss, [model.step])


def by_function(model, batch):
    return model.train(batch), is_native(model.train)


def by_session_run(model, batch):
    call = [model.loss, model.step], {model.x: batch}
    return model.sess.run(*call)[0], backend_of_run(model.sess, *call) == "native"


@pytest.mark.parametrize("train", [by_function, by_session_run])
def test_a_resumed_model_changes_over_at_the_same_calls_and_keeps_every_bit(train, tmp_path):
    # The size that comes first is the second to have come often enough.
    batches = [batch[: 17 if number % 3 else 24] for number, batch in enumerate([*BATCHES, *BATCHES[:100]])]
    with model_of(regression) as unbroken:
        expected = [train(unbroken, batch) for batch in batches]
        final = values(unbroken)
    in_native_code = [is_compiled for _, is_compiled in expected]
    first = in_native_code.index(True)
    assert first > 20 and not all(in_native_code[first : first + 3]) and all(in_native_code[-3:])

    found = []
    for stop in 5, first - 1, first + 20, len(batches):
        with model_of(regression, folders(tmp_path), save=True) as model:
            if found:
                model.restore()
            found += [train(model, batch) for batch in batches[len(found) : stop]]
            model.save()
            resumed = values(model)
    assert found == expected
    assert_same(resumed, final)


@pytest.fixture
def few_shapes(monkeypatch):
    monkeypatch.setattr(backend, "MOST_SHAPES", 2)
    monkeypatch.setattr(backend, "FIRST_CALLS", 2)


def total_of(function, size, n_calls):
    assert [function(np.ones(size)) for _ in range(n_calls)] == [size] * n_calls
    return function.explain()


@pytest.mark.parametrize("has_rare_shapes", [False, True])
def test_a_call_is_compiled_for_few_shapes_and_waits_longer_for_each(
    session, compiled, few_shapes, has_rare_shapes, monkeypatch
):
    monkeypatch.setattr(call_counts, "_MOST_COUNTED", 16)
    x = tf.placeholder(tf.float32, [None])
    total = Function([x], tf.reduce_sum(x))
    assert "after 2 calls" in total_of(total, 1, 2) and total_of(total, 1, 1) == "native"
    assert "after 4 calls" in total_of(total, 2, 4) and total_of(total, 2, 1) == "native"
    for size in range(10, 50 if has_rare_shapes else 10):
        total_of(total, size, 1)
    assert "compiled for 2 other shapes" in total_of(total, 3, 20)
    assert total_of(total, 1, 1) == "native" and compiled == [[(1,)], [(2,)]]
    assert len(call_counts.counts_of(session)) <= 16


def test_a_repeat_has_one_loop_for_short_stacks_and_a_few_for_shapes_of_slices(session, compiled, few_shapes):
    x = tf.placeholder(tf.float32, [None])
    total = Function([x], tf.reduce_sum(x))
    for length, size in (3, 1), (64, 1), (1, 1), (65, 1), (100, 1), (5, 2), (5, 3):
        stack = np.arange(length * size).reshape(length, size)
        assert total.repeat(stack).tolist() == stack.sum(1).tolist()
    assert compiled == [[(64, 1)], [(128, 1)], [(64, 2)]]
    assert total.explain().startswith("xla; not native: its slices have had over 2 shapes")


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda x: tf.py_func(np.negative, [x], tf.float32), "PyFunc"),
        (lambda x: tf.nn.conv2d(x[None, :, :, None], tf.ones([1] * 4), 1, "SAME"), "convolutions"),
        (lambda x: x @ tf.Variable(tf.ones([600, 600])), "products are large"),
        (lambda x: tf.cast(x * np.nan, tf.int32), "isn't within int32"),
    ],
)
def test_explain_says_why_a_call_is_not_native(session, build, reason):
    x = tf.placeholder(tf.float32, [600, 600])
    function = native_function([x], build(x))
    session.run(tf.global_variables_initializer())
    assert function.explain() == "It hasn't run yet."
    function(np.ones((600, 600)))
    assert function.explain().startswith("session; not native: ") and reason in function.explain()


def test_the_switch_keeps_every_call_in_the_session(session, monkeypatch):
    monkeypatch.setenv(NO_NATIVE, "1")
    x = tf.placeholder(tf.float32, [])
    y = -x
    assert [session.run(y, {x: 1}) for _ in range(WARM)] == [-1] * WARM
    assert backend_of_run(session, y, {x: 1}) == "session"


PROGRAM = """
import tensorflow.compat.v1 as tf
from basic_model.execution.backends.native import call
from basic_model.execution.fast_session import FastSession

call.compile_for = lambda *_: 1 / 0
with tf.Graph().as_default(), FastSession(config=tf.ConfigProto(device_count={"GPU": 0})) as session:
    x = tf.placeholder(tf.float32, [], "x")
    y = tf.negative(x, "y")
    assert [session.run(y, {x: 1}) for _ in range(100)] == [-1] * 100
"""


@pytest.mark.long
def test_a_second_process_compiles_nothing_and_prints_its_table_at_exit(session, compiled):
    x = tf.placeholder(tf.float32, [], "x")
    y = tf.negative(x, "y")
    for _ in range(WARM):
        session.run(y, {x: 1})
    assert len(compiled) == 1

    environment = {**os.environ, EXPLAIN: "1"}
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr
    rows = [line.split(maxsplit=2)[1:] for line in result.stderr.splitlines() if "Session.run(" in line]
    counts = {choice.partition(";")[0]: int(count) for count, choice in rows}
    assert counts == {
        "Session.run(all others): session": 8,
        "Session.run(y:0): session": backend.FIRST_CALLS,
        "Session.run(y:0): native": 100 - 8 - backend.FIRST_CALLS,
    }
