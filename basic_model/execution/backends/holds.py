"""Variables that a back end keeps outside their session between calls.

Whoever looks next sees the current values. For that, each call that reaches TensorFlow's runtime, by any route,
first gives the session the variables that the call uses, and ends the hold on those that it may change. So values
move only where two back ends take turns with one variable.
"""

import threading
import weakref
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.backends.interface import DeclinedError
from basic_model.execution.subgraph import Subgraph
from basic_model.execution.variables import Kind, Use, kind_of, reader_of, use_of, writer_of
from basic_model.graph.private_api import CallNames, direct_callable, watch_sessions
from basic_model.support.arrays import aligned_copy

Result = TypeVar("Result")
Transfer = Callable[[Sequence[Any], None], list[Any]]

# The attribute of a session that has its `Holds`. Each call looks there, so that must be quick.
HOLDS = "held_variables"

_MOST_TRANSFERS = 64
_ON_CALLING_THREAD = tf.RunOptions(inter_op_thread_pool=-1)


class Holder(Protocol):
    """Compiled code that keeps variables outside the session.

    Attributes:
        variables: Their handles, by their identities.
        use: Which of them it changes.
    """

    variables: dict[str, tf.Tensor]
    use: Use


class Placed(NamedTuple):
    """An array with the address of its first element, which takes a microsecond to ask for."""

    array: np.ndarray
    address: int


class Hold(NamedTuple):
    """The arrays of a holder's variables, in its order, and what it has `prepared` from them for its calls."""

    arrays: list[Placed]
    prepared: Any


class Holds:
    """The variables of one session that holders keep. It keeps neither the session nor a holder alive.

    A holder takes `lock` while it runs. Its entry in `current` is dropped once it is out of date.
    """

    def __init__(self, graph: tf.Graph) -> None:
        self.lock = threading.RLock()
        self.current: weakref.WeakKeyDictionary[Holder, Hold] = weakref.WeakKeyDictionary()
        self._known_holders: weakref.WeakSet[Holder] = weakref.WeakSet()
        self._handles: dict[str, tf.Tensor] = {}
        # The current values. Each is a view of the session's memory, or the one buffer that its variable has here.
        self._arrays: dict[str, Placed] = {}
        self._buffers: dict[str, Placed] = {}
        # The variables whose values are newer here than in the session.
        self._changed: set[str] = set()
        # For each call that is in the runtime now, a function that gives its `Use`.
        self._running: list[Callable[[], Use]] = []
        self._transfers: dict[Hashable, Any] = {}
        self.use_by_names = lru_cache(4096)(partial(_use_by_names, graph))

    def take(self, session: tf.Session, holder: Holder) -> list[Placed]:
        """Give a holder the arrays of its variables. It may overwrite those that its `use` says it changes.

        Raises:
            DeclinedError: Another thread is changing a variable, or one has no value of the expected shape and type.
        """
        if any(use().may_change(holder.use.used) for use in self._running):
            raise DeclinedError("another thread is changing its variables", is_slower=True, is_for_now=True)
        if holder not in self._known_holders:
            self._admit(holder)
        if missing := [name for name in holder.variables if name not in self._arrays]:
            self._read(session, missing)
        if views := {name for name in holder.use.changed if self._arrays[name] is not self._buffers.get(name)}:
            self._end_holds_on(views)
            for name in views:
                self._move_to_buffer(name)
        self._changed |= holder.use.changed
        return [self._arrays[name] for name in holder.variables]

    def after_taking(self, session: tf.Session) -> None:
        """Give back the variables of calls that other threads are in, as one may be waiting to read them."""
        for use in self._running:
            self._give_back(session, use())

    def lend(self, session: tf.Session, use: Callable[[], Use], call: Callable[..., Result], *arguments: Any) -> Result:
        """Make a call of TensorFlow's runtime, after giving the session the variables that the call uses.

        Finding those takes time, so `use` is called only if a variable is held.
        """
        with self.lock:
            if self._arrays:
                self._give_back(session, use())
            self._running.append(use)
        try:
            return call(*arguments)
        finally:
            with self.lock:
                self._running.remove(use)

    def _admit(self, holder: Holder) -> None:
        """Note a new holder's variables, or decline it if one clashes with a known variable."""
        for name, handle in holder.variables.items():
            if kind_of(self._handles.setdefault(name, handle)) != kind_of(handle):
                raise DeclinedError(f"its variable {handle.op.name!r} shares its name with another kind of variable")
        self._known_holders.add(holder)

    def _move_to_buffer(self, name: str) -> None:
        value = self._arrays[name].array
        if name in self._buffers:
            np.copyto(self._buffers[name].array, value)
        else:
            self._buffers[name] = _placed(aligned_copy(value))
        self._arrays[name] = self._buffers[name]

    def _give_back(self, session: tf.Session, use: Use) -> None:
        """Write the changed variables that a call uses to the session, and stop holding those that it may change."""
        if written := frozenset(use.used_among(self._changed)):
            # A holder that changes these must `take` them again, which marks them as changed.
            for holder in [holder for holder in self.current if not holder.use.changed.isdisjoint(written)]:
                del self.current[holder]
            for names, write in self._transfer(("write", written), partial(self._writers, session, written)):
                # TensorFlow may keep the very array that it is fed.
                write([self._arrays[name].array.copy() for name in names], None)
            self._changed -= written
        # Without our view of it, TensorFlow can change a variable in place.
        if dropped := use.changed_among(self._arrays.keys()):
            self._end_holds_on(dropped)
            for name in dropped:
                del self._arrays[name]

    def _end_holds_on(self, names: set[str]) -> None:
        for holder in [holder for holder in self.current if not holder.use.used.isdisjoint(names)]:
            del self.current[holder]

    def _read(self, session: tf.Session, names: Sequence[str]) -> None:
        try:
            read, kinds = self._transfer(("read", *names), partial(self._reader, session, names))
            arrays = list(map(np.asarray, read([], None)))
        except tf.errors.OpError:
            raise DeclinedError("a variable of it has no value yet", is_about_values=True) from None
        # A variable can be given a value of another shape, or share its name with one of another type.
        if [(array.shape, array.dtype) for array in arrays] != kinds:
            raise DeclinedError("a variable of it has changed its shape or type", is_about_values=True)
        self._arrays.update(zip(names, map(_placed, arrays), strict=True))

    def _reader(self, session: tf.Session, names: Sequence[str]) -> tuple[Transfer, list[Kind]]:
        handles = [self._handles[name] for name in names]
        read = direct_callable(session, [], list(map(reader_of, handles)), [], _ON_CALLING_THREAD)
        return read, list(map(kind_of, handles))

    def _writers(self, session: tf.Session, names: Collection[str]) -> list[tuple[list[str], Transfer]]:
        """Callables that set these variables, each with the names whose values it takes.

        They feed the variables' own initializers, so that the graph needn't grow, which a finalized one can't.
        """
        ops: dict[str, Any] = {name: writer_of(self._handles[name]) for name in sorted(names)}
        writers = []
        while ops:
            # Two variables may have one initial value, which a call can feed only once.
            turn = list({op.inputs[1].name: name for name, op in ops.items()}.values())
            targets = [ops.pop(name) for name in turn]
            feeds = [op.inputs[1] for op in targets]
            writers.append((turn, direct_callable(session, feeds, [], targets, _ON_CALLING_THREAD)))
        return writers

    def _transfer(self, key: Hashable, make: Callable[[], Result]) -> Result:
        """A reader or writer from a small cache, or else what `make` gives."""
        if key not in self._transfers:
            if len(self._transfers) >= _MOST_TRANSFERS:
                del self._transfers[next(iter(self._transfers))]
            self._transfers[key] = make()
        return self._transfers[key]


def _placed(array: np.ndarray) -> Placed:
    return Placed(array, array.ctypes.data)


def holds_of(session: tf.Session) -> Holds:
    holds = session.__dict__.get(HOLDS)
    if holds is None:
        _watch_all_sessions()
        holds = session.__dict__.setdefault(HOLDS, Holds(session.graph))
    return holds


@cache
def _watch_all_sessions() -> None:
    watch_sessions(_lend_for_call)


def _lend_for_call(session: tf.Session, names: Callable[[], CallNames | None], call: Callable[[], Result]) -> Result:
    """The watcher of all sessions, which makes each of their calls through `Holds.lend`."""
    holds = session.__dict__.get(HOLDS)
    if holds is None:
        return call()
    return holds.lend(session, lambda: holds.use_by_names(names()), call)


def _use_by_names(graph: tf.Graph, names: CallNames | None) -> Use:
    if names is None:
        return Use.of_anything()
    try:
        feeds = [graph.as_graph_element(name if ":" in name else f"{name}:0") for name in names.feeds]
        return use_of(Subgraph(list(map(graph.as_graph_element, names.results)), feeds))
    except (KeyError, ValueError):
        # The call will raise its own error.
        return Use.of_anything()
