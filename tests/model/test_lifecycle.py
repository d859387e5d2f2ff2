import gc
import os
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf2
import tensorflow.compat.v1 as tf

from basic_model import InputError, Model
from tests.helpers.models import X, assert_same, folders, model_of, regression, values
from utility.utils import set_global_seed
from utility.yaml_op import load_args


def tiny(model):
    model.weight = tf.get_variable("weight", [2])


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="counts descriptors through /proc")
@pytest.mark.long
@pytest.mark.parametrize("closed", [True, False], ids=["closed", "dropped"])
def test_a_hundred_models_leave_nothing_behind(closed, tmp_path):
    def use(index):
        model = model_of(tiny, folders(tmp_path, f"run{index}"), save=True, log=True, log_tensorboard=True)
        model.function([], model.weight)()
        model.save(print_terminal_info=False)
        if closed:
            model.close()
        return weakref.ref(model.sess)

    def resources():
        gc.collect()
        gc.collect()  # a finalizer frees the session
        return [threading.active_count(), *(len(os.listdir(f"/proc/self/{kind}")) for kind in ("fd", "task"))]  # noqa: PTH208

    use("first")
    before = resources()
    sessions = [use(index) for index in range(100)]
    assert all(now <= then for now, then in zip(resources(), before, strict=True))
    assert not any(session() for session in sessions)


def test_eager_code_works_before_and_after_a_model_that_logs(tmp_path):
    assert (tf2.constant(2) * 3).numpy() == 6
    with model_of(regression, folders(tmp_path), save=True, log_tensorboard=True) as model:
        model.writer.add_summary(model.sess.run(model.graph_summary), 0)  # harmless, though there are no summaries
        model.saver.restore(model.sess, model.save())
        assert tf2.executing_eagerly()
    assert tf2.keras.layers.Dense(2)(tf2.ones([1, 3])).numpy().shape == (1, 2)


def test_the_graph_does_not_grow_after_first_use(tmp_path):
    def use():
        model.train(X)
        model.train.repeat(X.reshape(2, 4, 3))
        model.record_stats(score=1)
        model.save()
        model.restore()
        return model.skipped_updates

    with model_of(
        regression, folders(tmp_path) | {"env_stats": {"stats": ["score"]}}, save=True, log_stats=True
    ) as model:
        use()
        size = len(model.graph.get_operations())
        use()
        assert len(model.graph.get_operations()) == size


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"decay_steps": 0}, "decay_steps"),
        ({"clip_norm": 0}, "clip_norm"),
        ({"model_name": None}, "model_name"),
        ({"learning_rate": "fast"}, "learning_rate"),
        ({"learning_rate": None}, "learning_rate"),
        ({"keep": 0}, "keep"),
    ],
)
def test_bad_args_are_refused_by_name_before_anything_is_written(changes, named, tmp_path):
    with pytest.raises(InputError, match=named):
        model_of(regression, folders(tmp_path) | changes, save=True, log=True)
    assert not list(tmp_path.iterdir())


def test_construction_prints_the_variables_and_writes_free_form_args(tmp_path, capsys):
    class Tiny(Model):
        _build_graph = tiny

    Tiny("tiny", folders(tmp_path) | {"anything": (np.float32(0.5), 2)}).close()
    printed = capsys.readouterr().out
    assert "tiny/weight" in printed
    assert "has been constructed" in printed
    assert load_args(tmp_path / "run" / "args.yaml")["anything"] == [0.5, 2]


def test_a_seed_repeats_the_weights():
    first, again, other = (values(model_of(regression, {"seed": seed})) for seed in (0, 0, 1))
    assert_same(again, first)
    assert not np.array_equal(other["model/dense/kernel"], first["model/dense/kernel"])


def test_the_global_seed_reaches_models_without_one(monkeypatch):
    monkeypatch.setattr("basic_model.graph.global_seed._graph_seeds", None)
    runs = []
    for _ in range(2):
        set_global_seed(3)
        runs.append([values(model_of(tiny, {"seed": None}))["model/weight"] for _ in range(2)])
    np.testing.assert_array_equal(runs[0], runs[1])
    assert not np.array_equal(*runs[0])


def test_a_closed_model_says_so():
    with model_of(regression) as model:
        model.train(X)
    model.close()
    with pytest.raises(RuntimeError, match="closed"):
        model.train(X)


def test_the_saver_is_made_once_and_has_the_stats_counters(tmp_path):
    args = folders(tmp_path) | {"env_stats": {"stats": ["score"]}}
    with model_of(tiny, args, save=True, log_stats=True) as model:
        saver = model.saver
        assert tf.train.load_checkpoint(model.save()).has_tensor("stats/worker_0/counter")
        assert model.saver is saver
