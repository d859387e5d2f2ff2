from concurrent.futures import ThreadPoolExecutor

import pytest

from basic_model import InputError
from tests.helpers.models import folders, model_of, names
from tests.helpers.outputs import curves


def with_stats(path, stats=("score", "length"), times=1):
    return model_of(lambda _: None, folders(path) | {"env_stats": {"stats": stats, "times": times}}, log_stats=True)


def test_stats_go_to_their_worker_at_the_given_step_or_the_count_of_calls(tmp_path):
    with with_stats(tmp_path, times=2) as model:
        model.record_stats(worker_no=0, global_step=0, score=1, length=2)
        model.record_stats(worker_no=1, score=3)
        model.record_stats(worker_no=1, score=4)
        assert names(model.global_variables) == ["stats/worker_0/counter", "stats/worker_1/counter"]
    assert curves(tmp_path / "run") == {
        "stats/worker_0/score_": [(0, 1)],
        "stats/worker_0/length_": [(0, 2)],
        "stats/worker_1/score_": [(1, 3), (2, 4)],
    }


def test_calls_from_many_threads_get_distinct_steps(tmp_path):
    with with_stats(tmp_path) as model, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: [model.record_stats(score=1) for _ in range(1000)], range(8)))
    assert sorted(step for step, _ in curves(tmp_path / "run")["stats/worker_0/score_"]) == list(range(1, 8001))


def test_a_stat_named_counter_is_refused(tmp_path):
    with pytest.raises(InputError, match="'counter'"):
        with_stats(tmp_path, ["counter"])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"score": 1}, "worker_no"),
        ({"worker_no": 2, "score": 1}, "from 0 to 1"),
        ({"worker_no": 0, "scor": 1}, "Did you mean 'score'"),
        ({"worker_no": 0, "score": [1, 2]}, "one number"),
    ],
)
def test_bad_calls_are_refused(values, message, tmp_path):
    with with_stats(tmp_path, times=2) as model, pytest.raises(InputError, match=message):
        model.record_stats(**values)
