"""A method of a `GraphEnv`, traced once and checked to be a pure function of its arguments."""

import operator
import pickle
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, NoReturn

import tensorflow.compat.v1 as tf

from basic_model.execution.subgraph import Subgraph, function_references, is_unsaved_random
from basic_model.execution.tracing import packed_like
from basic_model.graph.private_api import OperatorNotAllowedInGraphError
from basic_model.graph.randomness import KEYED_DRAW
from basic_model.support.errors import InputError
from basic_model.support.generators import RandomGenerator, generator_state
from basic_model.support.seeds import GlobalRandomState

_SCOPE_OF_VECTORIZED_MAP = "loop_body"


class PureFunction:
    """`function` takes tensors, and calls `method` of `env`. `specs` describe its results."""

    def __init__(self, env: object, method: str, function: Callable[..., Any], specs: Sequence[Any]) -> None:
        self._name, results, before = f"{type(env).__name__}.{method}", [], _generator_states(env)

        def traced(*inputs: tf.Tensor) -> list[tf.Tensor]:
            with tf.variable_creator_scope(lambda *_, **__: self._refuse("makes a variable", "Keep it in the state")):
                results.append(function(*packed_like(specs, inputs)))
            return tf.nest.flatten(results[0])

        try:
            graph = tf.function(traced, autograph=False).get_concrete_function(*tf.nest.flatten(specs)).graph
        except OperatorNotAllowedInGraphError as error:
            error.add_note(
                f"{self._name} builds a graph for all copies, so Python's `if` can't see values. Use tf.where."
            )
            raise
        if _generator_states(env) != before:
            warnings.warn(
                f"{self._name} draws from NumPy or Python, but is called only once, so every step and episode gets the "
                "same numbers. Draw from its argument `random`, and make constants in the constructor.",
                stacklevel=1,
            )
        self._constants = {inner.name: tf.get_static_value(outer) for outer, inner in graph.captures}
        self._inputs, self._subgraph = [item.name for item in graph.inputs], Subgraph(graph.outputs, graph.inputs)
        self._check(graph)
        self.specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, results[0])

    def __call__(self, *inputs: Any) -> Any:
        given = dict(zip(self._inputs, tf.nest.flatten(inputs), strict=False))
        outputs = self._subgraph.copy(given | {name: tf.constant(value) for name, value in self._constants.items()})
        for output, spec in zip(outputs, tf.nest.flatten(self.specs), strict=True):
            output.set_shape(spec.shape)
        return tf.nest.pack_sequence_as(self.specs, outputs)

    def _check(self, graph: Any) -> None:
        if any(inner.dtype == tf.resource for inner in graph.internal_captures):
            self._refuse("uses a variable", "Keep what changes in the state, and the rest in constants")
        for node in self._subgraph.nodes:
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

    def _refuse(self, fault: str, advice: str) -> NoReturn:
        raise InputError(f"{self._name} {fault}, but must be a pure function of its arguments. {advice}.")


def _generator_states(env: object) -> bytes:
    own = [generator_state(item) for item in vars(env).values() if isinstance(item, RandomGenerator)]
    return pickle.dumps([GlobalRandomState().get_state(), own])


def _times_drawn(nodes: Iterable[tf.NodeDef], bodies: Mapping[str, Iterable[tf.NodeDef]]) -> Counter[str]:
    """For each draw among `nodes` and the functions that they call. A loop counts as two turns."""
    total = Counter[str]()
    for node in nodes:
        *scopes, name = node.name.split("/")
        branches = [_times_drawn(bodies.get(function.name, ()), bodies) for function in function_references(node)]
        times = reduce(operator.or_, branches, Counter([name] * name.startswith(KEYED_DRAW)))
        total += times + times if "While" in node.op or _SCOPE_OF_VECTORIZED_MAP in scopes else times
    return total
