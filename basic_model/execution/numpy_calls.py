"""Running a small plan many times in a row in NumPy, as acting does during a rollout.

Between two steps of an environment a call of TensorFlow costs several times its arithmetic. So TensorFlow computes
beforehand all that doesn't depend on the inputs' values: the weights once, and the random draws for many calls.
"""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import copy_context
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.call_traits import is_tiny
from basic_model.execution.direct_call import DirectCall
from basic_model.execution.loans import on_loan
from basic_model.execution.numpy_kernels import Kernel, kernel_for
from basic_model.execution.plan import Plan, reads_of, stores_of
from basic_model.execution.repetition import Repetition
from basic_model.execution.xla_limits import why_not_compilable
from basic_model.graph.randomness import are_draw_sites

Arrays = Sequence[np.ndarray]

FEWEST_CALLS = 16  # that pay for the preparing
_MOST_DRAWN = 256  # calls at a time
_MOST_MULTIPLICATIONS = 2**18  # in one product. Past that OpenBLAS starts threads, which spin while the agent learns.


class _Parts(NamedTuple):
    """The tensors that NumPy computes, in order, and those that it takes from TensorFlow."""

    computed: dict[tf.Tensor, Kernel]
    fixed: list[tf.Tensor]
    drawn: list[tf.Tensor]


class NumpyCalls:
    """`numpy_calls_of` makes one. It gives what the plan's direct calls give, within rounding."""

    def __init__(self, plan: Plan, parts: _Parts) -> None:
        order = [*parts.fixed, *parts.drawn, *plan.feeds, *parts.computed]
        places = {tensor.name: index for index, tensor in enumerate(order)}
        self._steps = [(kernel, _picker(places, tensor.op.inputs)) for tensor, kernel in parts.computed.items()]
        self._outputs = _picker(places, plan.outputs)
        self._fixed = DirectCall(Plan(plan.feeds, parts.fixed, []))
        self._draws = _Draws(plan, parts.drawn) if parts.drawn else None

    @contextmanager
    def series(self, session: tf.Session, like: Arrays, count: int) -> Iterator[Callable[[Arrays], list[Any]]]:
        """For about `count` calls on inputs of the shapes of `like`, cast to its types.

        Once something else uses the session, as an environment does in self-play, each call reads and draws for itself.
        The arithmetic stays NumPy's, so that rounding doesn't depend on when that was.
        """
        steps, outputs, dtypes = self._steps, self._outputs, [array.dtype for array in like]
        prepared, lock = self._prepared(session, like, min(count, _MOST_DRAWN)), threading.RLock()

        def end() -> None:
            with lock:
                prepared.close()

        def call(inputs: Arrays) -> list[Any]:
            with lock:
                values = next(prepared, None)
            if values is None:
                values = next(self._prepared(session, like, 1))
            values += map(np.asarray, inputs, dtypes)
            for kernel, operands in steps:
                values.append(kernel(*operands(values)))
            return outputs(values)

        quiet = copy_context()  # as TensorFlow's kernels are, at less cost than `np.errstate` in each call
        quiet.run(np.seterr, all="ignore")
        with on_loan(session, end):
            yield lambda inputs: quiet.run(call, inputs)

    def _prepared(self, session: tf.Session, like: Arrays, length: int) -> Generator[list[Any], None, None]:
        """What each call takes from TensorFlow, in a new list."""
        fixed = self._fixed.run(session, like, None, None)
        while not self._draws:
            yield [*fixed]
        with closing(self._draws.rows(session, like, length)) as draws:
            for drawn in draws:
                yield [*fixed, *drawn]


class _Draws:
    """The tensors that follow from a plan's random counters, for many calls at a time."""

    def __init__(self, plan: Plan, drawn: list[tf.Tensor]) -> None:
        handles, self._count = plan.written_variables(), len(drawn)
        with plan.feeds[0].graph.as_default(), tf.name_scope(None), tf.name_scope("draws"):
            turn = tf.placeholder(tf.int32, [])  # its stack only sets the loop's length
            after = reads_of(handles)
            values = [tf.placeholder(read.dtype, read.shape) for read in after]
            stores = stores_of(handles, values)
        drawing = Plan([turn, *plan.feeds], [*drawn, *after], [])
        self._repetition = Repetition(drawing, 1, DirectCall(drawing))
        self._put_back = DirectCall(Plan(values, [], stores))

    def rows(self, session: tf.Session, like: Arrays, length: int) -> Generator[Arrays, None, None]:
        """Those of each call. Once it is closed, the counters are as if no more had been drawn than were taken."""
        while True:
            stacks, _ = self._repetition.run(session, [np.zeros(length, np.int32), *like], None, None)
            for index, row in enumerate(zip(*stacks[: self._count], strict=True)):
                try:
                    yield row
                except GeneratorExit:
                    if index < length - 1:
                        self._put_back.run(session, [stack[index] for stack in stacks[self._count :]], None, None)
                    return


def numpy_calls_of(plan: Plan, rows: int) -> NumpyCalls | None:
    """For batches of `rows`. None if NumPy lacks one of its ops, or TensorFlow is the quicker."""
    if plan.updates or not is_tiny(plan.subgraph) or why_not_compilable(plan.subgraph):
        return None
    if not are_draw_sites(plan.written_variables()) or (parts := _parts_of(plan)) is None:
        return None
    weights = [tensor.op.inputs[1].shape for tensor in parts.computed if tensor.op.type == "MatMul"]
    if any(not shape.is_fully_defined() or rows * shape.num_elements() > _MOST_MULTIPLICATIONS for shape in weights):
        return None
    return NumpyCalls(plan, parts)


def _parts_of(plan: Plan) -> _Parts | None:
    subgraph, written = plan.subgraph, {handle.name for handle in plan.written_variables()}
    fed = {tensor.name for tensor in plan.feeds}  # and then all that depend on their values
    drawing: set[tf.Operation] = set()
    computed: dict[tf.Tensor, Kernel] = {}
    for op in subgraph.ops:
        if drawing.intersection(subgraph.parents(op)) or written.intersection(tensor.name for tensor in op.inputs):
            drawing.add(op)
        is_fed = [tensor.name in fed for tensor in op.inputs]
        if op.type == "Shape" or not any(is_fed):  # the shapes are the same in each call
            continue
        if op.control_inputs or not op.outputs or (op.type == "Reshape" and is_fed[1]):
            return None
        for output in op.outputs:
            if (kernel := kernel_for(output)) is None:
                return None
            computed[output] = kernel
            fed.add(output.name)
    used = [*(tensor for output in computed for tensor in output.op.inputs), *plan.outputs]
    taken = {tensor.name: tensor for tensor in used if tensor.name not in fed}.values()
    fixed = [tensor for tensor in taken if tensor.op not in drawing]
    return _Parts(computed, fixed, [tensor for tensor in taken if tensor.op in drawing])


def _picker(places: dict[str, int], tensors: Sequence[tf.Tensor]) -> Callable[[list[Any]], Any]:
    """It gives a sequence, even of one."""
    indices = [places[tensor.name] for tensor in tensors]
    return itemgetter(*indices) if len(indices) > 1 else itemgetter(slice(indices[0], indices[0] + 1))
