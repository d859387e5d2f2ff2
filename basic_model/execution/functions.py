"""Graph computations as fast Python callables."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from basic_model.execution.call_traits import unsaved_random_advice
from basic_model.execution.plan import Plan
from basic_model.execution.runner import Runner, runner_for
from basic_model.execution.subgraph import GRAPH_LOCK, is_unsaved_random
from basic_model.execution.tracing import ACTIVE
from basic_model.execution.watching import WATCHER
from basic_model.graph.private_api import is_closed
from basic_model.graph.sessions import given_or_default
from basic_model.graph.variables import is_variable
from basic_model.support.errors import InputError, suggest


def function(
    inputs: Iterable[Any],
    outputs: Any,
    updates: Iterable[Any] | None = None,
    givens: Mapping[tf.Tensor, Any] | None = None,
) -> "Function":
    """Like `Model.function`, but run on the default session, or on the `sess=` given in the call.

    Args:
        inputs: Placeholders or other tensors to feed, or objects with `make_feed_dict(value)`.
        outputs: A tensor, variable or op, or any nest of them.
        updates: Ops or tensors to run after the outputs, in list order, such as a train op.
        givens: Values for placeholders that a call leaves out.

    Returns:
        A `Function`. Call it with a value for each input.

    Raises:
        InputError: An input, output or update is none of these.
    """
    return Function(inputs, outputs, updates, givens)


class _Variant:
    """A function's plan for one set of inputs, the values of the `givens` that complete them, and its runner."""

    def __init__(self, plan: Plan, givens: list[Any], is_frequent: bool) -> None:
        self.plan = plan
        self.givens = givens
        self.n_given = len(plan.feeds) - len(givens)
        self.call = Runner(plan, is_frequent=True) if is_frequent else runner_for(plan)


class Function:
    """A callable that computes `outputs` from `inputs`, and then runs `updates`. `Model.function` makes one.

    An output that doesn't depend on the updates sees the state before them. A tensor has one value in a call,
    computed when it is first needed.

    Args:
        inputs: Placeholders or other tensors to feed, or objects with `make_feed_dict(value)`.
        outputs: A tensor, variable or op, or any nest of them.
        updates: Ops or tensors to run after the outputs, in list order.
        givens: Values for placeholders that a call leaves out.
        session: The session to run on. Without one, it is the default session at each call.
        must_resume_exactly: Warn of random ops whose state no checkpoint holds.

    Raises:
        InputError: An input, output or update is none of these.
    """

    def __init__(
        self,
        inputs: Iterable[Any],
        outputs: Any,
        updates: Iterable[Any] | None = None,
        givens: Mapping[tf.Tensor, Any] | None = None,
        session: tf.Session | None = None,
        must_resume_exactly: bool = False,
    ) -> None:
        self._inputs = [inputs] if isinstance(inputs, tf.Tensor) else list(inputs)
        for item in self._inputs:
            if not isinstance(item, tf.Tensor) and not hasattr(item, "make_feed_dict"):
                raise InputError(f"An input must be a placeholder or have make_feed_dict(value), but got {item!r}.")
        self._takes_only_tensors = not any(hasattr(item, "make_feed_dict") for item in self._inputs)
        leaves = tf.nest.flatten(outputs)
        self._outputs = [_as_tensor(leaf) for leaf in leaves if _has_value(leaf)]
        ops_among_outputs = [leaf for leaf in leaves if isinstance(leaf, tf.Operation)]
        self._updates = [*ops_among_outputs, *_as_operations(updates)]
        self._pack = _packer(outputs)
        self._givens = dict(givens or {})
        self._session = session
        self._must_resume_exactly = must_resume_exactly
        # By the ids of the tensors that a call feeds, as hashing a tensor or asking its name is slow.
        self._variants: dict[tuple[int, ...], _Variant] = {}
        # The variant for a call that gives every input by position.
        self._usual: _Variant | None = None
        self._warned: dict[str, object] = {}
        self._is_frequent = False
        self._latest: Any = None

    def __call__(
        self,
        *args: Any,
        sess: tf.Session | None = None,
        options: tf.RunOptions | None = None,
        run_metadata: tf.RunMetadata | None = None,
        **named: Any,
    ) -> Any:
        """Run once.

        Args:
            *args: A value for each input, in order, of a shape that its placeholder allows.
            sess: The session, if not the model's or the default one.
            options: As for `Session.run`.
            run_metadata: As for `Session.run`.
            **named: Values by placeholder name. An input that is in `givens`, or isn't needed, may be left out.

        Returns:
            The structure of `outputs`, with NumPy values that share memory with nothing else, and None for an op.

        Raises:
            InputError: A value is missing, or doesn't fit its placeholder's type or shape; or there is no session.
            TypeError: There are too many values, or an unknown or repeated name.
            RuntimeError: The session is closed.
            tf.errors.OpError: An op refused its inputs, as in `Session.run`.
        """
        # Acting calls this at each step, so the usual case skips the calls of `_bind` and `_open_session`.
        variant = self._usual
        values: Sequence[Any] = args
        if variant is None or named or variant.givens or len(args) != len(self._inputs):
            variant, values = self._bind(args, named)
        if (watcher := WATCHER.get()) and (not ACTIVE.get() or tf.executing_eagerly()):
            watcher.note_call(variant.plan, values)
        if trace := ACTIVE.get():
            return self._pack(trace.call(variant.plan, values))
        session = sess or self._session
        if session is None or is_closed(session):
            session = self._open_session(sess)
        self._latest = variant.call
        return self._pack(variant.call.run(session, values, options, run_metadata))

    def repeat(
        self,
        *args: Any,
        sess: tf.Session | None = None,
        options: tf.RunOptions | None = None,
        run_metadata: tf.RunMetadata | None = None,
        **named: Any,
    ) -> Any:
        """The same as one call for each slice of the inputs, within rounding, but in one compiled loop.

        Where that can't give what the calls give, they are made one by one, and a `RuntimeWarning` says why, once.

        Args:
            *args: For each input, n values stacked as `[n, ...]`, or the `Rows` of an array. The `givens` aren't
                stacked.
            sess: The session, if not the model's or the default one.
            options: As for `Session.run`.
            run_metadata: As for `Session.run`.
            **named: Such stacks by placeholder name.

        Returns:
            The structure of `outputs`, each stacked as `[n, ...]`, or as n objects if its shape varied.

        Raises:
            InputError: The stacks differ in length, or as for one call.
            tf.errors.OpError: An op refused a slice. The updates for the slices before it have been made.

        Examples:
            >>> import tensorflow.compat.v1 as tf
            >>> from basic_model import Model
            >>> class Accumulator(Model):
            ...     def _build_graph(self):
            ...         amount = tf.placeholder(tf.float32, [])
            ...         self.add = self.function([amount], tf.Variable(0.0).assign_add(amount))
            >>> with Accumulator("accumulator", {}, verbose=False) as model:
            ...     model.add.repeat([1.0, 2.0, 3.0]).tolist()
            [1.0, 3.0, 6.0]
        """
        variant, values = self._bind(args, named)
        if not variant.n_given:
            raise InputError("repeat needs inputs stacked along a first axis of one length, but got none.")
        if (watcher := WATCHER.get()) and (not ACTIVE.get() or tf.executing_eagerly()):
            watcher.note_call(variant.plan, values, variant.n_given)
        if trace := ACTIVE.get():
            return self._pack(trace.repeat(variant.plan, values[: variant.n_given], variant.givens))
        runner = self._latest = runner_for(variant.plan, variant.n_given)
        results = runner.run(self._open_session(sess), values, options, run_metadata)
        if reason := runner.latest.slowdown:
            self._warn_once("calls", f"repeat runs call by call, which is slower: {reason}.")
        return self._pack(results)

    def explain(self) -> str:
        """Say which back end took the latest call or `repeat`, and why each one before it didn't.

        Returns:
            Text that starts with `native`, `xla` or `session`.
        """
        return str(self._latest.latest) if hasattr(self._latest, "latest") else "It hasn't run yet."

    def _open_session(self, given: tf.Session | None) -> tf.Session:
        session = given or self._session or given_or_default(None)
        if is_closed(session):
            raise RuntimeError("The function's session is closed.")
        return session

    def _bind(self, args: Sequence[Any], named: Mapping[str, Any]) -> tuple[_Variant, Sequence[Any]]:
        """The variant for the inputs that were given, and the values to feed it."""
        is_usual = not named and len(args) == len(self._inputs)
        if is_usual and self._usual:
            return self._usual, [*args, *self._usual.givens]
        fed, values = self._feeds(args, named)
        key = tuple(map(id, fed))
        if key not in self._variants:
            with GRAPH_LOCK:
                self._variants[key] = self._variants.get(key) or self._make_variant(fed)
        variant = self._variants[key]
        if is_usual and self._takes_only_tensors:
            self._usual = variant
        return variant, values + variant.givens

    def _make_variant(self, fed: list[tf.Tensor]) -> _Variant:
        names = [tensor.name for tensor in fed]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"{repeated[0]!r} is among the inputs twice. List it once.")
        givens = {tensor: value for tensor, value in self._givens.items() if tensor.name not in names}
        plan = Plan([*fed, *givens], self._outputs, self._updates)
        random_ops = [node.name for node in plan.subgraph.nodes if is_unsaved_random(node)]
        if self._must_resume_exactly and random_ops:
            self._warn_once("random", f"{unsaved_random_advice(random_ops[0])}.")
        return _Variant(plan, list(givens.values()), self._is_frequent)

    def _feeds(self, args: Sequence[Any], named: Mapping[str, Any]) -> tuple[list[tf.Tensor], list[Any]]:
        if len(args) > len(self._inputs):
            raise TypeError(f"The function takes {len(self._inputs)} inputs, but got {len(args)}.")
        given = dict(enumerate(args))
        for name, value in named.items():
            position = self._position_of(name)
            if position in given:
                raise TypeError(f"The input {name!r} was given twice.")
            given[position] = value
        fed, values = [], []
        for position, value in sorted(given.items()):
            item = self._inputs[position]
            if not hasattr(item, "make_feed_dict"):
                fed.append(item)
                values.append(value)
            else:
                parts = item.make_feed_dict(value)
                fed += parts
                values += parts.values()
        return fed, values

    def _position_of(self, name: str) -> int:
        paths = [str(getattr(item, "name", "")).split(":")[0] for item in self._inputs]
        short_names = [path.rsplit("/", 1)[-1] for path in paths]
        matches = [index for index, path in enumerate(paths) if name in (path, short_names[index])]
        if len(matches) > 1:
            raise TypeError(f"Several inputs are named {name!r}. Pass them by position.")
        if not matches:
            raise TypeError(f"The function has no input {name!r}. {suggest(name, short_names)}")
        return matches[0]

    def _warn_once(self, topic: str, message: str) -> None:
        # `setdefault` is atomic, so only one thread warns.
        claim = object()
        if self._warned.setdefault(topic, claim) is claim:
            warnings.warn(message, RuntimeWarning, stacklevel=3)


def frequent(function: Function) -> Function:
    """Have a function compiled at its first call, so that its rounding doesn't depend on a count of calls."""
    # A Model's subclass may wrap its functions.
    if isinstance(function, Function):
        function._is_frequent = True
    return function


class Definition(NamedTuple):
    """What a function was made of. `outputs` is their nest, with tensors, and with None for an op."""

    inputs: list[Any]
    outputs: Any
    updates: list[tf.Operation]
    givens: dict[tf.Tensor, Any]


def definition_of(function: Function) -> Definition:
    return Definition(function._inputs, function._pack(function._outputs), function._updates, function._givens)


def _has_value(leaf: Any) -> bool:
    return leaf is not None and not isinstance(leaf, tf.Operation)


def _as_tensor(output: Any) -> tf.Tensor:
    if not hasattr(output, "graph"):
        raise InputError(f"An output must be a tensor, variable or op, but got {output!r}.")
    # The op that reads a variable goes into that variable's graph and name scope.
    with output.graph.as_default(), tf.name_scope(f"{output.op.name}/"):
        return tf.convert_to_tensor(output)


def _as_operations(updates: Any) -> list[tf.Operation]:
    """The ops of `updates`, which is one update, a nest of them, or any other iterable."""
    if isinstance(updates, Iterable) and not tf.is_tensor(updates):
        updates = list(updates)
    ops = []
    for update in tf.nest.flatten(updates):
        if isinstance(update, tf.Operation):
            ops.append(update)
        elif isinstance(update, tf.Tensor) or is_variable(update):
            ops.append(update.op)
        elif update is not None:
            raise InputError(f"An update must be an op or a tensor, such as `variable.assign(x)`, but got {update!r}.")
    return ops


def _packer(outputs: Any) -> Callable[[list[Any]], Any]:
    """A function that puts values into the structure of `outputs`. `tf.nest` alone takes as long as a small call."""
    has_value = [_has_value(leaf) for leaf in tf.nest.flatten(outputs)]
    if all(has_value) and not tf.nest.is_nested(outputs):
        return lambda values: values[0]
    if all(has_value) and type(outputs) in (list, tuple) and not any(map(tf.nest.is_nested, outputs)):
        return type(outputs)
    if all(has_value) and type(outputs) is dict and not any(map(tf.nest.is_nested, outputs.values())):
        positions = {key: sorted(outputs).index(key) for key in outputs}
        return lambda values: {key: values[position] for key, position in positions.items()}

    def pack(values: list[Any]) -> Any:
        remaining = iter(values)
        return tf.nest.pack_sequence_as(outputs, [next(remaining) if present else None for present in has_value])

    return pack
