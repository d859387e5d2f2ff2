"""A method of a `GraphEnv`, traced once and checked to be a pure function of its arguments."""

import operator
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NoReturn

import tensorflow.compat.v1 as tf

from basic_model.execution.control import call
from basic_model.execution.plan import Glue
from basic_model.execution.subgraph import Subgraph, function_references, is_unsaved_random
from basic_model.graph.private_api import OperatorNotAllowedInGraphError
from basic_model.graph.randomness import KEYED_DRAW
from basic_model.support.errors import InputError
from basic_model.support.seeds import global_random_states

_SCOPE_OF_VECTORIZED_MAP = "loop_body"
_GLOBAL_GENERATORS = "the state of np.random or random"


class PureFunction:
    """Traces `function`, which takes tensors of the given `specs` and calls `method` of `env`.

    Attributes:
        specs: The specs of its results.
    """

    def __init__(self, env: object, method: str, function: Callable[..., Any], specs: Sequence[Any]) -> None:
        self._name = f"{type(env).__name__}.{method}"
        before = _python_state(env)
        graph, self.specs = self._traced(function, specs)
        after = _python_state(env)
        if after != before:
            # That is harmless if it has only noted something, such as the count, which a second call shows.
            second_graph, _ = self._traced(function, specs)
            if changed := _differences(after, _python_state(env)):
                self._refuse_change(changed)
            if _outline(graph) != _outline(second_graph):
                self._refuse_change(_differences(before, after))
        self._constants = [tf.get_static_value(outer) for outer in graph.external_captures]
        self._glue = Glue(graph.inputs, graph.outputs, _assertions(graph), checked_as=self._name)
        self._check(graph)

    def __call__(self, *inputs: Any) -> Any:
        """Run it at this point of a program, which then fails wherever TensorFlow's kernels would."""
        outputs = call(self._glue, [*tf.nest.flatten(inputs), *self._constants])
        return tf.nest.pack_sequence_as(self.specs, outputs)

    def _traced(self, function: Callable[..., Any], specs: Sequence[Any]) -> tuple[Any, Any]:
        """Its graph, and the specs of its results."""
        results = []

        def traced(*inputs: tf.Tensor) -> list[tf.Tensor]:
            with tf.variable_creator_scope(lambda *_, **__: self._refuse("makes a variable", "Keep it in the state")):
                results.append(function(*tf.nest.pack_sequence_as(specs, inputs)))
            return tf.nest.flatten(results[0])

        try:
            graph = tf.function(traced, autograph=False).get_concrete_function(*tf.nest.flatten(specs)).graph
        except OperatorNotAllowedInGraphError as error:
            error.add_note(
                f"{self._name} builds a graph for all copies, so Python's `if` can't see values. Use tf.where."
            )
            raise
        return graph, tf.nest.map_structure(tf.TensorSpec.from_tensor, results[0])

    def _check(self, graph: Any) -> None:
        if any(inner.dtype == tf.resource for inner in graph.internal_captures):
            self._refuse("uses a variable", "Keep what changes in the state, and the rest in constants")
        for node in self._glue.subgraph.nodes:
            if is_unsaved_random(node):
                self._refuse(f"uses tf.random ({node.op})", "Draw from its argument `random`, which a run can repeat")
            if "PyFunc" in node.op:
                self._refuse("calls Python", "Use TensorFlow's ops, or make it a gymnasium.Env")
        definition = graph.as_graph_def()
        bodies = {function.signature.name: function.node_def for function in definition.library.function}
        if max(_times_drawn(definition.node, bodies).values(), default=0) > 1:
            raise InputError(
                f"{self._name} draws from `random` in a loop, a map or a tf.function that it calls again, where each "
                "turn would get the same numbers. Draw them beforehand, with an axis for the turns. To choose among "
                "allowed values, give the others logits of -inf in random.categorical."
            )

    def _refuse_change(self, changed: Sequence[str]) -> NoReturn:
        self._refuse(
            f"changes {' and '.join(changed)} in Python",
            "It isn't called at each step, but only to build a graph. Keep what changes in the state, and draw from "
            "its argument `random`",
        )

    def _refuse(self, fault: str, advice: str) -> NoReturn:
        raise InputError(f"{self._name} {fault}, but must be a pure function of its arguments. {advice}.")


def _python_state(env: object) -> dict[str, bytes]:
    """What a method could change as it is traced, by name."""
    state = {_GLOBAL_GENERATORS: pickle.dumps(global_random_states())}
    for name, value in vars(env).items():
        # A graph's tensor can't be pickled, and TensorFlow itself refuses one that another trace has left behind.
        with suppress(Exception):
            state[f"self.{name}"] = pickle.dumps(value)
    return state


def _differences(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> list[str]:
    return [name for name, value in after.items() if before.get(name) != value]


def _outline(graph: Any) -> list[tuple[str, Any]]:
    """Its ops and constants, without the names that differ from one trace to the next."""
    return [(op.type, op.type == "Const" and op.get_attr("value")) for op in graph.get_operations()]


def _assertions(graph: Any) -> list[tf.Operation]:
    """The ops that check values, themselves or in a branch or function. No result need depend on them."""
    callers = [op for op in graph.get_operations() if op.type == "Assert" or any(function_references(op.node_def))]
    return [op for op in callers if any(node.op == "Assert" for node in Subgraph([op], op.inputs).nodes)]


def _times_drawn(nodes: Iterable[tf.NodeDef], bodies: Mapping[str, Iterable[tf.NodeDef]]) -> Counter[str]:
    """For each draw among `nodes` and the functions that they call. A loop counts as two turns."""
    total = Counter[str]()
    for node in nodes:
        *scopes, name = node.name.split("/")
        branches = [_times_drawn(bodies.get(function.name, ()), bodies) for function in function_references(node)]
        times = reduce(operator.or_, branches, Counter([name] * name.startswith(KEYED_DRAW)))
        total += times + times if "While" in node.op or _SCOPE_OF_VECTORIZED_MAP in scopes else times
    return total
