"""Making sessions, and initialising, saving and loading their variables."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import tensorflow.compat.v1 as tf

from basic_model.graph.scopes import cached_in_graph
from basic_model.graph.sessions import GraphSaver, default_session_config, given_or_default
from basic_model.support.errors import InputError
from basic_model.support.files import StrPath
from basic_model.support.keywords import also_taking
from basic_model.support.machine import usable_cpus

Arguments = ParamSpec("Arguments")


Result = TypeVar("Result")


Variables = Iterable[tf.Variable] | Mapping[str, tf.Variable] | None


@also_taking(parallelism_threads="threads")
def get_sess_config(threads: int) -> tf.ConfigProto:
    """Soft placement, GPU memory growth, and this many threads both within and between ops."""
    config = default_session_config()
    config.intra_op_parallelism_threads = config.inter_op_parallelism_threads = threads
    return config


def make_session(num_cpu: int | None = None, make_default: bool = False, graph: tf.Graph | None = None) -> tf.Session:
    """A session on `num_cpu` threads: by default `RCALL_NUM_CPU`, or else the CPUs that this process may use."""
    if num_cpu is None:
        text = os.environ.get("RCALL_NUM_CPU", "").strip() or str(usable_cpus())
        if not text.isdecimal():
            raise InputError(f"RCALL_NUM_CPU must be a whole number, but is {text!r}.")
        num_cpu = int(text)
    return (tf.InteractiveSession if make_default else tf.Session)(graph=graph, config=get_sess_config(num_cpu))


def single_threaded_session(make_default: bool = False, graph: tf.Graph | None = None) -> tf.Session:
    return make_session(1, make_default, graph)


def in_session(func: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A decorator that runs the function in a new default session."""

    @functools.wraps(func)
    def wrapped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with tf.Session():
            return func(*args, **kwargs)

    return wrapped


def initialize(sess: tf.Session | None = None) -> None:
    """Initialise the global variables that have no value yet in this session."""
    session = given_or_default(sess)
    variables = session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    tests = [
        cached_in_graph(session.graph, ("initialized", item.name), functools.partial(tf.is_variable_initialized, item))
        for item in variables
    ]
    session.run([item.initializer for item, done in zip(variables, session.run(tests), strict=True) if not done])


def save_state(fname: StrPath, sess: tf.Session | None = None, var_list: Variables = None) -> None:
    """Write a plain Saver checkpoint with the prefix `fname`; of all global variables unless some are listed."""
    session = given_or_default(sess)
    Path(fname).parent.mkdir(parents=True, exist_ok=True)
    _saver(session.graph, var_list).save(session, os.fspath(fname))


def load_state(fname: StrPath, sess: tf.Session | None = None, var_list: Variables = None) -> None:
    session = given_or_default(sess)
    _saver(session.graph, var_list).restore(session, os.fspath(fname))


def _saver(graph: tf.Graph, var_list: Variables) -> tf.train.Saver:
    listed: Any = var_list if isinstance(var_list, Mapping) else list(var_list or ())
    listed = listed or graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    key = tuple(getattr(item, "name", item) for item in tf.nest.flatten([listed, *listed]))
    # This Saver lives on, and must not delete the files of earlier calls.
    return cached_in_graph(graph, ("saver", key), lambda: GraphSaver(listed, max_to_keep=None))
