"""From a computation to machine code, step by step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from basic_model.execution.backends.bridge.hlo import to_hlo
from basic_model.execution.backends.interface import DeclinedError
from basic_model.execution.backends.native.emit.module import emit
from basic_model.execution.backends.native.fuse import fuse
from basic_model.execution.backends.native.kernels import Array, Routine, kernels_in
from basic_model.execution.backends.native.lay_out import lay_out
from basic_model.execution.backends.native.lower.module import lower
from basic_model.execution.backends.native.machine import Processor, machine_code
from basic_model.execution.backends.native.merge import merge
from basic_model.execution.computation import Computation
from basic_model.execution.feeds import Shape
from basic_model.execution.plan import Plan, handles_of

# Libraries that pack their operands, and use many threads, are faster beyond these.
_MOST_WEIGHTS_IN_A_PRODUCT = 2**17
_MOST_STEPS_OF_A_CALL = 2**28
_MOST_UNUSED_WEIGHTS = 2**17
# The arena stays for as long as the code does.
_MOST_ARENA_BYTES = 2**29


@dataclass
class Slot:
    """Where an input or an output lies in the arena. The strides and the offset count bytes."""

    dtype: str
    shape: list[int]
    strides: list[int]
    offset: int


@dataclass
class Compiled:
    """Machine code, and how to call it. It takes the variables in the order of `handles_of`."""

    code: bytes
    n_threads: int
    arena_size: int
    inputs: list[Slot]
    outputs: list[Slot]
    changed_variables: list[int]
    requirements: list[str]


def compile_for(processor: Processor, computation: Computation, shapes: Sequence[Shape], n_threads: int) -> Compiled:
    """Compile a computation for inputs of these shapes.

    Raises:
        DeclinedError: It can't be done, or another back end would be faster.
    """
    module, requirements = to_hlo(computation, shapes)
    graph = lower(module, len(handles_of(computation)), len(computation.output_specs))
    pairs = list(zip(graph.variables, graph.new_values, strict=True))
    if any(variable.shape != value.shape for variable, value in pairs):
        raise DeclinedError("it gives a variable another shape")
    routine = fuse(graph)
    merge(routine)
    _check_work(routine, is_one_call=isinstance(computation, Plan))
    arena_size = lay_out(routine)
    if arena_size > _MOST_ARENA_BYTES:
        raise DeclinedError("its arrays are large", is_slower=True)
    text, threads_used = emit(routine, processor, n_threads)
    return Compiled(
        code=machine_code(text, processor),
        n_threads=threads_used,
        arena_size=arena_size,
        inputs=list(map(_slot, routine.inputs)),
        outputs=list(map(_slot, routine.outputs)),
        changed_variables=[position for position, (variable, value) in enumerate(pairs) if value is not variable],
        requirements=requirements,
    )


def _check_work(routine: Routine, is_one_call: bool) -> None:
    """Decline work that TensorFlow's kernels do faster."""
    kernels = list(kernels_in(routine.statements))
    for kernel in kernels:
        # A product's axes are its batch, and then three of which the longest counts as the rows.
        if kernel.is_product and math.prod(sorted(kernel.sizes[1:])[:2]) > _MOST_WEIGHTS_IN_A_PRODUCT:
            raise DeclinedError("its matrix products are large", is_slower=True)
    if not is_one_call:
        return
    n_steps = sum(math.prod(kernel.sizes) for kernel in kernels)
    if n_steps > _MOST_STEPS_OF_A_CALL:
        raise DeclinedError("it has enough work for many threads", is_slower=True)
    # If the session trains such a table, as it does with Adam, all of it would be copied for each lookup.
    if sum(buffer.size for buffer in routine.variables) > n_steps + _MOST_UNUSED_WEIGHTS:
        raise DeclinedError("it uses only a few rows of a large variable", is_slower=True)


def _slot(array: Array) -> Slot:
    dtype = array.buffer.dtype
    strides = [stride * dtype.itemsize for stride in array.strides]
    return Slot(dtype.str, list(array.shape), strides, array.buffer.offset)
