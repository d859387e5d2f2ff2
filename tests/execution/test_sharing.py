"""Memory that mustn't be shared, and functions that threads share."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model.execution.functions import Function
from basic_model.graph.variables import assign_values
from tests.helpers.models import aligned_ones


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


@pytest.mark.parametrize("repeats", [False, True])
def test_results_share_memory_with_nothing(session, repeats):
    x, variable = tf.placeholder(tf.float32, [16]), tf.Variable(tf.fill([16], 2.0))
    double = 4 * x
    f = Function([x], [x, tf.reshape(x, [4, 4]), variable, tf.constant([3.0] * 16), double, double, 1 * double])
    session.run(variable.initializer)
    call, fed = (f.repeat, aligned_ones(1, 16)) if repeats else (f, aligned_ones(16))
    for _ in range(3):  # the first call takes a slower way
        results = call(fed)
        assert [result.max() for result in results] == [1, 1, 2, 3, 4, 4, 4]
        assert not any(np.shares_memory(*pair) for pair in itertools.combinations([fed, *results], 2))
        for result in results:
            result += 100


def test_a_variable_borrows_neither_a_stack_nor_an_assigned_value(session):
    x, variable, fed = tf.placeholder(tf.float32, [16]), tf.Variable(tf.zeros([16])), aligned_ones(1, 16)
    assign_values(session, [(variable, fed[0])])
    fed += 1
    assert session.run(variable).max() == 1
    Function([x], [], [variable.assign(x)]).repeat(fed)
    fed += 1
    assert session.run(variable).max() == 2


def test_threads_make_the_first_calls_of_two_functions_at_once(session):
    x, count = tf.placeholder(tf.float32, [2]), tf.Variable(0)
    total = tf.reduce_sum(x)
    functions = [Function([x], scale * total, [count.assign_add(1)], session=session) for scale in (1, 2)]
    session.run(count.initializer)
    together = threading.Barrier(8)

    def call(number):
        f, stack = functions[number % 2], np.full((3, 2), number)
        together.wait()
        return f.repeat(stack).tolist() if number < 6 else [f(row) for row in stack]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, range(8))) == [[2 * number * (number % 2 + 1)] * 3 for number in range(8)]
    assert session.run(count) == 24
