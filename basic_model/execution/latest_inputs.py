"""`LatestInputs`: what some placeholders were last fed, by functions, programs or `Session.run`."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.computation import Block
from basic_model.execution.nests import Nest
from basic_model.execution.plan import Plan, plans_of
from basic_model.execution.rehearsal import Rehearsal
from basic_model.execution.rows import Rows
from basic_model.execution.subgraph import Subgraph
from basic_model.execution.watching import WATCHER, ProgramCall
from basic_model.support.nests import leaves_of


class Call(NamedTuple):
    """The latest call of a function or `Session.run`: its fed values by their tensors' names, and its ops."""

    feeds: dict[str, Any]
    subgraph: Subgraph


class LatestInputs:
    """Keeps the inputs of the latest calls on a session that feed any of the `tensors`, which are given by name.

    Noting a call only keeps a reference to its inputs. A program is rehearsed once `calls` asks for what is inside it.
    """

    def __init__(self, session: tf.Session, tensors: Collection[str]) -> None:
        self._session = session
        self._tensors = set(tensors)
        self._rehearses_at_once = False
        # In each of the next three dicts, the latest call comes last.
        self._of_functions: dict[Plan, tuple[Sequence[Any], int]] = {}
        self._of_programs: dict[Block, ProgramCall] = {}
        self._of_session: dict[Hashable, tuple[list[Any], dict[Any, Any]]] = {}
        self._rehearsals: dict[Block, Rehearsal | None] = {}
        self._subgraphs: dict[Hashable, Subgraph] = {}

    @contextmanager
    def watching(self, will_be_asked: bool) -> Iterator[None]:
        """Note the calls that are made within the block.

        Args:
            will_be_asked: Whether `calls` will be called next. If so, a program is rehearsed before it runs. What it
                computes on the way, such as a rollout's advantages, then comes from the same weights as in the real
                call.
        """
        self._rehearses_at_once = will_be_asked
        attributes = vars(self._session)
        own_run, run = attributes.get("run"), self._session.run

        def noting_run(fetches: Nest, feed_dict: Mapping[Any, Any] | None = None, *args: Any, **kwargs: Any) -> Nest:
            if feed_dict:
                self._note_run(list(leaves_of(fetches)), dict(feed_dict))
            return run(fetches, feed_dict, *args, **kwargs)

        attributes["run"] = noting_run
        token = WATCHER.set(self)
        try:
            yield
        finally:
            WATCHER.reset(token)
            del attributes["run"]
            if own_run:
                attributes["run"] = own_run

    def note_call(self, plan: Plan, values: Sequence[Any], n_stacked: int = 0) -> None:
        if n_stacked and not len(values[0]):
            return
        self._of_functions.pop(plan, None)
        self._of_functions[plan] = values, n_stacked

    def note_program(self, call: ProgramCall) -> None:
        if call.session is not self._session:
            return
        self._of_programs.pop(call.block, None)
        self._of_programs[call.block] = call
        if self._rehearses_at_once:
            self._rehearse_programs()

    def calls(self) -> list[Call]:
        """The latest call of each function, and of each kind of `Session.run`. Later ones come last."""
        self._rehearse_programs()
        calls = [self._as_call(key, *noted) for key, noted in self._of_session.items()]
        for plan, (values, n_stacked) in self._of_functions.items():
            if self._is_wanted(plan):
                values = [*map(_last_slice, values[:n_stacked]), *values[n_stacked:]]
                feeds = {tensor.name: value for tensor, value in zip(plan.feeds, values, strict=True)}
                calls.append(Call(feeds, plan.subgraph))
        return calls

    def _note_run(self, fetches: list[Any], feed_dict: dict[Any, Any]) -> None:
        key = tuple(item if isinstance(item, str) else id(item) for item in [*fetches, *feed_dict])
        self._of_session.pop(key, None)
        self._of_session[key] = fetches, feed_dict

    def _as_call(self, key: Hashable, fetches: list[Any], feed_dict: dict[Any, Any]) -> Call:
        graph = self._session.graph
        fed = []
        # A key may be a name, or a nest of tensors such as an LSTM's state.
        for keys, values in feed_dict.items():
            parts = tf.nest.flatten(values) if isinstance(keys, tuple) else [values]
            if isinstance(keys, tuple) and len(parts) != len(tf.nest.flatten(keys)):
                parts = list(values)
            pairs = zip(tf.nest.flatten(keys), parts, strict=False)
            fed += [(graph.as_graph_element(item), part) for item, part in pairs if _is_plain(item)]
        if key not in self._subgraphs:
            results = [graph.as_graph_element(item) for item in fetches if _is_plain(item)]
            self._subgraphs[key] = Subgraph(results, [tensor for tensor, _ in fed])
        return Call({tensor.name: value for tensor, value in fed}, self._subgraphs[key])

    def _rehearse_programs(self) -> None:
        waiting, self._of_programs = self._of_programs, {}
        for block, call in waiting.items():
            if block not in self._rehearsals:
                self._rehearsals[block] = None
                if any(map(self._is_wanted, plans_of(block))):
                    self._rehearsals[block] = Rehearsal(call, self._is_wanted)
            if rehearsal := self._rehearsals[block]:
                for plan, values in rehearsal.run(call.arrays):
                    self.note_call(plan, values)

    def _is_wanted(self, plan: Plan) -> bool:
        return any(tensor.graph is self._session.graph and tensor.name in self._tensors for tensor in plan.feeds)


def _is_plain(item: object) -> bool:
    """Whether a fetch or a feed is one element of the graph, which a sparse tensor isn't."""
    return isinstance(item, str | tf.Tensor | tf.Operation)


def _last_slice(stack: Any) -> Any:
    if isinstance(stack, Rows):
        return np.asarray(stack.source)[np.asarray(stack.numbers)[-1]]
    return stack[-1]
