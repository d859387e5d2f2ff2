"""`Logger`: rows of results, for a table on disk and for the terminal."""

from pathlib import Path

import numpy as np

from basic_model.storage.table import append_row
from basic_model.support.files import StrPath, writing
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
        with writing(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch()

    def log(self, msg: object, color: str = "green") -> None:
        """Print a message. It doesn't enter the table."""
        pwc(msg, color, bold=True)

    def log_tabular(self, key: object, value: object) -> None:
        """Set one cell of the next row."""
        self._row[printable(key)] = value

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
