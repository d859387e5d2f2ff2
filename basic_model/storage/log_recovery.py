"""Bringing a run's `log.txt` to the step of a checkpoint, with any rows that it has lost taken from the events."""

from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader

from basic_model.storage.paths import plain_folder
from basic_model.storage.table import Row, Table, read_table, set_aside, write_table
from basic_model.support.files import writing

_STEP = "step"


def rewind_log(path: Path, last_step: int) -> None:
    """Drop the rows after `last_step`, and put back those up to it that are missing or cut short."""
    with writing(path):
        table = read_table(path) if path.exists() else Table([], [])
        logged = _logged_scalars(path.parent, last_step)
        if table.is_damaged:
            set_aside(path)
        rows = [row for row in table.rows if _step_of(row) <= last_step]
        if table.is_open and rows and rows[-1] is table.rows[-1] and _is_cut(rows[-1], logged):
            rows.pop()
        header = [] if table.is_open and not table.rows else table.header
        lost = _lost_rows(rows, header, logged)
        if lost:
            rows = sorted([*rows, *lost], key=_step_of)
        if rows or path.exists():
            write_table(path, list(dict.fromkeys([*header, *(name for row in lost for name in row)])), rows)


def _step_of(row: Row) -> int:
    step = row.get(_STEP, "")
    return int(step) if step.isdecimal() and len(step) < 20 else -1


def _is_cut(row: Row, logged: dict[int, dict[str, float]]) -> bool:
    """For a last row without a line's end, as an editor may also leave it. Only its last cell can be incomplete."""
    name, cell = list(row.items())[-1]
    value = logged.get(_step_of(row), {}).get(name)
    try:
        return value is not None and np.float32(cell) != np.float32(value)
    except ValueError:
        return True


def _lost_rows(rows: list[Row], header: list[str], logged: dict[int, dict[str, float]]) -> list[Row]:
    present = {_step_of(row) for row in rows}
    # Scalars that the user's code wrote to TensorBoard alone make no row.
    missing = {step: values for step, values in logged.items() if not header or values.keys() & set(header)}
    return [
        {_STEP: str(step)} | {name: str(np.float32(value)) for name, value in values.items()}
        for step, values in missing.items()
        if step not in present
    ]


def _logged_scalars(folder: Path, last_step: int) -> dict[int, dict[str, float]]:
    """By step, what TensorBoard shows up to `last_step`, less the workers' stats."""
    logged: dict[int, dict[str, float]] = {}
    with plain_folder(folder) as plain:
        records = (record for path in sorted(plain.glob("events.out.tfevents.*")) for record in _records(path))
        for event in map(tf.Event.FromString, records):
            if event.session_log.status == tf.SessionLog.START:  # a resumed run took back the steps from here on
                logged = {step: values for step, values in logged.items() if step < event.step}
            for value in event.summary.value if event.step <= last_step else ():
                if value.HasField("simple_value") and not value.tag.startswith("stats/"):
                    logged.setdefault(event.step, {})[value.tag] = value.simple_value
    return logged


def _records(path: Path) -> list[bytes]:
    """Up to the first that is damaged."""
    return list(RawEventFileLoader(str(path)).Load())
