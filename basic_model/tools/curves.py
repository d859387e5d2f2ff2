"""Learning curves as a picture."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from basic_model.support.errors import InputError
from basic_model.support.extras import import_extra
from basic_model.support.files import StrPath, replacing, user_path
from basic_model.support.seed_statistics import ENOUGH_SEEDS, interquartile_mean
from basic_model.support.text import printable
from basic_model.tools.results.columns import EVALUATION_RETURN, TRAINING_RETURN
from basic_model.tools.results.reading import Result, read_results
from basic_model.tools.results.settings import ALGORITHM, ENVIRONMENT, MODEL, Settings, differing, identity

_POINTS = 100
# Matplotlib has this many colours, after which the style tells lines apart.
_COLOURS = 10
_STYLES = ("solid", "dashed", "dotted", "dashdot")
_LONGEST_VALUE = 40


@dataclass
class Line:
    """The runs of one config: its settings, a curve of shape [2, points] for each seed, and the user's label for it."""

    settings: Settings
    curves: list[np.ndarray] = field(default_factory=list)
    label: str | None = None


def plot(
    *run_dirs: StrPath,
    out: StrPath,
    x: Literal["steps", "time"] = "steps",
    y: str | None = None,
    label: str | Sequence[str] = (),
    smooth: float = 0,
) -> Path:
    """Plot learning curves, with a panel for each environment.

    Runs are grouped as by `compare`. A group gives one line, its mean, in a band from the lowest to the highest. From
    five seeds on it is their interquartile mean, in its 95% bootstrap interval. A run without values of `y` is left
    out, with a warning.

    Args:
        *run_dirs: Runs, the folders of plain Models, or folders with either anywhere under them.
        out: The .png or .svg file to write. One that exists is replaced.
        x: The horizontal axis: `steps` for timesteps, or `time` for seconds of training.
        y: A column of `log.txt`. By default `episode/return`, or `eval/return` for self-play in a game. For a plain
            Model, the default is that of `compare`.
        label: A name for each group, in the order in which `run_dirs` give them; or one for each of `run_dirs`.
        smooth: Draw the moving average of this many logged values. A fraction, such as 0.9, gives an exponential one
            with that weight, as in TensorBoard.

    Returns:
        The path of `out`.

    Raises:
        InputError: No folder holds a run, no run has values of `y`, the number of labels doesn't fit, `x`, `smooth` or
            the type of `out` is invalid, or the extra `plot` isn't installed.
    """
    path = user_path(out)
    if path.suffix.lower() not in (".png", ".svg") or x not in ("steps", "time") or not run_dirs:
        raise InputError(f"A plot takes runs, an x of steps or time, and a .png or .svg file; not {x} and {path}.")
    if not (0 <= smooth < 1 or (smooth >= 1 and float(smooth).is_integer())):
        raise InputError(f"smooth must be a number of values, such as 10, or a weight below 1, but is {smooth}.")
    figures: Any = import_extra("matplotlib.figure", "plot")

    column, results = read_results(run_dirs, y, [TRAINING_RETURN, EVALUATION_RETURN], x)
    results = [result for result in results if result.curve.size]
    for result in results:
        result.curve[1] = smoothed(result.curve[1], smooth)
    labels = [label] if isinstance(label, str) else list(label)
    panels = defaultdict(list)
    for line in _labelled_lines(results, labels, len(run_dirs)):
        panels[str(line.settings.get(ENVIRONMENT, "")).rpartition(":")[2]].append(line)

    columns = math.ceil(math.sqrt(len(panels)))
    rows = math.ceil(len(panels) / columns)
    figure = figures.Figure((max(5 * columns, 7), 2.8 * rows + 0.8), layout="constrained")
    for number, title in enumerate(sorted(panels), 1):
        axes = figure.add_subplot(rows, columns, number)
        draw(axes, panels[title])
        axes.set(title=_as_text(title), xlabel=_as_text(_axis_label(x, results[0])), ylabel=_as_text(column))
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=110)
    return path


def smoothed(values: np.ndarray, smooth: float) -> np.ndarray:
    """The moving average up to each value. One that isn't finite stays a gap, and has no part in the others."""
    is_finite = np.isfinite(values)
    finite = values[is_finite]
    if smooth > 1 and finite.size:
        window = min(int(smooth), finite.size)
        sums = np.convolve(finite, np.ones(window))[: finite.size]
        finite = sums / np.minimum(np.arange(1, finite.size + 1), window)
    elif 0 < smooth < 1:
        total = weight = 0.0
        for index, value in enumerate(finite):
            total = smooth * total + value
            weight = smooth * weight + 1
            finite[index] = total / weight
    result = np.full(len(values), np.nan)
    result[is_finite] = finite
    return result


def draw(axes: Any, lines: list[Line]) -> None:
    """Draw one panel on Matplotlib's `axes`. A line goes as far as all its seeds do."""
    names = _names(lines)
    for number, line in enumerate(lines):
        count = len(line.curves)
        end = min(curve[0, -1] for curve in line.curves)
        start = min(end, max(curve[0, 0] for curve in line.curves))
        grid = np.linspace(start, end, _POINTS)
        values = np.array([np.interp(grid, *_thinned(curve)) for curve in line.curves])
        if count >= ENOUGH_SEEDS:
            middle, low, high = interquartile_mean(values)
            about = f"IQM of {count} runs, 95% CI"
        else:
            middle, low, high = values.mean(0), values.min(0), values.max(0)
            about = "1 run" if count == 1 else f"{count} runs"
        label = _as_text(f"{names[number]} ({about})".strip())
        style = _STYLES[number // _COLOURS % len(_STYLES)]
        (drawn,) = axes.plot(grid, middle, label=label, linestyle=style, marker="o" if start == end else None)
        axes.fill_between(grid, low, high, color=drawn.get_color(), alpha=0.2, linewidth=0)

    # On a linear axis, much shorter runs would be a smear.
    ends = [drawn.get_xdata()[-1] for drawn in axes.lines]
    if max(ends) >= 5 * min(ends) > 0:
        axes.set_xscale("log")
    else:
        axes.ticklabel_format(axis="x", scilimits=(-3, 5))
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")


def _labelled_lines(results: list[Result], labels: list[str], paths: int) -> list[Line]:
    """Group the results into lines. The `labels` are one for each line, or one for each of the user's `paths`."""
    lines = _lines(results, [None] * paths)
    if not labels:
        return lines
    if len(labels) == len(lines):
        for line, label in zip(lines, labels, strict=True):
            line.label = label
        return lines
    if len(labels) == paths:
        return _lines(results, labels)
    advice = f"Give one for each folder, or one for each of these {len(lines)} groups, in this order:"
    raise InputError("\n  ".join([f"The number of labels, {len(labels)}, doesn't fit. {advice}", *_names(lines)]))


def _lines(results: list[Result], label_of_path: Sequence[str | None]) -> list[Line]:
    """A line for each config. Different labels split equal configs, such as runs before and after a change of code."""
    lines: dict[tuple[str | None, str], Line] = {}
    for result in results:
        label = label_of_path[result.source]
        line = lines.setdefault((label, identity(result.settings)), Line(result.settings, label=label))
        line.curves.append(result.curve)
    return list(lines.values())


def _names(lines: list[Line]) -> list[str]:
    """For each line its label or else its agent, and the settings that tell it from the others."""
    by_label = defaultdict(list)
    for number, line in enumerate(lines):
        by_label[line.label].append(number)
    names = [""] * len(lines)
    for label, numbers in by_label.items():
        for number, settings in zip(numbers, differing([lines[number].settings for number in numbers]), strict=True):
            names[number] = _name(lines[number].settings, settings, label)
    return names


def _name(settings: Settings, own: Settings, label: str | None) -> str:
    is_run = ALGORITHM in settings
    words = [] if label is None else [label]
    if label is None or own.keys() & {ALGORITHM, MODEL}:
        words.append(str(settings.get(ALGORITHM, settings.get(MODEL, ""))).rpartition(":")[2])
    for key, value in own.items():
        if key not in (ALGORITHM, MODEL):
            # A run's keys start with their section.
            words.append(f"{key.partition('.')[2] if is_run else key}={_shortened(str(value))}")
    return " ".join(filter(None, words))


def _shortened(text: str) -> str:
    """Cut a long value down to its end, which is where paths differ."""
    if len(text) <= _LONGEST_VALUE:
        return text
    return f"…{text[-_LONGEST_VALUE:]}"


def _axis_label(x: str, result: Result) -> str:
    if x == "time":
        return "Seconds"
    if result.sections:
        return "Environment steps"
    return result.log.axis_column("steps") or "Rows of the log"


def _thinned(curve: np.ndarray) -> np.ndarray:
    """The means of neighbouring points, so that a long run isn't drawn from a few noisy ones."""
    parts = np.array_split(curve, min(curve.shape[1], _POINTS), axis=1)
    return np.transpose([part.mean(1) for part in parts])


def _as_text(text: str) -> str:
    """Escape a label. Matplotlib reads a formula between dollar signs, and hides one that starts with `_`."""
    return printable(text).replace("$", r"\$").lstrip("_")
