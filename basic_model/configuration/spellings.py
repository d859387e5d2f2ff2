"""Unquoted YAML that may be text or a value, such as `off`, `None` or `1.10`. The argument that takes it decides."""

import ast
import re
from typing import Any

_NUMBER = r"[-+]?[\d.][-+\d.e]*"
_TUPLE = re.compile(rf"\({_NUMBER}, *({_NUMBER}, *)*({_NUMBER})?\)")
_START_OF_TUPLE = re.compile(rf"\({_NUMBER}")
_SWITCHES = ("on", "off", "yes", "no")


class Ambiguous:
    """A scalar as it was written, and the value that it has for an argument that doesn't take text.

    It is no dataclass, which `dataclasses.asdict` would turn into a mapping within the settings that hold it.
    """

    def __init__(self, text: str, value: bool | float | tuple[float, ...] | None) -> None:
        self.text = text
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ambiguous) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return self.text

    @property
    def as_yaml_reads_it(self) -> Any:
        """Python's spellings are text to YAML."""
        return self.value if isinstance(self.value, int | float) else self.text


def with_spelling(text: str, value: Any) -> Any:
    """The `value` that YAML has read from unquoted `text`, as an `Ambiguous` if that loses what may have been meant."""
    if isinstance(value, bool):
        return Ambiguous(text, value) if text.lower() in _SWITCHES else value
    if isinstance(value, int | float):
        return value if str(value) == text else Ambiguous(text, value)
    if text == "None":
        return Ambiguous(text, None)
    if _TUPLE.fullmatch(text):
        try:
            return Ambiguous(text, ast.literal_eval(text))
        except (SyntaxError, ValueError):
            return value
    return value


def looks_like_python(text: str) -> bool:
    """Whether it must be quoted to stay text."""
    return text == "None" or bool(_TUPLE.fullmatch(text)) or is_split_tuple(text)


def is_split_tuple(text: str) -> bool:
    """Within braces or brackets, YAML ends `(3, 4)` at its comma."""
    return bool(_START_OF_TUPLE.fullmatch(text))
