"""Small helpers: coloured text, seeds, flags and array scaling."""

import random
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import termcolor

from utility.errors import InputError, suggest

__all__ = ["colorize", "get_available_gpus", "normalize", "pwc", "set_global_seed", "str2bool"]

_COLOR_ALIASES = {"gray": "dark_grey", "crimson": "light_red"}
_FLAGS = {
    **dict.fromkeys(["true", "t", "yes", "y", "on", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "off", "0"], False),
}
_graph_seeds: random.Random | None = None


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


def set_global_seed(seed: int = 42) -> None:
    """Seed Python, NumPy, TensorFlow, and every later Model that has no `seed` of its own."""
    import tensorflow.compat.v1 as tf

    global _graph_seeds
    _graph_seeds = random.Random(seed)
    random.seed(seed)
    np.random.seed(seed)
    tf.set_random_seed(seed)


def next_graph_seed() -> int | None:
    """A seed for one more graph if `set_global_seed` was called, else None."""
    return None if _graph_seeds is None else _graph_seeds.getrandbits(31)


def get_available_gpus() -> list[str]:
    """The names of the GPUs that TensorFlow can use, such as `/device:GPU:0`."""
    import tensorflow.compat.v1 as tf

    # Listing logical devices would start the runtime, and with it claim their memory.
    return [f"/device:GPU:{index}" for index, _ in enumerate(tf.config.get_visible_devices("GPU"))]


def str2bool(value: object) -> bool:
    """Read yes/no, true/false, on/off or 1/0, in any letter case."""
    try:
        return _FLAGS[str(value).strip().lower()]
    except KeyError:
        raise InputError(f"Expected true or false, but got {value!r}.") from None


def normalize(
    x: npt.ArrayLike,
    axis: int | Sequence[int] | None = None,
    mean: float = 0.0,
    std: float = 1.0,
    epsilon: float = 1e-8,
    mask: npt.ArrayLike | None = None,
) -> np.ndarray:
    """Shift and scale `x` to this mean and deviation along `axis`.

    `mask` covers the leading axes of `x`. Entries where it is 0 don't count, and come back as 0.
    """
    values = np.asarray(x)
    axes = tuple(axis) if isinstance(axis, Sequence) else axis
    if mask is None:
        centred = values - values.mean(axes, keepdims=True)
        result = centred * (std / (np.sqrt(np.square(centred).mean(axes, keepdims=True)) + epsilon)) + mean
    else:
        kept = np.asarray(mask, bool)
        kept = np.broadcast_to(kept.reshape(kept.shape + (1,) * (values.ndim - kept.ndim)), values.shape)
        count = np.maximum(kept.sum(axes, keepdims=True), 1)
        centred = np.where(kept, values - np.where(kept, values, 0).sum(axes, keepdims=True) / count, 0)
        deviation = np.sqrt(np.square(centred).sum(axes, keepdims=True) / count)
        result = np.where(kept, centred / (deviation + epsilon) * std + mean, 0)
    return result.astype(values.dtype if values.dtype.kind == "f" else float)
