"""Bringing calls to native code, and making sure that they got there."""

import tensorflow.compat.v1 as tf

from basic_model.execution import Function, Program
from basic_model.execution.functions import frequent

# Enough for `Session.run` of a graph of some dozens of ops to be compiled.
WARM = 60


def native_function(inputs, outputs, updates=None, session=None):
    """It is compiled at its first call."""
    return frequent(Function(inputs, outputs, updates, session=session))


def compiled(build, *inputs):
    """What `build` gives as a `Program`, in a graph of its own."""
    with tf.Session(graph=tf.Graph()) as session:
        return Program(session, build)(*inputs)


def is_native(function):
    return function.explain() == "native"


def backend_of_run(session, fetches, feed=()):
    """The back end that took the latest such call of a `FastSession`, or None if there has been none."""
    runner = session.fast_calls.find(fetches, dict(feed)).runner
    return runner and runner.latest.backend
