"""`Program`: Python that calls functions, traced once and then run as a whole."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.execution.backends.table import BACKENDS, COMPILERS
from basic_model.execution.eager import EagerRun
from basic_model.execution.nests import Nest, Structure, flatten, map_leaves, unflatten
from basic_model.execution.runner import Runner
from basic_model.execution.subgraph import GRAPH_LOCK
from basic_model.execution.tracing import ACTIVE, Trace, Traced
from basic_model.execution.watching import WATCHER, ProgramCall
from basic_model.graph.private_api import is_closed
from basic_model.graph.variables import as_array

# Each trace takes a second or two to compile, and stays in the graph until the session closes.
MOST_TRACES = 4


class UnmetRequirementError(Exception):
    """A `require` of a program didn't hold, and the variables are as before the call.

    Args:
        fault: The message that was given to `require`.
        outputs: What the program gave, which tells how far it came.
    """

    def __init__(self, fault: str, outputs: Nest = None) -> None:
        super().__init__(fault)
        self.outputs = outputs


class Program:
    """Python that calls functions and builds ops, as one callable.

    `build` is called once for each set of shapes, with tensors in place of arrays. There a `Function` takes and gives
    tensors, `scan` and `cond` are the loops and conditions, and another Program is inlined. The other ops that it
    builds may not use the model's tensors or variables.

    Where it can't be compiled as a whole, it runs part by part, and a `RuntimeWarning` says why, once. After four sets
    of shapes it stops compiling, and for any others calls `build` each time, on eager tensors.

    Args:
        session: The session of the functions that it calls.
        build: Takes nests of tensors, and any constants by keyword. Gives a nest of tensors.
        name: What the warning calls it.
        must_compile: Raise `DeclinedError`, with nothing changed, rather than run part by part.

    Attributes:
        backend: The name of the back end that took the latest call, or `eager`.
    """

    def __init__(
        self, session: tf.Session, build: Callable[..., Nest], name: str = "The program", must_compile: bool = False
    ) -> None:
        self.backend: str | None = None
        self._session = session
        self._build = build
        self._name = name
        self._backends = COMPILERS if must_compile else BACKENDS
        self._traces: dict[Hashable, tuple[Traced, Runner]] = {}
        self._has_warned = False

    def __call__(self, *inputs: Nest, **constants: Hashable) -> Nest:
        """Run it.

        Args:
            *inputs: Nests of arrays: tuples, lists, dicts and dataclasses.
            **constants: Python values for `build`. Like new shapes, new constants have it traced and compiled again.

        Returns:
            The nest that `build` gave, of arrays that share memory with nothing else.

        Raises:
            UnmetRequirementError: A `require` didn't hold.
            DeclinedError: It must be compiled, and can't be.
            tf.errors.OpError: An op refused its inputs. The updates before it have been made.
        """
        if trace := ACTIVE.get():
            return self._build(*map_leaves(trace.as_tensor, inputs), **constants)
        if is_closed(self._session):
            raise RuntimeError("The program's session is closed.")
        values, structure = flatten(inputs)
        arrays = [np.asarray(value) for value in values]
        key = structure, *constants.items(), *[(array.shape, array.dtype) for array in arrays]
        known = self._traces.get(key)
        if known is None and self._has_too_many_traces():
            self.backend = "eager"
            return EagerRun(self._session).run(partial(self._build, **constants), inputs)
        traced, runner = known or self._trace(key, structure, arrays, constants)
        if watcher := WATCHER.get():
            build = partial(self._build, **constants)
            watcher.note_program(ProgramCall(self._session, traced.block, build, structure, arrays))
        results = list(map(as_array, runner.run(self._session, arrays)))
        self.backend = runner.latest.backend
        if not self._has_warned and (reason := runner.latest.slowdown):
            self._has_warned = True
            warnings.warn(f"{self._name} runs call by call, which is slower: {reason}.", RuntimeWarning, stacklevel=2)
        unmet = int(results.pop()) if traced.faults else 0
        outputs = unflatten(traced.structure, results)
        if unmet:
            raise UnmetRequirementError(traced.faults[unmet - 1], outputs)
        return outputs

    def _has_too_many_traces(self) -> bool:
        """Whether new shapes should run eagerly. A program that must compile, or has a `require`, never does."""
        if len(self._traces) < MOST_TRACES or self._backends is COMPILERS:
            return False
        return not any(traced.faults for traced, _ in list(self._traces.values()))

    def _trace(
        self, key: Hashable, structure: Structure, arrays: Sequence[np.ndarray], constants: Mapping[str, Any]
    ) -> tuple[Traced, Runner]:
        def build(tensors: list[tf.Tensor]) -> Nest:
            return self._build(*unflatten(structure, tensors), **constants)

        with GRAPH_LOCK:
            if key not in self._traces:
                specs = [tf.TensorSpec(array.shape, array.dtype) for array in arrays]
                traced = Trace(self._session.graph).program(build, specs)
                self._traces[key] = traced, Runner(traced.block, self._backends)
            return self._traces[key]
