"""A session's insides: its direct callables, its state, and the methods by which it reaches the runtime."""

import weakref
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, NamedTuple, NoReturn

import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.client.session import BaseSession
from tensorflow.python.util import nest

# What `Session.run` does to a feed whose key is a tuple.
flatten_dict_items = nest.flatten_dict_items


def direct_callable(
    session: tf.Session,
    feeds: Sequence[tf.Tensor],
    fetches: Sequence[tf.Tensor],
    targets: Sequence[tf.Operation],
    options: tf.RunOptions,
) -> Callable[[Sequence[Any], None], list[Any]]:
    """`run(feed_values, None)`, without the per-call work of `Session.run`. It checks no input.

    It doesn't keep its session alive, and must not be called once that is closed.
    """
    # A wrapper, such as MonitoredSession.
    if not isinstance(session, BaseSession):
        return lambda values, _: session.run([fetches, targets], dict(zip(feeds, values, strict=True)), options)[0]
    request = config_pb2.CallableOptions(
        feed=[tensor.name for tensor in feeds],
        fetch=[tensor.name for tensor in fetches],
        target=[op.name for op in targets],
        run_options=options,
    )
    call = ordinary_callable(session, request)
    handle, call._handle = call._handle, None
    run = partial(pywrap_tf_session.TF_SessionRunCallable, session._session, handle)
    weakref.finalize(run, _release, weakref.ref(session), handle).atexit = False
    return run


def _release(reference: Callable[[], tf.Session | None], handle: int) -> None:
    """Free a callable, unless its session is closed or gone."""
    if (session := reference()) is not None and not is_closed(session):
        pywrap_tf_session.TF_SessionReleaseCallable(session._session, handle)


def ordinary_callable(session: tf.Session, request: config_pb2.CallableOptions) -> Any:
    """What `Session._make_callable_from_options` gives, on which Keras runs all its functions."""
    extend(session)
    return BaseSession._Callable(session, request)


def replace_callables(kind: type[tf.Session], make: Callable[[tf.Session, Any], Any]) -> None:
    """Have sessions of this class make their callables with `make`, in place of `ordinary_callable`."""
    kind._make_callable_from_options = make


def extend(session: tf.Session) -> None:
    """Tell the runtime of the graph's new ops, as each ordinary call does."""
    session._extend_graph()


def raise_as_session_run(session: tf.Session, error: tf.errors.OpError) -> NoReturn:
    """Raise a callable's error as `Session.run` would: with its op, and the place where that was made."""

    def fail() -> None:
        raise error

    try:
        session._do_call(fail)
    except tf.errors.OpError as described:
        raise described from None
    raise error


def config_of(session: tf.Session) -> tf.ConfigProto:
    """A session's config. A wrapper, such as MonitoredSession, counts as having the default one."""
    return getattr(session, "_config", None) or tf.ConfigProto()


def is_closed(session: tf.Session) -> bool:
    return getattr(session, "_closed", False)


def is_local_session(session: tf.Session) -> bool:
    """Whether it is a session itself, and not a wrapper, and has its variables in this process."""
    return isinstance(session, BaseSession) and not session.sess_str


class CallNames(NamedTuple):
    """The names of what a call feeds, and of the tensors and ops that it asks for."""

    feeds: tuple[str, ...]
    results: tuple[str, ...]


def watch_sessions(watcher: Callable[[tf.Session, Callable[[], CallNames | None], Callable[[], Any]], Any]) -> None:
    """Lead each call into a session's runtime, but a `direct_callable`'s, through `watcher(session, names, call)`.

    This wraps the four methods that reach the runtime: those of a run, of a callable, and of a partial run and its
    setup. `names()` gives None if the names aren't known.
    """
    run = BaseSession._call_tf_sessionrun
    make_callable, run_callable = BaseSession._Callable.__init__, BaseSession._Callable.__call__

    def name_of(output: Any) -> str:
        return f"{pywrap_tf_session.TF_OperationName(output.oper)}:{output.index}"

    def watched_run(session: tf.Session, options: Any, feeds: Any, fetches: Any, targets: Any, metadata: Any) -> Any:
        def names() -> CallNames:
            results = (*map(name_of, fetches), *map(pywrap_tf_session.TF_OperationName, targets))
            return CallNames(tuple(map(name_of, feeds)), results)

        return watcher(session, names, partial(run, session, options, feeds, fetches, targets, metadata))

    def watched_without_names(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def watched(session: tf.Session, *arguments: Any, **keywords: Any) -> Any:
            return watcher(session, lambda: None, partial(method, session, *arguments, **keywords))

        return watched

    def make_named_callable(call: Any, session: tf.Session, request: config_pb2.CallableOptions) -> None:
        make_callable(call, session, request)
        if not request.tensor_connection:
            call.names = CallNames(tuple(request.feed), (*request.fetch, *request.target))

    def watched_callable(call: Any, *arguments: Any, **keywords: Any) -> Any:
        names = partial(getattr, call, "names", None)
        return watcher(call._session, names, partial(run_callable, call, *arguments, **keywords))

    BaseSession._call_tf_sessionrun = watched_run
    # A partial run starts on the ops that need no feed as soon as it is set up.
    BaseSession.partial_run_setup = watched_without_names(BaseSession.partial_run_setup)
    BaseSession._call_tf_sessionprun = watched_without_names(BaseSession._call_tf_sessionprun)
    BaseSession._Callable.__init__, BaseSession._Callable.__call__ = make_named_callable, watched_callable
