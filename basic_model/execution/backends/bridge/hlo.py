"""A computation as a module of HLO, for a compiler other than XLA."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from basic_model.execution.backends.bridge.lowering import Lowering, bridge_said
from basic_model.execution.backends.bridge.rewrites import REWRITES
from basic_model.execution.backends.interface import DeclinedError
from basic_model.execution.computation import Computation, Loop
from basic_model.execution.feeds import Shape
from basic_model.execution.plan import handles_of
from basic_model.graph.private_api import HloModule, unoptimised_hlo


class Bridged(NamedTuple):
    """A computation as HLO, with the message for each of its requirements.

    The module takes the inputs, and then the variables of `handles_of`. It gives the outputs, `Lowering.unmet`, and the
    value of each variable. The loop of a `repeat` has a further first input, with the number of its slices that count.
    """

    module: HloModule
    requirements: list[str]


def to_hlo(computation: Computation, shapes: Sequence[Shape]) -> Bridged:
    """Turn a computation into HLO for inputs of these shapes. It adds nothing to the computation's graph.

    Raises:
        DeclinedError: The bridge refuses it, or would give something else than TensorFlow's kernels.
    """
    handles = handles_of(computation)
    specs = [tf.TensorSpec(shape, spec.dtype) for shape, spec in zip(shapes, computation.input_specs, strict=True)]
    is_repeat = isinstance(computation, Loop) and computation.n_stacked > 0
    requirements: list[str] = []

    def whole(*inputs: tf.Tensor) -> list[tf.Tensor]:
        # A function takes what it captures in the order of first use.
        variables = [tf.identity(handle) for handle in handles]
        lowering = Lowering(REWRITES, requirements)
        if is_repeat:
            outputs = lowering.outputs(computation, inputs[1:], limits=inputs[0])
        else:
            outputs = lowering.outputs(computation, inputs)
        with tf.control_dependencies([lowering.unmet]):
            dtypes = [handle.op.get_attr("dtype") for handle in handles]
            values = [
                tf.raw_ops.ReadVariableOp(resource=item, dtype=dtype)
                for item, dtype in zip(variables, dtypes, strict=True)
            ]
        return [*outputs, lowering.unmet, *values]

    if is_repeat:
        specs.insert(0, tf.TensorSpec([1], tf.int32))
    try:
        return Bridged(unoptimised_hlo(whole, specs, partial(_stand_ins, handles)), requirements)
    except (ValueError, TypeError, tf.errors.OpError) as error:
        raise DeclinedError(bridge_said(error)) from None


def _stand_ins(handles: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """New variables of the same types and shapes."""
    stand_ins = []
    for number, handle in enumerate(handles):
        dtype, shape = handle.op.get_attr("dtype"), handle.op.get_attr("shape")
        variable = tf.raw_ops.VarHandleOp(dtype=dtype, shape=shape, shared_name=f"stand_in_{number}")
        zeros = tf.zeros(shape, dtype)
        tf.raw_ops.AssignVariableOp(resource=variable, value=zeros)
        stand_ins.append(variable)
    return stand_ins
