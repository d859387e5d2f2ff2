"""Records who made which variables, summaries and penalties, so that nothing is found by its name.

Each Module and Network has an `Owner`. The Owner of a Model is also a *host*: it has the session, and initialises and
saves what is made in its graph.
"""

import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.graph.private_api import is_closed, mark_trainable, number_in_graph
from basic_model.graph.scopes import outer_graph
from basic_model.graph.variables import is_variable

VARIABLES = tf.GraphKeys.GLOBAL_VARIABLES
TRAINABLE = tf.GraphKeys.TRAINABLE_VARIABLES
SUMMARIES = tf.GraphKeys.SUMMARIES
PENALTIES = tf.GraphKeys.REGULARIZATION_LOSSES
# The variables that the framework adds, such as random counters. Checkpoints of TensorFlow 1.15 lack them.
STATE = ("basic_model", "state")
# Assignments that are run once, after the initializers.
FIRST_VALUES = ("basic_model", "first_values")
_INITIALIZED = (VARIABLES, tf.GraphKeys.LOCAL_VARIABLES, STATE)
_RECORDED = (*_INITIALIZED, TRAINABLE, SUMMARIES, PENALTIES)
_LEDGER = ("basic_model", "ledger")


@dataclass
class _Ledger:
    """What one graph knows about its owners. It lives in the graph, so that the two are freed together.

    Attributes:
        recording: The owners that are recording, the innermost last.
        hosts: The owners of the Models in the graph.
        made_with: For each variable's name, what making it added to the collections, such as its penalty.
        starts: For each open recording, the length of each collection when it began.
        finished_version: The graph's `version` when an outermost recording last ended.
    """

    recording: list["Owner"] = field(default_factory=list)
    hosts: list["Owner"] = field(default_factory=list)
    made_with: dict[str, dict[Hashable, list[Any]]] = field(default_factory=dict)
    starts: dict[int, dict[Hashable, int]] = field(default_factory=dict)
    finished_version: int = 0


def _ledger() -> _Ledger:
    slot = outer_graph().get_collection_ref(_LEDGER)
    if not slot:
        slot.append(_Ledger())
    return slot[0]


def may_be_in_a_session(op: tf.Operation) -> bool:
    """Whether a session may have this op already, as its building is over. It wouldn't see a change to the op."""
    return op.graph is outer_graph() and number_in_graph(op) <= _ledger().finished_version


@contextmanager
def _starts() -> Iterator[dict[Hashable, int]]:
    """Yields where in each of the graph's collections the block's additions start."""
    graph, ledger = outer_graph(), _ledger()
    starts: dict[Hashable, int] = {key: len(graph.get_collection_ref(key)) for key in _RECORDED}
    ledger.starts[id(starts)] = starts
    try:
        yield starts
    finally:
        del ledger.starts[id(starts)]


@contextmanager
def _additions() -> Iterator[dict[Hashable, list[Any]]]:
    """Yields a dict that, after the block, holds what the block added to the graph's collections."""
    graph = outer_graph()
    added: dict[Hashable, list[Any]] = {}
    with _starts() as starts:
        yield added
    added.update({key: graph.get_collection_ref(key)[start:] for key, start in starts.items()})


class Owner:
    """Owns what is made while it records. The owners that were recording when it was made own all that too."""

    def __init__(self) -> None:
        self._items: dict[Hashable, dict[int, Any]] = defaultdict(dict)
        self._ancestors = list(dict.fromkeys(old for owner in _ledger().recording for old in owner._lineage()))
        self._session: Callable[[], tf.Session | None] = lambda: None
        self._initialized: set[int] = set()
        self._is_built = False
        self._open_recordings: list[tuple[tf.Graph, dict[Hashable, int]]] = []

    def owned(self, key: Hashable) -> list[Any]:
        """What it owns under the key of a collection, in the order in which that was made."""
        items = list(self._items[key].values())
        if key == TRAINABLE:
            # A variable may have been frozen since.
            return [variable for variable in items if variable.trainable]
        return items

    def pending(self, key: Hashable) -> list[Any]:
        """What it will own under this key once its open recording ends, and doesn't own yet.

        Only `tf.get_variable` reports a variable at the moment when it is made.
        """
        if not self._open_recordings:
            return []
        graph, sizes = self._open_recordings[0]
        return [item for item in graph.get_collection_ref(key)[sizes[key] :] if id(item) not in self._items[key]]

    def add(self, key: Hashable, items: Iterable[Any]) -> None:
        """Give these to this owner, and to those that it lies within."""
        by_identity = {id(item): item for item in items}
        for owner in self._lineage():
            owner._items[key].update(by_identity)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Own what the block adds to the graph. Once no owner is recording, new variables are initialised."""
        ledger = _ledger()
        ledger.recording.append(self)
        with _starts() as starts, _additions() as added:
            self._open_recordings.append((outer_graph(), starts))
            try:
                yield
            finally:
                ledger.recording.pop()
                self._open_recordings.pop()
        for key, items in added.items():
            self.add(key, items)
        if not ledger.recording:
            ledger.finished_version = outer_graph().version
            for host in ledger.hosts:
                host._initialize_new()

    def become_host(self, session: tf.Session) -> None:
        """Take charge of initialising and saving the state that is made in this graph from now on."""
        self._session = weakref.ref(session)
        _ledger().hosts.append(self)

    def initialize(self) -> None:
        """Initialise a host's variables now, and later ones as they are made."""
        self._is_built = True
        self._initialize_new()

    def _initialize_new(self) -> None:
        session = self._session()
        if not self._is_built or session is None or is_closed(session):
            return
        new = {id(item): item for key in _INITIALIZED for item in self.owned(key) if id(item) not in self._initialized}
        if new:
            session.run([variable.initializer for variable in new.values()])
            self._initialized.update(new)
        assignments = self._items.pop(FIRST_VALUES, {}).values()
        # Of several to one variable, the last counts.
        if latest := {assignment.inputs[0].name: assignment for assignment in assignments}:
            session.run(list(latest.values()))

    def _lineage(self) -> list["Owner"]:
        return [self, *self._ancestors]


def recording_getter(getter: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> Any:
    """A custom getter that gives a reused variable, with its penalty, to the owners that are recording."""
    ledger = _ledger()
    with _additions() as added:
        variable = getter(name, *args, **kwargs)
    if is_variable(variable) and not any(added.values()):
        # It was made earlier, perhaps by no owner.
        added = {VARIABLES: [variable], TRAINABLE: [variable] if variable.trainable else []}
    for key, items in ledger.made_with.setdefault(name, added).items():
        for owner in ledger.recording:
            owner.add(key, items)
    return variable


def has_host() -> bool:
    """Whether a Model looks after the graph that is being built."""
    return bool(_ledger().hosts)


def host_session() -> tf.Session | None:
    host = _host()
    if host is None:
        return None
    return host._session()


def own(key: Hashable, items: Sequence[Any]) -> None:
    """Give `items` to the owners that are recording."""
    for owner in _ledger().recording:
        owner.add(key, items)


def set_trainable(variable: tf.Variable, is_trainable: bool) -> None:
    """Freeze a variable that was made trainable, or thaw it again, for the optimizers that are built from now on."""
    mark_trainable(variable, is_trainable)
    with variable.graph.as_default():
        listed, ledger = outer_graph().get_collection_ref(TRAINABLE), _ledger()
    if is_trainable:
        listed.append(variable)
        return
    positions = [position for position, item in enumerate(listed) if item is variable]
    for position in reversed(positions):
        del listed[position]
        # What the open recordings have added moves up by one place.
        for starts in ledger.starts.values():
            if position < starts[TRAINABLE]:
                starts[TRAINABLE] -= 1


def _host() -> Owner | None:
    """The host that the recording owners lie within, or else the graph's latest."""
    ledger = _ledger()
    builders = [old for owner in ledger.recording for old in owner._lineage()]
    candidates = [*builders, *reversed(ledger.hosts)]
    return next((owner for owner in candidates if owner in ledger.hosts), None)


def state_variable(name: str, value: np.ndarray) -> tf.Variable:
    """A variable of the framework's own, named `name` in the current variable scope.

    A Model initialises and saves it. In a graph without one it is also a global variable, for the user's
    initializer and Saver.
    """
    if tf.executing_eagerly():
        return tf.Variable(value, name=name, trainable=False)
    host, scope = _host(), tf.get_variable_scope().name
    with tf.init_scope(), tf.name_scope(f"{scope}/" if scope else ""):
        collections = [STATE] if host else [STATE, VARIABLES]
        variable = tf.Variable(value, name=name, trainable=False, collections=collections, use_resource=True)
        if host:
            host.add(STATE, [variable])
            if not _ledger().recording:
                host._initialize_new()
    return variable
