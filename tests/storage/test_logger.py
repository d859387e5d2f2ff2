from tests.helpers.outputs import table
from utility.logger import Logger


def log(folder, *rows):
    logger = Logger(folder)
    for row in rows:
        for key, value in row.items():
            logger.log_tabular(key, value)
        logger.dump_tabular()


def test_awkward_values_new_keys_and_restarts_leave_a_valid_table(tmp_path):
    log(tmp_path, {"a": "x\ty\nz", "b": None}, {"b": 2, "c": 0.5})
    log(tmp_path, {"c": 3, "a": 1})
    assert table(tmp_path) == [
        {"a": r"x\ty\nz", "b": "", "c": ""},
        {"a": "", "b": "2", "c": "0.5"},
        {"a": "1", "b": "", "c": "3"},
    ]


def test_a_row_cut_short_by_a_crash_is_dropped(tmp_path):
    (tmp_path / "log.txt").write_text("a\tb\n1\t2\n3")
    log(tmp_path, {"a": 5, "b": 6})
    assert table(tmp_path) == [{"a": "1", "b": "2"}, {"a": "5", "b": "6"}]


def test_terminal_codes_stay_text(tmp_path, capsys):
    log(tmp_path, {"a": "\x1b[2J"})
    assert r"\x1b[2J" in capsys.readouterr().out
