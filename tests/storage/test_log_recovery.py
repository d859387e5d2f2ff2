import numpy as np
import pytest

from basic_model.storage import summaries
from basic_model.storage.log_recovery import rewind_log
from basic_model.storage.logger import Logger
from tests.helpers.outputs import table


def log(folder, rows, after):
    """As a run does that starts after that step."""
    logger, events = Logger(folder), summaries.open_writer(folder)
    summaries.forget_after(events, after)
    for step, row in rows.items():
        for name, value in {"step": step, **row}.items():
            logger.log_tabular(name, value)
        logger.dump_tabular(print_terminal_info=False)
        summaries.write_scalars(events, row, step)
        summaries.write_scalars(events, {"stats/worker_0/return_": 1}, step + 1)
    events.close()


def numbers(folder):
    return [{name: np.float32(cell) for name, cell in row.items() if cell} for row in table(folder)]


def test_a_log_that_is_cut_anywhere_gets_its_rows_back(tmp_path):
    path = tmp_path / "log.txt"
    log(tmp_path, {10: {"loss": 0.123456}, 15: {"loss": 9.0}}, after=0)
    rewind_log(path, 10)
    log(tmp_path, {20: {"loss": 1e-7, "eval/return": 123.5}, 30: {"loss": -1 / 3, "eval/return": 500.25}}, after=10)
    whole, expected = path.read_bytes(), numbers(tmp_path)
    assert [row["step"] for row in expected] == [10, 20, 30]
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        rewind_log(path, 30)
        assert numbers(tmp_path) == expected, whole[:size]
    assert path.read_bytes() == whole


@pytest.mark.parametrize(("cut", "rows"), [("a\tb\n1\t0.12", [{"a": "1", "b": ""}]), ("a\tb_", [])])
def test_without_events_a_cell_that_may_be_cut_is_set_aside(cut, rows, tmp_path):
    (tmp_path / "log.txt").write_text(cut)
    logger = Logger(tmp_path)
    logger.log_tabular("b", 2)
    with pytest.warns(UserWarning, match="log.txt.damaged is a copy"):
        logger.dump_tabular()
    assert table(tmp_path) == [*rows, {"a": "", "b": "2"}]
    assert (tmp_path / "log.txt.damaged").read_text() == cut
