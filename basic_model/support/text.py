"""Text for a terminal, and flags from text."""

import math
from collections.abc import Iterable
from typing import Any

import termcolor

from basic_model.support.errors import InputError, suggest
from basic_model.support.keywords import also_taking

_COLOR_ALIASES = {"gray": "dark_grey", "crimson": "light_red"}
_FLAGS = {
    **dict.fromkeys(["true", "t", "yes", "y", "on", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "off", "0"], False),
}


def colorize(string: object, color: str, bold: bool = False, highlight: bool = False) -> str:
    """`string` inside terminal colour codes. `highlight` colours the background instead."""
    return _colored(string, color, bold, highlight, force=True)


def pwc(string: object, color: str = "red", bold: bool = False, highlight: bool = False) -> None:
    """Print a string, or each of a list, with colour when the output is a terminal."""
    for line in string if isinstance(string, list | tuple) else [string]:
        print(_colored(line, color, bold, highlight, force=None))


def _colored(string: object, color: str, bold: bool, highlight: bool, force: bool | None) -> str:
    name = _COLOR_ALIASES.get(color, color)
    if name not in termcolor.COLORS:
        raise InputError(f"Unknown colour {color!r}. {suggest(color, [*termcolor.COLORS, *_COLOR_ALIASES])}")
    foreground, background = (None, f"on_{name}") if highlight else (name, None)
    return termcolor.colored(str(string), foreground, background, ["bold"] if bold else None, force_color=force)


def printable(text: object) -> str:
    """`text` with tabs, line ends and terminal codes spelt out, so that it stays one harmless line."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def str2bool(value: object) -> bool:
    """Read yes/no, true/false, on/off or 1/0, in any letter case."""
    try:
        return _FLAGS[str(value).strip().lower()]
    except KeyError:
        raise InputError(f"Expected true or false, but got {value!r}.") from None


@also_taking(_vars="vars")
def display_var_info(vars: Iterable[Any], name: str = "trainable") -> None:
    """Print each variable's name, shape and size, and their total."""
    rows = [(variable.name, variable.shape.as_list()) for variable in vars]
    width = max((len(label) for label, _ in rows), default=0)
    pwc(f"{name} variables:", "yellow")
    for label, shape in rows:
        print(f"  {label:<{width}}  {shape!s:<20}{math.prod(shape):>12,}")
    pwc(f"Total: {sum(math.prod(shape) for _, shape in rows):,} {name} parameters", "yellow")
