"""A tab-separated table of results that stays valid whatever is logged."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from basic_model.support.files import StrPath, replace_text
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
        header = self._header_if_appendable()
        if header is not None and cells.keys() <= set(header):
            with self._path.open("a", encoding="utf-8", newline="") as file:
                file.write(_as_text([[cells.get(key, "") for key in header]]))
        else:
            header, rows = self._read()
            self._rewrite(list(dict.fromkeys([*header, *cells])), [*rows, cells])
        if print_terminal_info:
            self._print(cells)
        self._row = {}

    def _keep_rows(self, wanted: Callable[[dict[str, str]], bool]) -> None:
        header, rows = self._read()
        if header:
            self._rewrite(header, filter(wanted, rows))

    def _header_if_appendable(self) -> list[str] | None:
        """The columns, unless the file is empty or ends inside a line."""
        with self._path.open("ab+") as file:
            file.seek(max(file.tell() - 1, 0))
            if file.read() != b"\n":
                return None
            file.seek(0)
            return next(csv.reader([file.readline().decode("utf-8-sig", "replace")], csv.excel_tab))

    def _read(self) -> tuple[list[str], list[dict[str, str]]]:
        text = self._path.read_text("utf-8-sig", "replace")
        header, *rows = [row for row in csv.reader(io.StringIO(text), csv.excel_tab) if row] or [[]]
        if rows and not text.endswith("\n") and len(rows[-1]) < len(header):
            rows.pop()  # a crash cut it short
        return header, [dict(zip(header, row, strict=False)) for row in rows]

    def _rewrite(self, header: list[str], rows: Iterable[dict[str, str]]) -> None:
        replace_text(self._path, _as_text([header, *([row.get(key, "") for key in header] for row in rows)]))

    def _print(self, cells: dict[str, str]) -> None:
        shown = {
            key: f"{value:.5g}" if isinstance(value, float | np.floating) else cells[key]
            for key, value in self._row.items()
        }
        width = max(map(len, shown))
        lines = [f"| {key:<{width}} | {value:>12} |" for key, value in shown.items()]
        rule = "-" * max(map(len, lines))
        print(rule, *lines, rule, sep="\n", flush=True)


def _as_text(rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, csv.excel_tab, lineterminator="\n").writerows(rows)
    return text.getvalue()
