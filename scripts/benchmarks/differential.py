"""Every back end against `Session.run`, on seeded random graphs. Prints each difference, then the counts.

Equal means: the same shapes and types, the same integers, NaN and infinities in the same places, and other floats
within 1e-4 × (1 + |expected|), for the outputs and for the variables afterwards. Where `Session.run` raises, so must
they. An entry is let off as ill-conditioned if `Session.run`'s own value fails that test once the ops that round are
disturbed by about 1e-6. Grappler changes some results with NaN, so `Session.run` without it counts as right too.

Each graph is called in one way: as a function, by `Session.run`, by `repeat` or in a program. Native code runs both
for this processor and for AVX2, and some is also generated for ARM. With BASIC_MODEL_NO_NATIVE=1, XLA and the session
back end are compared in its place.
"""

import argparse
import faulthandler
import gc
import inspect
import itertools
import multiprocessing
import os
import sys
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model import InputError
from basic_model.execution import Function, Program, fast_session, scan
from basic_model.execution.backends.native import backend, cache, call, compiler, limits, machine
from basic_model.execution.backends.native.emit import threads
from basic_model.execution.backends.session.direct_call import DirectCall
from basic_model.execution.functions import frequent
from basic_model.execution.runner import Runner
from basic_model.support.switches import NO_NATIVE
from scripts.benchmarks.guard_pages import guarded
from scripts.benchmarks.loop_graphs import LoopGraph
from scripts.benchmarks.old_style_graphs import OldStyleGraph
from scripts.benchmarks.random_graphs import RandomGraph
from scripts.benchmarks.tensor_graphs import TensorGraph

TOLERANCE = 1e-4
FAMILIES = {"table": RandomGraph, "1.x": OldStyleGraph, "tensors": TensorGraph, "loops": LoopGraph}
ARM = machine.Processor("aarch64-unknown-linux-gnu", "generic", "+neon")
NATIVE_GRAPHS = "graphs run natively"

_NOISY_RUNS = 24
_LOOP_GRAPH_PERIOD = 20
_GRAPHS_IN_A_PROCESS = 2000
_ORDINARY_RUN = inspect.unwrap(tf.Session.run)
Stack = list[np.ndarray]
# Gives the outputs for each slice.
Way = Callable[[Stack], list[Stack]]


class Outcome(NamedTuple):
    """`arrays`: each output of each call, and then the variables. Empty after an error."""

    arrays: list[np.ndarray]
    error: str | None = None


class Case(NamedTuple):
    """`ops` and `update` are as for `RandomGraph`. `way` is "function", "run", "repeat" or "program"."""

    seed: int
    ops: Sequence[str] = ()
    update: str | None = None
    family: str = "table"
    way: str = "function"
    # With more than one, even small kernels are shared among them.
    n_threads: int = 1
    is_also_for_arm: bool = False
    is_guarded: bool = False

    def graph(self, noisy: bool = False) -> RandomGraph:
        return FAMILIES[self.family](self.seed, self.ops, self.update, noisy)


def case_of(seed: int) -> Case:
    """The case that a seed stands for. A loop takes longest to compile, so few cases have one."""
    rng = np.random.default_rng([seed, 1])
    family = str(rng.choice(["table", "1.x", "tensors"], p=[0.42, 0.16, 0.42]))
    shares = [0.35, 0.65, 0, 0] if family == "1.x" else [0.82, 0.1, 0.06, 0.02]
    if os.environ.get(NO_NATIVE):
        shares = [0.1, 0.1, 0.6, 0.2] if family != "1.x" else shares
    way = str(rng.choice(["function", "run", "repeat", "program"], p=shares))
    n_threads = int(rng.choice([1, 2, 3, 4], p=[0.76, 0.12, 0.04, 0.08]))
    if seed % _LOOP_GRAPH_PERIOD == _LOOP_GRAPH_PERIOD - 1:
        family, way = "loops", str(rng.choice(["function", "run", "repeat", "program"], p=[0.2, 0.1, 0.5, 0.2]))
    return Case(seed, family=family, way=way, n_threads=n_threads, is_also_for_arm=seed % 16 == 0)


def processors() -> dict[str, machine.Processor]:
    """The processors whose code can run on this machine, by name."""
    host = machine.host()
    if "+avx2" not in host.features.split(",") or os.environ.get(NO_NATIVE):
        return {"host": host}
    return {"host": host, "AVX2": machine.Processor(host.triple, "haswell", "+avx2,+fma,+f16c,+bmi,+bmi2")}


def compare(case: Case) -> tuple[Counter[str], list[str]]:
    """Which back ends took the calls of this graph, and the differences."""
    try:
        graph = case.graph()
    except (ValueError, TypeError, IndexError, AttributeError, tf.errors.InvalidArgumentError):
        return Counter(["graphs that TensorFlow refuses to build"]), []
    reference = _Reference(case, graph)
    counts = Counter(["graphs"])
    differences: list[str] = []
    ran_natively = []
    with _compiling_afresh(case, counts), _changing_over_early(case, graph), _sharing_kernels(case.n_threads):
        for turn, (name, processor) in enumerate(processors().items()):
            guards = guarded(at_ends=(case.seed + turn) % 2 == 0) if case.is_guarded else nullcontext()
            with mock.patch.object(machine, "host", return_value=processor), guards:
                backends, found = _run_and_compare(case, graph, reference, counts)
            differences += [f"for {name}, {text}" for text in found]
            counts.update(f"calls by {case.way} on {backend_name}" for backend_name in backends)
            ran_natively.append("native" in backends)
            if not ran_natively[-1]:
                break
    counts.update([NATIVE_GRAPHS, f"{NATIVE_GRAPHS}, of the family {case.family}"] * all(ran_natively))
    return counts, [f"{case}, {graph.names}, update {graph.update}: {text}" for text in differences]


def _run_and_compare(
    case: Case, graph: RandomGraph, reference: "_Reference", counts: Counter[str]
) -> tuple[list[str], list[str]]:
    """The back end of each call, and the differences."""
    with (
        _session(graph, graph.uses_grappler, fast_session.FastSession) as session,
        warnings.catch_warnings(record=True, action="always") as caught,
        _recording_backends() as backends,
    ):
        way = _way(case, graph, session)
        outcomes = [_outcome(graph, session, way, stack) for stack in reference.stacks]
    differences = [
        f"stack {number}: {difference}"
        for number, found in enumerate(outcomes)
        if (difference := reference.unexcused_difference(number, found, counts))
    ]
    n_warnings = sum("repeat runs call by call" in str(warning.message) for warning in caught)
    has_fallen_back = case.way == "repeat" and "session" in backends
    if n_warnings != has_fallen_back and not any("convolution" in name for name in graph.names):
        differences.append(f"{n_warnings} warnings")
    return backends, differences


def _way(case: Case, graph: RandomGraph, session: tf.Session) -> Way:
    if case.way == "run":
        return _by_session(graph, session, fast_session.FastSession.run)
    function = Function(graph.inputs, graph.outputs, graph.updates, session=session)
    if case.way == "function":
        return _by_calls(function if graph.has_draws else frequent(function))
    if case.way == "repeat":
        return _by_stacks(function.repeat)

    def each_slice(*stacks: tf.Tensor) -> list[tf.Tensor]:
        def step(index: tf.Tensor, _: None) -> tuple[None, list[tf.Tensor]]:
            return None, function(*(tf.gather(stack, index) for stack in stacks))

        return scan(step, None, stacks[0].shape[0])[1]

    return _by_stacks(Program(session, each_slice))


class _Reference:
    """The `stacks` to feed a graph, and what a plain session gives for them."""

    def __init__(self, case: Case, graph: RandomGraph) -> None:
        self._case = case
        self.stacks: list[Stack] = []
        self._expected: list[Outcome] = []
        with _session(graph, graph.uses_grappler) as session:
            for stack in graph.stacks():
                self.stacks.append(stack)
                self._expected.append(_outcome(graph, session, _by_session(graph, session), stack))
                # The other stacks have the same shapes as the first. And a call that fails may or may not have drawn.
                if self._expected[-1].error and (len(self.stacks) == 1 or graph.has_draws):
                    break

    def unexcused_difference(self, number: int, found: Outcome, counts: Counter[str]) -> str | None:
        expected = self._expected[number]
        if not _difference(expected, found, []):
            return None
        if not _difference(next(self._outcomes(self._without_grappler, number)), found, []):
            counts["results that Grappler changes"] += 1
            return None
        noisy: list[Outcome] = []
        for outcome in itertools.islice(self._outcomes(self._noisy, number), _NOISY_RUNS):
            noisy.append(outcome)
            if not _difference(expected, found, noisy):
                counts["ill-conditioned results"] += 1
                return None
        return _difference(expected, found, noisy)

    @cached_property
    def _without_grappler(self) -> RandomGraph:
        with _functions_without_grappler():
            return self._case.graph()

    @cached_property
    def _noisy(self) -> RandomGraph:
        return self._case.graph(noisy=True)

    def _outcomes(self, graph: RandomGraph, number: int) -> Iterator[Outcome]:
        """Run one stack again and again. If the graph draws, the earlier stacks run first, to advance its streams."""
        first = 0 if graph.has_draws else number
        while True:
            with _session(graph, uses_grappler=False) as session:
                way = _by_session(graph, session)
                outcomes = [_outcome(graph, session, way, stack) for stack in self.stacks[first : number + 1]]
            yield outcomes[-1]


@contextmanager
def _compiling_afresh(case: Case, counts: Counter[str]) -> Iterator[None]:
    """Leaves out the cache on disk. Making HLO takes most of the time, so all processors share that."""
    modules: dict[tuple[object, ...], Any] = {}
    to_hlo, compile_for = compiler.to_hlo, compiler.compile_for

    def shared_hlo(computation: Any, shapes: Sequence[Any]) -> Any:
        key = (*cache._described(computation), *shapes)
        if key not in modules:
            modules[key] = to_hlo(computation, shapes)
        return modules[key]

    def compile_also_for_arm(processor: machine.Processor, *arguments: Any) -> compiler.Compiled:
        compiled = compile_for(processor, *arguments)
        if case.is_also_for_arm and "graphs generated for ARM" not in counts:
            compile_for(ARM, *arguments)
            counts["graphs generated for ARM"] = 1
        return compiled

    with (
        mock.patch.object(compiler, "to_hlo", shared_hlo),
        mock.patch.object(call, "compile_for", compile_also_for_arm),
        mock.patch.object(call, "cached", lambda computation, details, compile_it: compile_it()),
    ):
        yield


@contextmanager
def _sharing_kernels(n_threads: int) -> Iterator[None]:
    with (
        mock.patch.object(limits, "threads_of", return_value=n_threads),
        mock.patch.multiple(threads, _FEWEST_MULTIPLICATIONS=64, _FEWEST_ELEMENTS=64),
    ):
        yield


@contextmanager
def _changing_over_early(case: Case, graph: RandomGraph) -> Iterator[None]:
    """Native code takes the first call. But a stream of draws first serves one call in each of the other ways.

    That holds only for `Session.run`. In the session, a function may run a copy of its ops, with a stream of its own.
    """
    n_calls = int(graph.has_draws and case.way == "run")
    with (
        mock.patch.multiple(fast_session, _FIRST_ORDINARY_CALLS=n_calls, _OPS_FOR_EACH_CALL=sys.maxsize),
        mock.patch.multiple(backend, FIRST_CALLS=n_calls, _OPS_FOR_EACH_CALL=sys.maxsize),
    ):
        yield


@contextmanager
def _recording_backends() -> Iterator[list[str]]:
    """For each outermost call that succeeds, the back end that has finished it."""
    names: list[str] = []
    run = Runner.run
    depth = 0

    def recording_run(runner: Runner, *arguments: Any) -> Any:
        nonlocal depth
        in_session.reset_mock()
        depth += 1
        try:
            results = run(runner, *arguments)
        finally:
            depth -= 1
        if call.FAILED in str(runner.latest):
            raise RuntimeError(f"The back end has hidden a fault of its own: {runner.latest}")
        if not depth:
            names.append("session" if in_session.called else runner.latest.backend)
        return results

    in_session = mock.Mock(wraps=DirectCall.run)
    with (
        mock.patch.object(Runner, "run", recording_run),
        mock.patch.object(DirectCall, "run", lambda *arguments: in_session(*arguments)),
    ):
        yield names


def _session(graph: RandomGraph, uses_grappler: bool, kind: type[tf.Session] = tf.Session) -> tf.Session:
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = not uses_grappler
    return kind(graph=graph.graph, config=config)


@contextmanager
def _functions_without_grappler() -> Iterator[None]:
    """Turn Grappler off for calls of a `tf.function`, which carry a config of their own besides the session's."""
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})


def _by_session(graph: RandomGraph, session: tf.Session, run: Callable[..., Any] = _ORDINARY_RUN) -> Way:
    def one_call(*values: np.ndarray) -> Stack:
        return run(session, [graph.outputs, graph.updates], dict(zip(graph.inputs, values, strict=True)))[0]

    return _by_calls(one_call)


def _by_calls(run: Callable[..., Stack]) -> Way:
    return lambda stack: [run(*values) for values in zip(*stack, strict=True)]


def _by_stacks(run: Callable[..., Stack]) -> Way:
    return lambda stack: [list(row) for row in zip(*run(*stack), strict=True)]


def _outcome(graph: RandomGraph, session: tf.Session, run: Way, stack: Stack) -> Outcome:
    _ORDINARY_RUN(session, graph.initializer)
    try:
        rows = run(stack)
    except (tf.errors.OpError, InputError) as error:
        return Outcome([], " ".join(getattr(error, "message", str(error)).rpartition("Node: ")[2].split())[:200])
    variables = _ORDINARY_RUN(session, graph.variables)
    return Outcome([np.array(value) for row in [*rows, variables] for value in row])


def _difference(expected: Outcome, found: Outcome, noisy: Sequence[Outcome]) -> str | None:
    if expected.error or found.error:
        return None if expected.error and found.error else f"error {found.error!r}, expected {expected.error!r}"
    for index, (wanted, array) in enumerate(zip(expected.arrays, found.arrays, strict=True)):
        if (array.shape, array.dtype) != (wanted.shape, wanted.dtype):
            return f"array {index} is {array.dtype}{array.shape}, expected {wanted.dtype}{wanted.shape}"
        wrong = _differs(array, wanted)
        for other in _alike(wanted, index, noisy):
            wrong &= ~_differs(other, wanted)
        if wrong.any():
            return f"array {index} has {array[wrong][:4]}, expected {wanted[wrong][:4]}"
    return None


def _alike(wanted: np.ndarray, index: int, outcomes: Sequence[Outcome]) -> Iterator[np.ndarray]:
    arrays = (outcome.arrays[index] for outcome in outcomes if not outcome.error)
    return (array for array in arrays if array.shape == wanted.shape)


def _differs(found: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    if found.tobytes() == wanted.tobytes():
        return np.zeros(wanted.shape, bool)
    if wanted.dtype.kind != "f":
        return np.asarray(found != wanted)
    return np.asarray(~np.isclose(found, wanted, TOLERANCE, TOLERANCE, equal_nan=True))


def _prepare_process() -> None:
    faulthandler.enable()
    tf.logging.set_verbosity(tf.logging.ERROR)
    tf.debugging.disable_traceback_filtering()
    # Else each collection goes through all of TensorFlow.
    gc.freeze()


def _compare_and_time(case: Case) -> tuple[Counter[str], list[str]]:
    start = time.process_time()
    try:
        counts, differences = compare(case)
    except Exception:
        counts, differences = Counter(), [f"{case} raised: {traceback.format_exc(-3, chain=False)}"]
    counts["milliseconds of CPU"] = round(1000 * (time.process_time() - start))
    return counts, differences


def _compared_elsewhere(cases: Iterable[Case]) -> Iterator[tuple[Case, Counter[str], list[str]]]:
    """Compare the cases in other processes, which outlasts a crash and frees what TensorFlow never does."""
    remaining = iter(cases)
    while True:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare_process) as pool:
            for case in itertools.islice(remaining, _GRAPHS_IN_A_PROCESS):
                try:
                    yield case, *pool.submit(_compare_and_time, case).result()
                except BrokenProcessPool:
                    yield case, Counter(), [f"{case} ended its process"]
                    break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", type=int, nargs="?", default=20000, help="how many must have run natively")
    parser.add_argument("--first-seed", type=int, default=0, help="to go on from where a run has stopped")
    parser.add_argument("--guarded", action="store_true", help="put forbidden pages around each buffer and variable")
    arguments = parser.parse_args()
    counted = "graphs" if os.environ.get(NO_NATIVE) else NATIVE_GRAPHS
    cases = (case_of(seed)._replace(is_guarded=arguments.guarded) for seed in itertools.count(arguments.first_seed))
    total = Counter(differences=0)
    for case, counts, differences in _compared_elsewhere(cases):
        total.update(counts + Counter(differences=len(differences)))
        for difference in differences:
            print(difference, flush=True)
        if total[counted] >= arguments.graphs:
            break
        if counts[counted] and total[counted] % 100 == 0:
            print(f"Before seed {case.seed + 1}: {dict(total)}", file=sys.stderr, flush=True)
    print(*(f"{name}: {count}" for name, count in sorted(total.items())), f"next seed: {case.seed + 1}", sep="\n")
    sys.exit(bool(total["differences"]))


if __name__ == "__main__":
    main()
