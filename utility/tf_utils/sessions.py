"""Making sessions, and initialising, saving and loading their variables."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import tensorflow.compat.v1 as tf

from basic_model.graph.scopes import cached_in_graph
from basic_model.graph.sessions import default_session_config, given_or_default
from basic_model.storage.saver import MigratingSaver
from basic_model.support.errors import InputError
from basic_model.support.files import StrPath
from basic_model.support.keywords import also_taking
from basic_model.support.machine import usable_cpus

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Variables = Iterable[tf.Variable] | Mapping[str, tf.Variable] | None


@also_taking(parallelism_threads="threads")
def get_sess_config(threads: int) -> tf.ConfigProto:
    """Make a session config with soft placement and GPU memory growth.

    Args:
        threads: The size of both the intra-op and the inter-op thread pool. With 0, TensorFlow chooses.

    Returns:
        A new config.
    """
    config = default_session_config()
    config.intra_op_parallelism_threads = config.inter_op_parallelism_threads = threads
    return config


def make_session(num_cpu: int | None = None, make_default: bool = False, graph: tf.Graph | None = None) -> tf.Session:
    """Open a session with the config of `get_sess_config`.

    Args:
        num_cpu: The number of threads. By default the environment variable `RCALL_NUM_CPU`, or else the number of
            CPUs that this process may use.
        make_default: Open a `tf.InteractiveSession`, which is the default session until it is closed.
        graph: The graph to run. By default, the default graph.

    Returns:
        The session. Close it when done.

    Raises:
        InputError: `RCALL_NUM_CPU` is needed, and isn't a non-negative integer.
    """
    if num_cpu is None:
        text = os.environ.get("RCALL_NUM_CPU", "").strip() or str(usable_cpus())
        if not text.isdecimal():
            raise InputError(f"RCALL_NUM_CPU must be a non-negative integer, but is {text!r}.")
        num_cpu = int(text)
    return (tf.InteractiveSession if make_default else tf.Session)(graph=graph, config=get_sess_config(num_cpu))


def single_threaded_session(make_default: bool = False, graph: tf.Graph | None = None) -> tf.Session:
    """`make_session` with one thread.

    Args:
        make_default: As for `make_session`.
        graph: As for `make_session`.

    Returns:
        The session. Close it when done.
    """
    return make_session(1, make_default, graph)


def in_session(func: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A decorator that runs each call in a new default session on the default graph, and then closes that session.

    Args:
        func: The function to wrap.

    Returns:
        A function with the same arguments and result.
    """

    @functools.wraps(func)
    def wrapped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with tf.Session():
            return func(*args, **kwargs)

    return wrapped


def initialize(sess: tf.Session | None = None) -> None:
    """Initialise the global variables that have no value yet in a session. The others keep theirs.

    Args:
        sess: The session. By default, the default session.

    Raises:
        InputError: There is no `sess` and no default session.
    """
    session = given_or_default(sess)
    variables = session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    tests = [
        cached_in_graph(session.graph, ("initialized", item.name), functools.partial(tf.is_variable_initialized, item))
        for item in variables
    ]
    session.run([item.initializer for item, done in zip(variables, session.run(tests), strict=True) if not done])


def save_state(fname: StrPath, sess: tf.Session | None = None, var_list: Variables = None) -> None:
    """Write a plain `tf.train.Saver` checkpoint. Those of earlier calls are kept, and repeated calls add no ops.

    Args:
        fname: The prefix of the checkpoint's files. Its folder is made if need be.
        sess: The session that has the values. By default, the default session.
        var_list: The variables, or a mapping to them from their names in the checkpoint. If None or empty, all global
            variables.

    Raises:
        InputError: There is no `sess` and no default session.
    """
    session = given_or_default(sess)
    Path(fname).parent.mkdir(parents=True, exist_ok=True)
    _saver(session.graph, var_list).save(session, os.fspath(fname))


def load_state(fname: StrPath, sess: tf.Session | None = None, var_list: Variables = None) -> None:
    """Restore variables from a `tf.train.Saver` checkpoint, such as `save_state` writes.

    Args:
        fname: The prefix of the checkpoint's files.
        sess: The session that gets the values. By default, the default session.
        var_list: As for `save_state`.

    Raises:
        InputError: There is no `sess` and no default session.
        ValueError: There is no checkpoint at `fname`.
        tf.errors.NotFoundError: The checkpoint lacks one of the variables.
    """
    session = given_or_default(sess)
    _saver(session.graph, var_list).restore(session, os.fspath(fname))


def _saver(graph: tf.Graph, var_list: Variables) -> tf.train.Saver:
    """The graph's one Saver for these variables, under these names."""
    listed: Any = var_list if isinstance(var_list, Mapping) else list(var_list or ())
    listed = listed or graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    key = tuple(getattr(item, "name", item) for item in tf.nest.flatten([listed, *listed]))
    # This Saver lives on, and must not delete the files of earlier calls.
    return cached_in_graph(graph, ("saver", key), lambda: MigratingSaver(listed, max_to_keep=None))
