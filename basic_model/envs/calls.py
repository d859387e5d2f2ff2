"""Calling an environment's own methods, and keeping those calls for when it is brought back."""

import copy
import pickle
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from basic_model.support.errors import InputError, TrainingError, suggest
from basic_model.support.nests import leaves_of
from basic_model.support.state.secrets import concealed, known_secrets, revealed

_MANY_BYTES = 2**25

# The method, the arguments and the keyword arguments of a call.
SavedCall = tuple[str, tuple[Any, ...], dict[str, Any]]


class NoSuchMethodError(InputError):
    """Neither the environment nor a wrapper has it."""


class Call(NamedTuple):
    """A call of an environment's method. If it `is_repeated`, a resumed run makes it again."""

    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    is_repeated: bool = True

    def on(self, layers: Sequence[Any]) -> Any:
        """The answer of the first layer that has the method. An attribute that can't be called gives its value."""
        layer = next((layer for layer in layers if hasattr(layer, self.method)), None)
        if layer is None:
            raise self._no_such_method(layers)
        found = getattr(layer, self.method)
        if not (callable(found) or self.args or self.kwargs):
            return found
        if not self.can_be_saved():
            return found(*self.args, **self.kwargs)
        # Each environment gets its own arguments, as it would in a subprocess.
        return found(*copy.deepcopy(self.args), **copy.deepcopy(self.kwargs))

    def can_be_saved(self) -> bool:
        return _plain_size([self.args, self.kwargs]) is not None

    def _no_such_method(self, layers: Sequence[Any]) -> NoSuchMethodError:
        known = {name for layer in layers for name in dir(layer) if not name.startswith("_")}
        advice = suggest(self.method, known)
        if not advice.endswith("?"):
            advice = "Define it there, or in a wrapper."
        return NoSuchMethodError(f"The environment {type(layers[-1]).__name__} has no {self.method!r}. {advice}")


class CallLog:
    """Every call that a resumed run must repeat. None can be dropped, as only the environment knows what each did.

    Attributes:
        changing: How many of the calls made in this process have changed the environments.
    """

    def __init__(self) -> None:
        self._entries: list[SavedCall] = []
        self._bytes = 0
        self._changing_methods: set[str] = set()
        self.changing = 0

    def make(self, call: Call, perform: Callable[[Call], list[Any]], checksum: Callable[[], object]) -> list[Any]:
        """Have `perform` make a call, and keep it if it can be repeated. `checksum` tells whether it had an effect."""
        if not (call.is_repeated and call.can_be_saved()):
            return perform(call._replace(is_repeated=False))
        is_known_to_change = call.method in self._changing_methods
        before = None if is_known_to_change else checksum()
        answers = perform(call)
        # A method that gives no answer is called for its effect, even if that lies within a simulator.
        if is_known_to_change or all(answer is None for answer in answers) or checksum() != before:
            self._changing_methods.add(call.method)
            self.changing += 1
        self._keep(call)
        return answers

    def saved(self) -> list[SavedCall]:
        """The calls so far. The entries aren't copied, as they never change."""
        return list(self._entries)

    def restore(self, saved: Sequence[SavedCall]) -> list[Call]:
        """Take over the calls of a saved log, and give them in their order."""
        self._entries = list(saved)
        self._bytes = _plain_size(self._entries) or 0
        return [Call(*entry) for entry in saved]

    def _keep(self, call: Call) -> None:
        arguments = copy.deepcopy((call.args, call.kwargs))
        size = _plain_size(arguments) or 0
        # Looking the secrets up takes longer than most calls, which have only numbers.
        if _has_text(arguments):
            arguments = concealed(arguments, known_secrets())
        self._entries.append((call.method, *arguments))
        if self._bytes <= _MANY_BYTES < self._bytes + size:
            warnings.warn(
                f"Each checkpoint holds over {_MANY_BYTES // 2**20} MB of arguments of past calls, such as those of "
                f"{call.method}. If it only sets the environment's attributes, which are saved anyway, call it with "
                "repeat_on_resume=False.",
                stacklevel=1,
            )
        self._bytes += size


def repeat(call: Call, perform: Callable[[Call], object]) -> None:
    """Make a past call again. One that fails, such as a question about past episodes, must not cost the run."""
    try:
        perform(call._replace(args=revealed(call.args), kwargs=revealed(call.kwargs)))
    except Exception as error:
        advice = "If it changes nothing, call it with repeat_on_resume=False."
        warnings.warn(f"The call of {call.method} can't be repeated: {error!r:.200}. {advice}", stacklevel=1)


def pickled_answer(perform: Callable[[Any], Any], request: bytes) -> bytes:
    """For an environment's own process: an error and a result. The process goes on, so that the run can."""
    try:
        return cloudpickle.dumps((None, perform(pickle.loads(request))))
    except Exception as error:
        return pickle.dumps((as_sent(error), None))


def unpickled_answer(answer: bytes) -> Any:
    error, result = pickle.loads(answer)
    if error:
        raise error
    return result


def as_sent(error: Exception) -> Exception:
    """An environment's error, for the process of the run. One of the user's own class may not survive pickling."""
    if isinstance(error, InputError | TrainingError):
        return error
    return TrainingError(f"An environment failed in its process:\n{''.join(traceback.format_exception(error))}")


def _plain_size(value: Any) -> int | None:
    """The bytes in its arrays and text. None unless it holds only those and numbers, in lists, tuples and dicts."""
    if isinstance(value, np.ndarray | np.generic):
        return value.nbytes if value.dtype.kind in "biufcSU" else None
    if type(value) in (str, bytes):
        return len(value)
    if value is None or type(value) in (bool, int, float):
        return 8
    if type(value) not in (list, tuple, dict):
        return None
    sizes = [_plain_size(item) for item in (value.items() if isinstance(value, dict) else value)]
    return None if None in sizes else sum(filter(None, sizes))


def _has_text(arguments: Any) -> bool:
    return any(isinstance(leaf, str | bytes) for leaf in leaves_of(arguments))
