"""`scipy.misc` as SciPy 1.2 had it. Its image functions stretch anything but bytes to 0..255."""

import numbers
from typing import Any

import numpy as np

from basic_model.compat.lookalike import Moved, lacking, load, unsupported

_FILTERS = {
    "nearest": "NEAREST",
    "lanczos": "LANCZOS",
    "bilinear": "BILINEAR",
    "bicubic": "BICUBIC",
    "cubic": "BICUBIC",
}
_SPECIAL = Moved({"scipy.special": "comb factorial factorial2 factorialk logsumexp"})

__all__ = ["bytescale", "fromimage", "imread", "imresize", "imrotate", "imsave", "toimage", *dir(_SPECIAL)]


def __getattr__(name: str) -> Any:
    if not hasattr(_SPECIAL, name):
        raise AttributeError(unsupported(f"scipy.misc.{name}"))
    return getattr(_SPECIAL, name)


def bytescale(data: np.ndarray, cmin: Any = None, cmax: Any = None, high: float = 255, low: float = 0) -> np.ndarray:
    if data.dtype == np.uint8:
        return data
    if cmin is None:
        cmin = data.min()
    if cmax is None:
        cmax = data.max()
    if not 0 <= low <= high <= 255 or cmax < cmin:
        raise ValueError(f"bytescale needs 0 <= low <= high <= 255 and cmin <= cmax, not {low, high, cmin, cmax}.")
    stretched = (data - cmin) * (float(high - low) / (cmax - cmin or 1)) + low
    return (stretched.clip(low, high) + 0.5).astype(np.uint8)


@lacking("pal")
def toimage(
    arr: Any,
    high: float = 255,
    low: float = 0,
    cmin: Any = None,
    cmax: Any = None,
    pal: Any = None,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> Any:
    data, images = np.asarray(arr), load("PIL.Image")
    if data.ndim == 2 and mode == "F":
        return images.fromarray(data.astype(np.float32))
    if data.ndim == 2 and mode not in (None, "L", "P"):
        raise NotImplementedError(unsupported(f"toimage's mode {mode!r}"))
    if data.ndim != 2:
        if data.ndim != 3 or not {3, 4} & set(data.shape):
            raise ValueError(f"An image has two axes, or three of which one is 3 or 4 long. This has {data.shape}.")
        if channel_axis is None:
            channel_axis = data.shape.index(3 if 3 in data.shape else 4)
        data = np.moveaxis(data, channel_axis, -1)
    height, width, channels = np.atleast_3d(data).shape
    mode = mode or {1: "L", 3: "RGB"}.get(channels, "RGBA")
    return images.frombytes(mode, (width, height), bytescale(data, cmin, cmax, high, low).tobytes())


def fromimage(im: Any, flatten: bool = False, mode: str | None = None) -> np.ndarray:
    if mode is not None or im.mode == "P":
        im = im.convert(mode or ("RGBA" if "transparency" in im.info else "RGB"))
    if flatten:
        im = im.convert("F")
    elif im.mode == "1":
        im = im.convert("L")
    return np.array(im)


def imread(name: Any, flatten: bool = False, mode: str | None = None) -> np.ndarray:
    with load("PIL.Image").open(name) as image:
        return fromimage(image, flatten, mode)


def imsave(name: Any, arr: Any, format: str | None = None) -> None:
    toimage(arr, channel_axis=2).save(name, format)


def imresize(arr: Any, size: Any, interp: str = "bilinear", mode: str | None = None) -> np.ndarray:
    """Resize an image. An integer `size` is a percentage, a float is a fraction, and a pair is (height, width)."""
    image = toimage(arr, mode=mode)
    if isinstance(size, numbers.Real):
        factor = float(size) / 100 if isinstance(size, numbers.Integral) else float(size)
        size = image.height * factor, image.width * factor
    return fromimage(image.resize((int(size[1]), int(size[0])), _filter(interp)))


def imrotate(arr: Any, angle: float, interp: str = "bilinear") -> np.ndarray:
    return fromimage(toimage(arr).rotate(angle, _filter(interp)))


def _filter(name: str) -> Any:
    return load("PIL.Image").Resampling[_FILTERS[name]]
