"""Reading and extending a tab-separated file with a header, even after a crash has cut it short or damaged it."""

import csv
import io
import itertools
import shutil
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from basic_model.support.files import replace_text, writing

# No cell holds a tab or a line's end.
Row = Mapping[str, str]


@dataclass
class Table:
    """The content of such a file.

    Attributes:
        header: The names of the columns.
        rows: The rows that are whole.
        is_damaged: Whether some lines were spoilt, as by a power cut.
        is_open: Whether the last line has no end, and so may have been cut inside its last cell.
    """

    header: list[str]
    rows: list[Row]
    is_damaged: bool = False
    is_open: bool = False


def read_table(path: Path) -> Table:
    """Read a file, leaving out the lines that a power cut has spoilt, and a last one that is still being written."""
    *whole, last = path.read_text("utf-8-sig", "replace").split("\n")
    lines = [line for line in [*whole, last] if line]
    if not lines or "\0" in lines[0]:
        return Table([], [], is_damaged=bool(lines))
    header, *rows = [_cells(line) for line in lines if "\0" not in line]
    is_open = bool(last) and "\0" not in last
    if is_open and rows and len(rows[-1]) < len(header):
        rows.pop()
        is_open = False
    is_damaged = any("\0" in line for line in lines)
    return Table(header, [dict(zip(header, row, strict=False)) for row in rows], is_damaged, is_open)


def append_row(path: Path, row: Row) -> None:
    """Add a row at the end. A new key becomes a new column."""
    with writing(path):
        header = _header_if_appendable(path)
        if header is not None and row.keys() <= set(header):
            _append(path, _as_text([[row.get(key, "") for key in header]]).encode())
        else:
            append_rows(path, [row])


def append_rows(path: Path, rows: Sequence[Row]) -> None:
    """Write the file anew, with these rows at its end."""
    path.touch()
    table = _read_to_extend(path)
    header = [*table.header, *(key for row in rows for key in row)]
    write_table(path, list(dict.fromkeys(header)), [*table.rows, *rows])


def _append(path: Path, line: bytes) -> None:
    """Write all of the line or nothing, as half a number would look like a whole one."""
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        try:
            while line:
                line = line[file.write(line) :]
        except OSError:
            file.truncate(size)
            raise


def _header_if_appendable(path: Path) -> list[str] | None:
    """The columns, unless the file is empty or ends inside a line."""
    with path.open("ab+") as file:
        file.seek(max(file.tell() - 1, 0))
        if file.read() != b"\n":
            return None
        file.seek(0)
        return _cells(file.readline().decode("utf-8-sig", "replace").rstrip("\r\n"))


def _read_to_extend(path: Path) -> Table:
    """Read a file, less a last cell that may have been cut, as half a number would look like a whole one."""
    table = read_table(path)
    if table.is_damaged or table.is_open:
        set_aside(path)
    if table.is_open and table.rows:
        table.rows[-1] = dict(list(table.rows[-1].items())[:-1])
    elif table.is_open:
        table.header.pop()
    return table


def set_aside(path: Path) -> None:
    """Keep a copy of a damaged file, before it is written anew."""
    names = (f"{path.name}.damaged{number or ''}" for number in itertools.count())
    copy = next(candidate for candidate in map(path.with_name, names) if not candidate.exists())
    shutil.copyfile(path, copy)
    warnings.warn(f"{path} is damaged. It goes on with what is whole, and {copy.name} is a copy.", stacklevel=1)


def write_table(path: Path, header: list[str], rows: Iterable[Row]) -> None:
    lines = []
    if header:
        lines = [header, *([row.get(key, "") for key in header] for row in rows)]
    replace_text(path, _as_text(lines))


def _cells(line: str) -> list[str]:
    """Split a line. `csv.reader` refuses a long cell, and lets one stray quote swallow all the lines after it."""
    return [_unquoted(cell) for cell in line.split("\t")]


def _unquoted(cell: str) -> str:
    if len(cell) >= 2 and cell[0] == cell[-1] == '"':
        return cell[1:-1].replace('""', '"')
    return cell


def _as_text(rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, csv.excel_tab, lineterminator="\n").writerows(rows)
    return text.getvalue()
