"""What Matplotlib and imageio have dropped."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from basic_model.compat.lookalike import load


def mend_matplotlib(matplotlib: Any) -> None:
    use = matplotlib.use
    matplotlib.use = functools.wraps(use)(lambda backend, warn=False, force=True: use(backend, force=force))


def mend_pyplot(pyplot: Any) -> None:
    styles = pyplot.style.library
    styles.update({name.replace("-v0_8", ""): styles[name] for name in list(styles)})
    pyplot.hist, pyplot.Axes.hist = _taking_normed(pyplot.hist), _taking_normed(pyplot.Axes.hist)
    pyplot.Figure.gca = _taking_a_projection(pyplot.Figure.gca)
    pyplot.gca = functools.wraps(pyplot.gca)(lambda **kwargs: pyplot.gcf().gca(**kwargs))
    canvas = load("matplotlib.backend_bases").FigureCanvasBase
    canvas.set_window_title = lambda self, title: self.manager and self.manager.set_window_title(title)
    agg = load("matplotlib.backends.backend_agg").FigureCanvasAgg
    agg.tostring_rgb = lambda self: np.asarray(self.buffer_rgba())[..., :3].tobytes()


def mend_imageio(imageio: Any) -> None:
    """Scale floats to bytes when they are written in a format that holds only bytes."""
    for name in "imwrite", "imsave", "mimwrite", "mimsave":
        setattr(imageio, name, _taking_floats(getattr(imageio, name), is_series=name.startswith("m")))


def _taking_normed(hist: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(hist)
    def old(*args: Any, normed: Any = None, **kwargs: Any) -> Any:
        if normed is not None:
            kwargs["density"] = bool(normed)
        return hist(*args, **kwargs)

    return old


def _taking_a_projection(current_axes: Callable[..., Any]) -> Callable[..., Any]:
    """Let `gca(projection="3d")` make such axes, unless the current ones have that projection."""

    def old(figure: Any, **kwargs: Any) -> Any:
        if not kwargs or (figure.axes and kwargs == {"projection": current_axes(figure).name}):
            return current_axes(figure)
        return figure.add_subplot(**kwargs)

    return old


def _taking_floats(write: Callable[..., Any], is_series: bool) -> Callable[..., Any]:
    def converted(image: Any) -> Any:
        array = np.asanyarray(image)
        if array.ndim == 3 and array.shape[2] == 1:
            array = array[..., 0]
        if array.dtype.kind == "f" or array.dtype.itemsize > 2:
            array = load("imageio.core").image_as_uint(array, bitdepth=8)
        return array

    @functools.wraps(write)
    def old(uri: Any, *args: Any, **kwargs: Any) -> Any:
        if args and str(uri).lower().endswith((".png", ".jpg", ".jpeg", ".gif", ".bmp")):
            content = list(map(converted, args[0])) if is_series else converted(args[0])
            args = content, *args[1:]
        return write(uri, *args, **kwargs)

    return old
