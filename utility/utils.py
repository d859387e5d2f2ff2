"""Small helpers: coloured text, seeds, flags, folders and array scaling."""

from pathlib import Path

import numpy as np
import numpy.typing as npt

from basic_model.graph.devices import get_available_gpus
from basic_model.graph.global_seed import set_global_seed
from basic_model.support.files import StrPath
from basic_model.support.moments import normalize, spread_mask
from basic_model.support.text import colorize, pwc, str2bool

__all__ = [
    "check_make_dir",
    "colorize",
    "get_available_gpus",
    "moments",
    "normalize",
    "pwc",
    "set_global_seed",
    "standardize",
    "str2bool",
    "to_int",
]


def to_int(s: str | float) -> int:
    """A number such as `"1e6"` as an int. A fraction is cut off."""
    return int(float(s))


def moments(x: npt.ArrayLike, mask: npt.ArrayLike | None = None) -> tuple[float, float]:
    """The mean and standard deviation of all entries of `x`. `mask` covers its leading axes, with 0 to leave out."""
    values = np.asarray(x)
    kept = values if mask is None else values[spread_mask(mask, values.shape)]
    return kept.mean(), kept.std()


def standardize(x: npt.ArrayLike, epsilon: float = 1e-8, mask: npt.ArrayLike | None = None) -> np.ndarray:
    """(x - mean) / (standard deviation + `epsilon`) over all entries, and 0 where `mask` is 0."""
    return normalize(x, epsilon=epsilon, mask=mask)


def check_make_dir(path: StrPath) -> None:
    """Make the folder `path`, or the one that it is in if it has an extension."""
    (Path(path).parent if Path(path).suffix else Path(path)).mkdir(parents=True, exist_ok=True)
