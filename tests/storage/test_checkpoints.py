import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model import InputError, Model
from basic_model.storage import checkpoint
from tests.helpers.models import X, assert_same, folders, model_of, regression, values
from tests.helpers.outputs import file_contents
from utility.stateful import Stateful


def saving(path, name="run", build=regression, **args):
    return model_of(build, folders(path, name) | args, save=True)


def train_and_save(model, **options):
    model.train(X)
    model.save(**options)
    return values(model)


def numbers(folder):
    return sorted(int(path.stem.rpartition("-")[2]) for path in folder.glob("*.index"))


def test_files_are_those_of_a_standard_saver(tmp_path):
    with saving(tmp_path) as model:
        assert model.restore() is False
        expected = train_and_save(model)
        prefix = model.save()
    assert tf.train.latest_checkpoint(str(tmp_path / "run")) == prefix
    reader = tf.train.load_checkpoint(prefix)
    assert_same({name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}, expected)


@pytest.mark.parametrize("place", ["run", "run/ckpt", "run/ckpt-2", "run/ckpt-2.index"])
def test_restore_takes_a_folder_or_a_prefix(place, tmp_path):
    with saving(tmp_path) as model:
        train_and_save(model)
        expected = train_and_save(model)
    with model_of(regression, {"seed": 1}) as fresh:
        assert fresh.restore(tmp_path / place)
        assert_same(values(fresh), expected)
        with pytest.raises(InputError, match="no checkpoint"):
            fresh.restore(tmp_path / "elsewhere")


@pytest.mark.parametrize("name", ["copy", "hidden=[64] é"])
def test_a_copy_loads_its_own_files_while_the_original_trains_on(name, tmp_path):
    with saving(tmp_path, keep=1) as model:
        expected = train_and_save(model)
        shutil.copytree(tmp_path / "run", tmp_path / name)
        train_and_save(model)
        model.restore(tmp_path / name)
        assert_same(values(model), expected)
    if name == "copy":
        assert tf.train.latest_checkpoint(str(tmp_path / name)) == str(tmp_path / name / "ckpt-1")


def test_restoring_another_and_saving_leaves_it_untouched(tmp_path):
    with saving(tmp_path, "other") as other:
        expected = train_and_save(other)
    before = file_contents(tmp_path / "other")
    with saving(tmp_path) as model:
        model.restore(tmp_path / "other")
        model.save()
    assert file_contents(tmp_path / "other") == before
    with model_of(regression, folders(tmp_path), save=False) as reader:
        assert reader.restore()
        assert_same(values(reader), expected)
        with pytest.raises(InputError, match="save=False"):
            reader.save()


def test_the_newest_and_the_best_are_kept_across_restarts(tmp_path):
    with saving(tmp_path, keep=2) as model:
        train_and_save(model, score=-20)
        best = train_and_save(model, score=-10)
        train_and_save(model)
    with saving(tmp_path, keep=2) as model:
        model.restore()
        for score in -50, None, np.nan:
            train_and_save(model, score=score)
        assert numbers(tmp_path / "run") == [2, 5, 6]
        assert {path.name.partition(".")[0] for path in (tmp_path / "run").glob("ckpt-*")} == {
            "ckpt-2",
            "ckpt-5",
            "ckpt-6",
        }
        model.restore(best=True)
        assert_same(values(model), best)


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [flip_a_byte, lambda path: os.truncate(path, path.stat().st_size // 2), os.remove])
def test_damage_to_any_file_gives_the_checkpoint_before_and_then_an_error(damage, tmp_path):
    with saving(tmp_path) as model:
        older = train_and_save(model)
        train_and_save(model)
        for suffix in ".index", ".data-00000-of-00001", ".state.json", ".manifest.json":
            copy = shutil.copytree(tmp_path / "run", tmp_path / suffix)
            damage(copy / f"ckpt-2{suffix}")
            with pytest.warns(UserWarning, match="ckpt-1 instead"):
                model.restore(copy)
            assert_same(values(model), older)
            damage(copy / f"ckpt-1{suffix}")
            with pytest.raises(InputError, match="No checkpoint is whole"):
                model.restore(copy)


def test_what_does_not_fit_is_listed_and_nothing_is_loaded_unless_partial(tmp_path):
    def with_more(model):
        regression(model)
        tf.get_variable("extra", [2])

    with saving(tmp_path) as model:
        saved = train_and_save(model)
    with model_of(with_more, {"units": 5}) as wider:
        before = values(wider)
        with pytest.raises(
            InputError, match=r"(?s)dense/kernel has shape \(3, 5\) here, but \(3, 4\).*extra is missing"
        ):
            wider.restore(tmp_path / "run")
        assert_same(values(wider), before)
        with pytest.warns(UserWarning, match="extra is missing"):
            wider.restore(tmp_path / "run", partial=True)
        assert values(wider)["model/dense_1/bias"] == saved["model/dense_1/bias"] != 0
        np.testing.assert_array_equal(values(wider)["model/dense/kernel"], before["model/dense/kernel"])


@pytest.mark.parametrize("scope", ["Agent", "outer/inner", ""])
def test_a_checkpoint_of_another_scope_is_told_apart(scope, tmp_path):
    with tf.Graph().as_default(), tf.Session() as session:
        with tf.variable_scope(scope):
            session.run(tf.get_variable("fc/kernel", [2]).initializer)
        tf.train.Saver().save(session, str(tmp_path / "old"))
    with model_of(lambda model: tf.get_variable("fc/kernel", [2]), {}) as model:
        with pytest.raises(InputError, match=f"under the scope '{scope}', so give the model that name"):
            model.restore(tmp_path / "old")
        with pytest.warns(UserWarning, match="No variable was loaded"):
            model.restore(tmp_path / "old", partial=True)


def test_stats_counters_alone_may_be_missing(tmp_path):
    with saving(tmp_path) as model:
        train_and_save(model)
    with model_of(regression, folders(tmp_path) | {"env_stats": {"stats": ["score"]}}, log_stats=True) as model:
        assert model.restore()


def test_a_later_format_is_refused_with_advice(tmp_path, monkeypatch):
    with saving(tmp_path) as model:
        with monkeypatch.context() as later:
            later.setattr(checkpoint, "FORMAT_VERSION", 99)
            model.save()
        with pytest.raises(InputError, match="Upgrade basic-model"):
            model.restore()


def test_a_second_process_is_refused_until_the_first_lets_go(tmp_path):
    program = "import sys, pathlib, basic_model.support.folder_lock as f; f.lock_folder(pathlib.Path(sys.argv[1]))"

    def other_process():
        return subprocess.run([sys.executable, "-c", program, tmp_path / "run"], capture_output=True, text=True)

    with saving(tmp_path) as model:
        model.save()
        assert "Another process is writing" in other_process().stderr
    assert other_process().returncode == 0


@Stateful.infer_class_state
class WithReplay(Model, Stateful):
    replay: np.ndarray

    def _build_graph(self):
        self.replay = np.zeros(1000)


def test_an_array_of_objects_is_never_unpickled(tmp_path):
    with WithReplay("model", folders(tmp_path), save=True) as model:
        saved = checkpoint.Checkpoint(tmp_path / model.save())
        np.savez(saved.file(".arrays.npz"), **{"0": np.array([print], object)})
        manifest = saved.manifest()
        manifest["files"][".arrays.npz"] = checkpoint._file_hash(saved.file(".arrays.npz"))
        saved.file(".manifest.json").write_text(json.dumps(manifest | {"sha256": checkpoint._json_hash(manifest)}))
        with pytest.raises(InputError, match="allow_pickle"):
            model.restore()
