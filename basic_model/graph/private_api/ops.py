"""Facts about ops that TensorFlow keeps private, and the conds, loops and function graphs of TensorFlow 2."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.core.framework.op_def_pb2 import OpDef
from tensorflow.python.framework import errors_impl, func_graph, op_def_registry, smart_cond
from tensorflow.python.ops import cond_v2, handle_data_util, while_v2

# Names the ops that a node must share a device with, and so ties it to the graph that it was built in.
COLOCATION_ATTRIBUTE = "_class"
# Has the session turn a cond or loop into the Switch and Merge ops of TensorFlow 1.x.
LOWERING_ATTRIBUTE = "_lower_using_switch_merge"
# Names the gradient of a function call. The name has a number, which counts through the whole process.
GRADIENT_ATTRIBUTE = "_gradient_op_type"
# A function's hint of the shape of each argument.
INPUT_SHAPES_ATTRIBUTE = "_input_shapes"

# Only TensorFlow 2 exports it, and under the runner `tensorflow` is 1.15's.
OperatorNotAllowedInGraphError = errors_impl.OperatorNotAllowedInGraphError


def is_stateful(op: tf.Operation) -> bool:
    return op._is_stateful


def takes_reference(op: tf.Operation, position: int) -> bool:
    """Whether this input is a reference variable itself, which the op may change, and not only its value."""
    return op._input_types[position]._is_ref_dtype


def read_only_inputs(op: tf.Operation) -> Sequence[int]:
    """Which variables, by input position, a cond, loop or function call is known only to read."""
    try:
        return op.get_attr("_read_only_resource_inputs")
    except ValueError:
        return ()


def number_in_graph(op: tf.Operation) -> int:
    """The `version` that its graph had once the op was added."""
    return op._id


def op_definition(op_type: str) -> OpDef:
    """The arguments and attributes of a registered op."""
    return op_def_registry.get(op_type)


def constant_value(tensor: tf.Tensor) -> Any:
    """A tensor's value if constants and static shapes decide it, and otherwise None. It runs the ops behind it."""
    return smart_cond.smart_constant_value(tensor)


def copy_of_op(op: tf.Operation) -> tf.Operation:
    """A new op of the current graph, which computes the same from the same inputs."""
    attributes = dict(op.node_def.attr)
    copy = tf.get_default_graph()._create_op_internal(op.type, list(op.inputs), attrs=attributes)
    for original, output in zip(op.outputs, copy.outputs, strict=True):
        handle_data_util.copy_handle_data(original, output)
    return copy


def function_graph(name: str) -> tf.Graph:
    """A graph like that of a `tf.function`. Its `captures` are the tensors that its ops take from other graphs."""
    return func_graph.FuncGraph(name)


def functional_cond(condition: tf.Tensor, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`tf.cond` as one op, also where TensorFlow 1.x control flow is switched on."""
    return cond_v2.cond_v2(condition, then, otherwise)


def loop_gradients(loop: tf.Operation, *gradients: tf.Tensor | None) -> list[tf.Tensor | None]:
    """The gradients of a 2.x loop's inputs, from those of its outputs. This gives the loop more outputs."""
    return while_v2._WhileGrad(loop, *gradients)


def finish_within_turn(op: tf.Operation) -> None:
    """Have each loop around `op`, which is in the default graph, start its next turn only once that has run.

    A session overlaps the turns of a loop wherever no data flows between them.
    """
    graph = op.graph
    flow = op._control_flow_context
    while flow is not None:
        if flow.IsWhileContext():
            flow._parallel_iterations = 1
            for entry in graph.get_operations():
                if entry.type in ("Enter", "RefEnter") and entry._control_flow_context is flow:
                    entry._set_attr("parallel_iterations", tf.AttrValue(i=1))
        flow = flow.outer_context

    def wait_for_state(body: func_graph.FuncGraph) -> None:
        stateful = [item for item in body.get_operations() if item._is_stateful]
        body.control_outputs = list(dict.fromkeys([*body.control_outputs, *stateful]))

    # The conds and loops between `op` and an outer body have no op yet.
    while isinstance(graph, func_graph.FuncGraph) and graph._scope_exit_callbacks is not None:
        graph._add_scope_exit_callback(partial(wait_for_state, graph))
        graph = graph.outer_graph
