"""`Logger`: rows of results, for a table on disk and for the terminal."""

from pathlib import Path
from typing import Any

import numpy as np

from basic_model.storage.table import append_row
from basic_model.support.files import StrPath, writing
from basic_model.support.keywords import also_taking
from basic_model.support.text import printable, pwc


class Logger:
    """Appends rows to `log_dir/log_file`, after any that are already there.

    A key first seen in a later row becomes a new column. None and missing values are empty cells.
    """

    def __init__(self, log_dir: StrPath, log_file: str = "log.txt", exp_name: str | None = None) -> None:
        self.log_dir = str(log_dir)
        self.exp_name = exp_name
        self._path = Path(log_dir, log_file).absolute()
        self._row: dict[str, object] = {}
        self._stored: dict[str, list[Any]] = {}
        with writing(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch()

    def log(self, msg: object, color: str = "green") -> None:
        """Print a message. It doesn't enter the table."""
        pwc(msg, color, bold=True)

    @also_taking(val="value")
    def log_tabular(self, key: object, value: object) -> None:
        """Set one cell of the next row."""
        self._row[printable(key)] = value

    def store(self, **values: Any) -> None:
        """Collect numbers or arrays by name, for `get_stats`."""
        for name, value in values.items():
            self._stored.setdefault(name, []).extend(np.ravel(value))

    def get_stats(self, mean: bool = True, std: bool = False, min: bool = False, max: bool = False) -> dict[str, float]:
        """For each stored name: `name` (the mean), `name_std`, `name_min` and `name_max`. It starts them afresh."""
        stored, self._stored = self._stored, {}
        reductions: list[Any] = [
            ("", np.mean, mean),
            ("_std", np.std, std),
            ("_min", np.min, min),
            ("_max", np.max, max),
        ]
        return {
            name + ending: float(reduce(values))
            for name, values in stored.items()
            for ending, reduce, is_wanted in reductions
            if is_wanted and values
        }

    def dump_tabular(self, print_terminal_info: bool = True) -> None:
        """Write the row, and start an empty one."""
        if not self._row:
            return
        cells = {key: "" if value is None else printable(value) for key, value in self._row.items()}
        append_row(self._path, cells)
        if print_terminal_info:
            self._print(cells)
        self._row = {}

    def _print(self, cells: dict[str, str]) -> None:
        shown = {
            key: f"{value:.5g}" if isinstance(value, float | np.floating) else cells[key]
            for key, value in self._row.items()
        }
        width = max(map(len, shown))
        lines = [f"| {key:<{width}} | {value:>12} |" for key, value in shown.items()]
        rule = "-" * max(map(len, lines))
        print(rule, *lines, rule, sep="\n", flush=True)
