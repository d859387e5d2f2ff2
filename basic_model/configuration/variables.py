"""`${NAME}` in a config, which reads an environment variable. What is stored or shown is the name, not the value."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from basic_model.support.errors import InputError

# `${NAME}` or `${NAME:-default}`. A second `$` in front makes it plain text.
REFERENCE = re.compile(r"\$(?P<escape>\$?)\{(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^{}\n]*))?\}", re.ASCII)
# A shorter value is no secret, and would match parts of other words in a message.
_SHORTEST_HIDDEN = 6


class Expanded(str):
    """Text with the values of its variables filled in. Its `repr` and its YAML are the text as it was `written`."""

    written: str
    # Each variable that it reads. One that isn't set has None, and stays in the text.
    variables: dict[str, str | None]

    def __new__(cls, text: str, written: str, variables: dict[str, str | None]) -> Self:
        expanded = super().__new__(cls, text)
        expanded.written = written
        expanded.variables = variables
        return expanded

    def __repr__(self) -> str:
        return repr(self.written)

    def __reduce__(self) -> tuple[Any, ...]:
        return Expanded, (str(self), self.written, self.variables)

    def unset_message(self, key: str) -> str | None:
        """What to say if the setting `key` needs this text and a variable isn't set."""
        unset = [name for name, value in self.variables.items() if value is None]
        if not unset:
            return None
        name = unset[0]
        return (
            f"{key} reads the environment variable {name}, which isn't set. Set it, or write $${{{name}}} for the "
            "text itself."
        )

    def needed_for(self, key: str) -> str:
        """The plain text. Raises an InputError if a variable isn't set."""
        if message := self.unset_message(key):
            raise InputError(message)
        return str(self)


def expanded(data: Any, environment: Mapping[str, str]) -> Any:
    """A copy of `data` with an `Expanded` for each text that has a reference. An unset variable is no error yet."""
    return _with_texts(data, lambda text: _expanded_text(text, environment))


def escaped(data: Any) -> Any:
    """A copy of `data` that `expanded` turns back into the same texts."""
    return _with_texts(data, lambda text: re.sub(rf"(?=\$\{{){REFERENCE.pattern}", r"$\g<0>", text))


def unescaped(text: str) -> str:
    return REFERENCE.sub(lambda found: found[0].removeprefix(found["escape"]), text)


def literal(text: str) -> str:
    """Text that we have made, such as a path, in a form that is stored and read back unchanged."""
    return expanded(escaped(text), {})


def references_in(data: Any, key: str = "") -> Iterator[tuple[str, Expanded]]:
    """Each text in `data` that reads a variable, with its dotted key."""
    if isinstance(data, Expanded) and data.variables:
        yield key, data
    elif isinstance(data, dict | list):
        items = data.items() if isinstance(data, dict) else enumerate(data)
        for name, item in items:
            yield from references_in(item, f"{key}.{name}".removeprefix("."))


def values_in(data: Any) -> dict[str, str]:
    """The value of each variable that `data` has read."""
    return {
        name: value for _, text in references_in(data) for name, value in text.variables.items() if value is not None
    }


def hidden(message: str, values: Mapping[str, str]) -> str:
    """`message` with `${NAME}` in place of each of the variables' `values`."""
    longest_first = sorted(values.items(), key=lambda item: -len(item[1]))
    for name, value in longest_first:
        if len(value) >= _SHORTEST_HIDDEN:
            for spelling in value, repr(value)[1:-1]:
                message = message.replace(spelling, f"${{{name}}}")
    return message


@contextmanager
def hiding_in_errors(values: Mapping[str, str]) -> Iterator[None]:
    """Others' errors quote their arguments: `gymnasium.make` adds all of them to a TypeError."""
    try:
        yield
    except Exception as error:
        if values:
            _hide_in(error, values, seen=set())
        raise


def _hide_in(error: BaseException | None, values: Mapping[str, str], seen: set[int]) -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    error.args = tuple(hidden(item, values) if isinstance(item, str) else item for item in error.args)
    if hasattr(error, "__notes__"):
        error.__notes__ = [hidden(note, values) for note in error.__notes__]
    _hide_in(error.__cause__, values, seen)
    _hide_in(error.__context__, values, seen)


def _expanded_text(written: str, environment: Mapping[str, str]) -> str:
    variables: dict[str, str | None] = {}

    def value_of(found: re.Match[str]) -> str:
        if found["escape"]:
            return found[0][1:]
        value = environment.get(found["name"])
        if not value and found["default"] is not None:
            value = found["default"]
        variables[found["name"]] = value
        return found[0] if value is None else value

    text, count = REFERENCE.subn(value_of, written)
    return Expanded(text, written, variables) if count else written


def _with_texts(data: Any, change: Callable[[str], str]) -> Any:
    """Subclasses of `str` stay as they are: they name an object, or have been expanded already."""
    if isinstance(data, dict):
        return {name: _with_texts(item, change) for name, item in data.items()}
    if isinstance(data, list):
        return [_with_texts(item, change) for item in data]
    return change(data) if type(data) is str else data
