from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model import inspect_checkpoint, train
from tests.helpers.models import assert_same
from tests.helpers.outputs import assert_curves_are_the_table, column, saved_variables, table
from tests.helpers.runs import EVERYTHING_ON, config, stop_at


def test_rows_reach_the_table_tensorboard_and_the_hook(tmp_path):
    rows = []
    result = train(config(steps=300, eval_every=160), run_dir=tmp_path, hook=rows.append)
    assert (result.step, result.finished) == (320, True)
    assert (
        [row["step"] for row in rows] == [int(row["step"]) for row in table(tmp_path)] == [64, 128, 160, 192, 256, 320]
    )
    rates = {step: 0.01 * (1 - (step - 32) / 300) for step in (64, 128, 192, 256, 320)}
    assert column(tmp_path, "train/learning_rate") == pytest.approx(rates, rel=1e-4)
    assert_curves_are_the_table(tmp_path)
    assert result.best_eval_return == max(column(tmp_path, "eval/return").values())


def test_how_often_a_run_saves_logs_or_evaluates_does_not_change_what_it_learns(uninterrupted, tmp_path):
    train(config(env_settings=EVERYTHING_ON, save_every=0, eval_every=0, log_every=1), run_dir=tmp_path)
    assert_same(saved_variables(tmp_path), saved_variables(uninterrupted))


def test_the_hook_can_stop_a_run_and_an_agent_can_ask_for_a_save(tmp_path):
    settings = config(agent_settings={"saves_itself": True}, save_every=0, keep=9)
    result = train(settings, run_dir=tmp_path, hook=stop_at(128))
    assert (result.step, result.finished) == (128, False)
    assert len(list(tmp_path.glob("*.index"))) == 1 + 4


def test_only_true_from_a_hook_stops_a_run_whose_constant_schedule_keeps_the_learning_rate(tmp_path):
    answers = iter(["text", 12, np.True_])
    settings = config(agent_settings={"lr_decay": "constant", "learning_rate": 0.25})
    assert train(settings, run_dir=tmp_path, hook=lambda row: next(answers)).step == 192
    assert set(column(tmp_path, "train/learning_rate").values()) == {0.25}


def test_a_hook_that_raises_loses_nothing_and_the_callers_random_state_is_left_alone(tmp_path):
    np.random.seed(1)
    with pytest.raises(KeyError):
        train(config(save_every=0), run_dir=tmp_path, hook=lambda row: row["step"] > 100 and row["eval/return"])
    assert np.random.rand() == np.random.RandomState(1).rand()
    assert inspect_checkpoint(tmp_path).step == 128


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="It counts threads as Linux lists them.")
@pytest.mark.long
def test_the_threads_are_the_runs_own_though_tensorflow_has_run_before(tmp_path):
    def count_threads():
        return len(list(Path("/proc/self/task").iterdir()))

    tf.constant(1.0) + 1
    counts = []
    for threads in 3, 40:
        settings = config(steps=1, threads=threads)
        train(settings, run_dir=tmp_path / str(threads), hook=lambda row: counts.append(count_threads()))
    assert counts[1] - counts[0] > 30
