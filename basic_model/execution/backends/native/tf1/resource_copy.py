"""Copying the ops of a 1.x plan into a new graph, with resource variables in place of its reference variables."""

from collections import defaultdict
from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.interface import DeclinedError
from basic_model.execution.node_defs import node_name
from basic_model.execution.ordering import accesses
from basic_model.execution.plan import PlainRun, Plan
from basic_model.execution.variables import is_reference_variable, spec_of
from basic_model.graph.private_api import COLOCATION_ATTRIBUTE, op_definition, takes_reference

SWITCHES = ("Switch", "RefSwitch")
MERGES = ("Merge", "RefMerge")
# These give the very buffer that they get. So behind one, a reference variable still shows its later changes.
_PASSING = ("Identity", "RefIdentity", "StopGradient")
# These may give that buffer too, or a part of it, in another shape.
_VIEWING = (*_PASSING, *SWITCHES, *MERGES, "Reshape", "ExpandDims", "Squeeze", "Slice", "StridedSlice", "Unpack")
# Any other op that changes a reference has a twin whose name starts with "Resource".
_ASSIGNMENTS = {"Assign": "AssignVariableOp", "AssignAdd": "AssignAddVariableOp", "AssignSub": "AssignSubVariableOp"}


def is_write(op: tf.Operation) -> bool:
    """Whether the op may change a variable."""
    if op.type in (*SWITCHES, *MERGES, *_PASSING):
        return False
    changes_reference = any(takes_reference(op, position) for position in range(len(op.inputs)))
    return changes_reference or any(writes for _, writes in accesses(op))


class ResourceCopy:
    """Builds the new graph, op by op. Ops use each variable in the order in which they are added."""

    def __init__(self, plan: Plan, feeds: Sequence[tf.Tensor]) -> None:
        self._definition = plan.subgraph.definition()
        del self._definition.node[:]
        # For each of the original's tensors, the copy's, if that has another name.
        self._names: dict[str, str] = {}
        # For each tensor that is a handle, or stands for a reference variable: the variable.
        self._handles: dict[str, tf.Tensor] = {}
        self._last_write: dict[str, list[str]] = defaultdict(list)
        self._reads: dict[str, list[str]] = defaultdict(list)
        # For each tensor that may be a view of a reference variable: that variable, and its last write before the view.
        self._views: dict[str, tuple[str, list[str]]] = {}

        for handle in plan.variables:
            spec = spec_of(handle)
            node = self._typed_node(handle.op.name, "VarHandleOp", spec.dtype)
            node.attr["shape"].shape.CopyFrom(spec.shape.as_proto())
            self._handles[handle.name] = handle
        self._feeds = [f"stage/input_{number}:0" for number in range(len(feeds))]
        for feed, name in zip(feeds, self._feeds, strict=True):
            node = self._typed_node(name.removesuffix(":0"), "Placeholder", feed.dtype)
            node.attr["shape"].shape.CopyFrom(feed.shape.as_proto())
            self._names[feed.name] = name
        self._fed = set(self._names)

    def add(self, op: tf.Operation, inputs: Sequence[tf.Tensor], waits: Sequence[str]) -> None:
        """Copy an op. `inputs` are those that it uses, and `waits` the names of the ops that must run before it."""
        first = self._handles.get(inputs[0].name) if inputs else None
        passes_on = op.type in (*SWITCHES, *MERGES) or (op.type in _PASSING and first is not None)
        # A tensor that stands for a variable has no value in the copy, but its op still has to be waited for.
        waits = [*waits, *(item.op.name for item in inputs if item.name in self._handles)]
        outputs = [tensor.name for tensor in op.outputs if tensor.name not in self._fed]
        if op.type in _VIEWING:
            self._note_views(inputs[0], outputs)
        if passes_on:
            if op.type in MERGES and op.outputs[1].consumers():
                raise DeclinedError(f"it asks which branch has reached {op.name!r}")
            self._pass_on(op, inputs[0], outputs, waits)
            return

        node = tf.NodeDef()
        node.CopyFrom(op.node_def)
        node.device = ""
        node.attr.pop(COLOCATION_ATTRIBUTE, None)
        del node.input[:]
        used = []
        for position, tensor in enumerate(inputs):
            handle = self._handles.get(tensor.name)
            if handle is not None and (tensor.dtype == tf.resource or takes_reference(op, position)):
                node.input.append(handle.name)
                used.append(handle.name)
            else:
                node.input.append(self._value(tensor, f"{op.name}/stage_read_{position}", waits))
        if first is not None and takes_reference(op, 0):
            _make_resource_op(node)
            self._handles.update(dict.fromkeys(outputs, first))
        waits += [name for handle in used for name in self._in_turn(node.name, handle, is_write(op))]
        node.input.extend(f"^{name}" for name in dict.fromkeys(waits) if name != node.name)
        self._definition.node.append(node)

    def finished(self, outputs: Sequence[tf.Tensor]) -> Plan:
        """The copy as a plan. A reference variable that is fetched shows all that the call has done to it."""
        names = [self._value(tensor, f"stage/output_{number}", []) for number, tensor in enumerate(outputs)]
        graph = tf.Graph()
        with graph.as_default():
            tf.import_graph_def(self._definition, name="")
        feeds, fetches = ([graph.get_tensor_by_name(name) for name in group] for group in (self._feeds, names))
        used = {node_name(name) for node in self._definition.node for name in node.input}
        unused = [graph.get_operation_by_name(node.name) for node in self._definition.node if node.name not in used]
        return PlainRun(feeds, fetches, [op for op in unused if op.type not in ("Placeholder", "VarHandleOp")])

    def _note_views(self, source: tf.Tensor, outputs: Sequence[str]) -> None:
        view = self._views.get(source.name)
        if source.name in self._handles:
            handle = self._handles[source.name]
            view = (handle.name, self._last_write[handle.name]) if is_reference_variable(handle) else None
        if view:
            self._views.update(dict.fromkeys(outputs, view))

    def _pass_on(self, op: tf.Operation, source: tf.Tensor, outputs: Sequence[str], waits: Sequence[str]) -> None:
        node = self._definition.node.add(name=op.name, op="NoOp")
        if source.name in self._handles:
            self._handles.update(dict.fromkeys(outputs, self._handles[source.name]))
        else:
            node.op = "Identity"
            node.attr["T"].type = source.dtype.base_dtype.as_datatype_enum
            node.input.append(self._names.get(source.name, source.name))
            self._names.update(dict.fromkeys(outputs, f"{op.name}:0"))
        node.input.extend(f"^{name}" for name in dict.fromkeys(waits))

    def _value(self, tensor: tf.Tensor, name: str, waits: Sequence[str]) -> str:
        """The copy's name for a tensor. A reference variable is read anew for each op that takes it."""
        handle = self._handles.get(tensor.name)
        if handle is None:
            variable, last_write = self._views.get(tensor.name, ("", []))
            if self._last_write[variable] != last_write:
                raise DeclinedError(f"it uses {tensor.name!r} after changing {variable!r}, of which that may be a view")
            return self._names.get(tensor.name, tensor.name)
        read = self._typed_node(name, "ReadVariableOp", tensor.dtype)
        earlier = [*waits, tensor.op.name, *self._in_turn(name, handle.name, writes=False)]
        read.input.extend([handle.name, *(f"^{other}" for other in dict.fromkeys(earlier))])
        return f"{name}:0"

    def _in_turn(self, name: str, handle: str, writes: bool) -> list[str]:
        """Notes that a node uses a variable, and gives the nodes that it must wait for."""
        earlier = self._last_write[handle]
        if writes:
            earlier = earlier + self._reads.pop(handle, [])
            self._last_write[handle] = [name]
        else:
            self._reads[handle].append(name)
        return earlier

    def _typed_node(self, name: str, op_type: str, dtype: tf.DType) -> tf.NodeDef:
        node = self._definition.node.add(name=name, op=op_type)
        node.attr["dtype"].type = dtype.base_dtype.as_datatype_enum
        return node


def _make_resource_op(node: tf.NodeDef) -> None:
    twin = op_definition(_ASSIGNMENTS.get(node.op, f"Resource{node.op}"))
    if twin is None:
        raise DeclinedError(f"native code has no {node.op} op, as at {node.name!r}")
    node.op = twin.name
    if "T" in node.attr:
        node.attr["dtype"].type = node.attr["T"].type
    for name in set(node.attr) - {attribute.name for attribute in twin.attr}:
        del node.attr[name]
