"""Which computations stay out of native code, as far as that can be told before compiling."""

import math
import os
from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.bridge.limits import check_plans, is_whole_program
from basic_model.execution.backends.bridge.rewrites.convolutions import has_large_convolution
from basic_model.execution.backends.interface import DeclinedError
from basic_model.execution.backends.native import machine
from basic_model.execution.backends.native.emit.threads import MOST_THREADS
from basic_model.execution.computation import Computation
from basic_model.execution.feeds import Shape
from basic_model.execution.plan import Plan, devices_of, handles_of, plans_of
from basic_model.execution.variables import identity_of, is_variable_handle, reader_of, spec_of, writer_of
from basic_model.graph.devices import gpu_in_use
from basic_model.graph.private_api import config_of, is_local_session
from basic_model.support.switches import NO_NATIVE

# For all variables together, an optimizer's too. Beyond that the time goes into the products, and not the calls.
_MOST_WEIGHTS = 2**22
# For a single call, which copies its inputs, and takes about a millisecond an op to compile.
_MOST_FED = 2**20
MOST_OPS = 5000
# Constants become part of the code.
_MOST_GRAPH_BYTES = 2**24


def check_session(session: tf.Session, computation: Computation) -> None:
    """Decline if the process, the session or the device rules native code out."""
    if os.environ.get(NO_NATIVE):
        raise DeclinedError(f"{NO_NATIVE} is set", is_slower=True)
    if not machine.host().is_supported:
        raise DeclinedError("native code is for x86-64 and ARM64", is_slower=True)
    if not is_local_session(session):
        raise DeclinedError("its session is a wrapper, or runs elsewhere", is_slower=True)
    config = config_of(session)
    if config.operation_timeout_in_ms:
        raise DeclinedError("its session has a timeout", is_slower=True)
    if gpu_in_use(config, devices_of(computation)):
        raise DeclinedError("it runs on a GPU", is_slower=True)


def threads_of(session: tf.Session) -> int:
    """The number of threads for native code: the session's, within the cores and `MOST_THREADS`."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = config_of(session).intra_op_parallelism_threads
    return min(wanted if wanted > 0 else cores, cores, MOST_THREADS)


def check_program(computation: Computation) -> None:
    """Decline a loop or a program that is too large, or that has ops or variables which can't be compiled."""
    if isinstance(computation, Plan) and not is_whole_program(computation):
        raise DeclinedError("these few ops gain too little to pay for compiling", is_slower=True)
    _check_size(computation)
    check_plans(computation)
    check_variables(handles_of(computation))


def check_call(plan: Plan) -> None:
    """Decline a single call that is too large. It is quick, as the call may never come often enough to compile."""
    if len(plan.subgraph.ops) > MOST_OPS:
        raise DeclinedError(f"it has over {MOST_OPS} ops, which would take long to compile", is_slower=True)
    _check_size(plan)


def check_inputs(shapes: Sequence[Shape]) -> None:
    if sum(map(math.prod, shapes)) > _MOST_FED:
        raise DeclinedError("its inputs are large", is_slower=True)


def _check_size(computation: Computation) -> None:
    if any(has_large_convolution(plan.subgraph) for plan in plans_of(computation)):
        raise DeclinedError("it has large convolutions, at which TensorFlow's kernels are faster", is_slower=True)
    if any(map(_is_cast_to_half, (node for plan in plans_of(computation) for node in plan.subgraph.nodes))):
        raise DeclinedError("native code has no half precision")
    if sum(node.ByteSize() for plan in plans_of(computation) for node in plan.subgraph.nodes) > _MOST_GRAPH_BYTES:
        raise DeclinedError("its constants are large", is_slower=True)
    shapes = [spec_of(handle).shape for handle in handles_of(computation) if is_variable_handle(handle)]
    if sum(shape.num_elements() or 0 for shape in shapes) > _MOST_WEIGHTS:
        raise DeclinedError("its variables are large", is_slower=True)


def _is_cast_to_half(node: tf.NodeDef) -> bool:
    """Whether the node makes half precision. Lowering would find that too, but only after the bridge's seconds."""
    return node.op == "Cast" and tf.as_dtype(node.attr["DstT"].type) in (tf.float16, tf.bfloat16)


def check_variables(handles: Sequence[tf.Tensor]) -> None:
    for handle in handles:
        name = handle.op.name
        if not is_variable_handle(handle):
            raise DeclinedError(f"its {handle.op.type} op {name!r} has state that isn't a variable")
        if not spec_of(handle).shape.is_fully_defined():
            raise DeclinedError(f"its variable {name!r} has no fixed shape")
        if reader_of(handle) is None or writer_of(handle) is None:
            raise DeclinedError(f"its variable {name!r} has no initializer")
    if len(set(map(identity_of, handles))) < len(handles):
        raise DeclinedError("two of its variables have one shared name")
