"""A call that has 1.x conds or `tf.random` ops, made in stages.

The bridge takes neither. So a stage first computes the conditions that can be known so far, and has the session make
the random draws, whose kernels hold their state and give a seed's old numbers. The next stage takes the draws as
inputs, and is compiled for the branches that were taken. The last one does the call's own work.
Loops are gone by then (`unroll.py`), and summaries come afterwards (`summaries.py`).
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.backends.bridge.limits import check_ops
from basic_model.execution.backends.callables import Callables, Endpoints
from basic_model.execution.backends.interface import DeclinedError, Executable, Value
from basic_model.execution.backends.native import limits
from basic_model.execution.backends.native.call import (
    NativeCall,
    declined_for_options,
    declining_on_faults,
    native_call,
)
from basic_model.execution.backends.native.tf1.path import Path, has_old_ops, is_in_order, is_old_style
from basic_model.execution.backends.native.tf1.summaries import SummarisedCall, fetches_summaries
from basic_model.execution.backends.native.tf1.unroll import unrolled
from basic_model.execution.backends.session.direct_call import DirectCall
from basic_model.execution.computation import Loop
from basic_model.execution.feeds import Shape, slice_shapes
from basic_model.execution.plan import Plan, handles_of
from basic_model.execution.subgraph import GRAPH_LOCK
from basic_model.graph.private_api import constant_value

# The most pieces of machine code for one plan and one set of shapes, over all its stages and branches.
_MOST_PIECES = 24


@declining_on_faults()
def staged_call(plan: Plan, shapes: Sequence[Shape], n_threads: int) -> Executable:
    """Compile a single call. One without 1.x conds or `tf.random` ops needs only one stage."""
    if fetches_summaries(plan):
        return SummarisedCall(plan, partial(staged_call, shapes=shapes, n_threads=n_threads))
    limits.check_variables(plan.variables)
    if not is_old_style(plan):
        check_ops(plan.subgraph)
        return native_call(plan, shapes, n_threads)
    path = Path(unrolled(plan, shapes) if has_old_ops(plan) or not is_in_order(plan) else plan)
    first = _Stage(path, _PieceCompiler(plan, n_threads))
    return first.piece(shapes) if path.is_complete else _StagedCall(first)


def has_old_loop(plan: Plan) -> bool:
    return any(op.type == "LoopCond" for op in plan.subgraph.ops)


@declining_on_faults()
def unrolled_repeat(plan: Plan, n_stacked: int, shapes: Sequence[Shape], n_threads: int) -> Executable:
    """The `repeat` of a plan with 1.x loops. It can't stop for the session, so the plan must need only one stage."""
    limits.check_call(plan)
    limits.check_variables(plan.variables)
    path = Path(unrolled(plan, slice_shapes(Loop(plan, n_stacked), shapes)))
    if not path.is_complete:
        raise DeclinedError("it has a 1.x cond or a tf.random op")
    return _PieceCompiler(plan, n_threads).compile(path.plan(), shapes, n_stacked)


class _PieceCompiler:
    """Compiles the pieces of code for a call's stages. `plan` is the original, in the session's graph."""

    def __init__(self, plan: Plan, n_threads: int) -> None:
        self.plan = plan
        self._n_threads = n_threads
        self._n_pieces = 0
        self._ops = {op.name: op for op in [*plan.subgraph.ops, *(handle.op for handle in plan.variables)]}

    def original(self, copy: tf.Operation) -> tf.Operation:
        return self._ops[copy.name]

    def compile(self, piece: Plan, shapes: Sequence[Shape], n_stacked: int = 0) -> NativeCall:
        if self._n_pieces >= _MOST_PIECES:
            raise DeclinedError("its conds and random ops have too many outcomes", is_slower=True)
        check_ops(piece.subgraph)
        handles = [self.original(handle.op).outputs[0] for handle in handles_of(piece)]
        call = native_call(Loop(piece, n_stacked) if n_stacked else piece, shapes, self._n_threads, handles)
        self._n_pieces += 1
        return call


class _Stage:
    """A plan as far as some conditions and draws are known."""

    def __init__(self, path: Path, compiler: _PieceCompiler) -> None:
        self.path = path
        self._compiler = compiler
        self._pieces: dict[tuple[Shape, ...], NativeCall] = {}
        self._following: dict[tuple[bool, ...], _Stage] = {}
        self._draw: Callables | None = None

        # The session draws with the original ops, whose kernels have the state.
        draws = list(map(compiler.original, path.draws))
        fed_to_draws = {tensor.name: tensor for op in draws for tensor in op.inputs}
        copies = {
            tensor.name: copy
            for op, copied_op in zip(draws, path.draws, strict=True)
            for tensor, copy in zip(op.inputs, copied_op.inputs, strict=True)
        }
        self._endpoints = Endpoints(list(fed_to_draws.values()), [op.outputs[0] for op in draws], [])

        # What the next stage waits for: the conditions, and the inputs of the draws.
        wanted = [*path.conditions, *copies.values()]
        fed = [tensor.name for tensor in path.feeds]
        values = {tensor.name: constant_value(tensor) for tensor in wanted if tensor.name not in fed}
        constants = {name: np.asarray(value) for name, value in values.items() if value is not None}
        self._constants = list(constants.values())
        self._computed = [tensor for tensor in wanted if tensor.name not in constants and tensor.name not in fed]
        names = [*fed, *constants, *(tensor.name for tensor in self._computed)]
        positions = [names.index(tensor.name) for tensor in wanted]
        self._condition_positions = positions[: len(path.conditions)]
        self._draw_positions = positions[len(path.conditions) :]

    def piece(self, shapes: Sequence[Shape]) -> NativeCall:
        """The compiled code that gives the call's results, or else what the next stage waits for."""
        key = tuple(shapes)
        if key not in self._pieces:
            with GRAPH_LOCK, declining_on_faults():
                plan = self.path.plan() if self.path.is_complete else self.path.plan_for(self._computed)
                self._pieces[key] = self._compiler.compile(plan, shapes)
        return self._pieces[key]

    def advance(self, session: tf.Session, values: list[Any]) -> "_Stage":
        """Run this stage, add its draws to `values`, and return the next stage."""
        known = values + self._constants
        if self._computed:
            known += self.piece([value.shape for value in values]).run(session, values)
        outcomes = tuple([_outcome(known[position]) for position in self._condition_positions])
        if outcomes not in self._following:
            with GRAPH_LOCK, declining_on_faults():
                self._following[outcomes] = _Stage(self.path.after(outcomes), self._compiler)

        if self.path.draws:
            if self._draw is None:
                self._draw = Callables(session, self._endpoints, on_calling_thread=True)
            values += self._draw.run(session, [known[position] for position in self._draw_positions], None, None)
        return self._following[outcomes]

    def original_with_draws(self) -> Plan:
        """The plan in the session's graph, with the draws so far as further inputs."""
        plan = self._compiler.plan
        drawn = [self._compiler.original(op).outputs[0] for op in self.path.drawn]
        return type(plan)([*plan.feeds, *drawn], plan.outputs, plan.updates)


def _outcome(condition: Any) -> bool:
    if condition.ndim:
        raise DeclinedError("a condition of it isn't a scalar")
    return bool(condition)


class _StagedCall:
    """Runs a call stage by stage, starting from `first`."""

    def __init__(self, first: _Stage) -> None:
        self._first = first
        self._declined: str | None = None
        self._in_session: dict[_Stage, DirectCall] = {}

    def run(
        self,
        session: tf.Session,
        values: Sequence[Any],
        options: tf.RunOptions | None = None,
        metadata: tf.RunMetadata | None = None,
    ) -> list[Value]:
        if self._declined:
            raise DeclinedError(self._declined)
        if options is not None or metadata is not None:
            raise declined_for_options()
        stage, known = self._first, list(values)
        try:
            while not stage.path.is_complete:
                stage = stage.advance(session, known)
            return stage.piece([value.shape for value in known]).run(session, known)
        except DeclinedError as error:
            if len(known) == len(values):
                raise
            if not error.is_passing:
                self._declined = str(error)
        return self._finish_in_session(session, stage, known)

    def _finish_in_session(self, session: tf.Session, stage: _Stage, known: list[Any]) -> list[Value]:
        """Finish the call in the session, on the draws so far. Starting over would skip numbers of the stream."""
        if stage not in self._in_session:
            with GRAPH_LOCK:
                self._in_session[stage] = DirectCall(stage.original_with_draws(), session, [])
        return self._in_session[stage].run(session, list(map(np.asarray, known)))
