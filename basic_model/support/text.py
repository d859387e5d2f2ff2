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
    """Wrap text in ANSI colour codes, whether or not the output is a terminal.

    Args:
        string: The text. Anything else goes through `str`.
        color: One of termcolor's names, such as `red`, `green` or `light_blue`; or `gray` or `crimson`.
        bold: Whether it is bold.
        highlight: Colour the background instead of the letters.

    Returns:
        The text between its codes.

    Raises:
        InputError: The colour is unknown.
    """
    return _colored(string, color, bold, highlight, force=True)


def pwc(string: object, color: str = "red", bold: bool = False, highlight: bool = False) -> None:
    """Print with colour, if the output is a terminal, and else plainly.

    Args:
        string: What to print. Each item of a list or tuple gets a line of its own.
        color: As for `colorize`.
        bold: As for `colorize`.
        highlight: As for `colorize`.

    Raises:
        InputError: The colour is unknown.
    """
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
    """Parse a boolean flag. It can be the `type` of an `argparse` argument.

    Args:
        value: A bool; or `true`, `t`, `yes`, `y`, `on` or `1`; or `false`, `f`, `no`, `n`, `off` or `0`. Letter case
            and surrounding spaces don't matter.

    Returns:
        What it stands for.

    Raises:
        InputError: It is none of those.
    """
    try:
        return _FLAGS[str(value).strip().lower()]
    except KeyError:
        raise InputError(f"Expected true or false, but got {value!r}.") from None


@also_taking(_vars="vars")
def display_var_info(vars: Iterable[Any], name: str = "trainable") -> None:
    """Print each variable's name, shape and number of parameters, and their total.

    Args:
        vars: Variables with fully known shapes.
        name: What the heading and the total call them.
    """
    rows = [(variable.name, variable.shape.as_list()) for variable in vars]
    width = max((len(label) for label, _ in rows), default=0)
    pwc(f"{name} variables:", "yellow")
    for label, shape in rows:
        print(f"  {label:<{width}}  {shape!s:<20}{math.prod(shape):>12,}")
    pwc(f"Total: {sum(math.prod(shape) for _, shape in rows):,} {name} parameters", "yellow")
