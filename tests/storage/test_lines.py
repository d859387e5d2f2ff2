"""Which checkpoints a model may prune, and when saving or restoring is refused."""

import shutil
import threading

import pytest
import tensorflow.compat.v1 as tf

from basic_model import InputError
from basic_model.storage.checkpoint_folder import CheckpointFolder, best_first
from basic_model.storage.finding import find_checkpoints
from basic_model.support.folder_lock import lock_folder
from tests.helpers.models import folders, model_of


def counter(path, name="run", extra=False, **options):
    def build(model):
        model.weight = tf.get_variable("weight", initializer=0)
        if extra:
            tf.get_variable("extra", [])

    return model_of(build, folders(path, name) | {"keep": 2}, **options)


def save(model, *weights, **options):
    for weight in weights:
        model.sess.run(model.weight.initializer, {model.weight.initializer.inputs[1]: weight})
        model.save(**options)


def kept(folder):
    return [int(item.read().variables["model/weight"]) for item in reversed(find_checkpoints(folder))]


def test_a_model_that_starts_afresh_prunes_only_its_own(tmp_path):
    with counter(tmp_path) as first, counter(tmp_path) as second:
        save(first, 1, 2, 3)
        save(second, 10, score=5)
        save(second, 11, 12, 13)
        save(first, 4)
    assert kept(tmp_path / "run") == [3, 10, 12, 13, 4]


def test_a_line_goes_on_from_its_newest_and_branches_from_any_other(tmp_path):
    with counter(tmp_path) as model:
        save(model, 1, score=1)
        save(model, 2, 3)
    with counter(tmp_path) as one, counter(tmp_path) as other, counter(tmp_path) as from_best:
        one.restore(), other.restore(), from_best.restore(best=True)
        save(one, 4, 5)
        save(other, 20, 21, 22)
        save(from_best, 30, 31, 32)
        assert kept(tmp_path / "run") == [1, 4, 5, 21, 22, 31, 32]
        one.restore(best=True)  # what it has saved itself stays its own
        save(one, 6, 7)
    assert kept(tmp_path / "run") == [1, 21, 22, 31, 32, 6, 7]


def test_a_copy_that_was_trained_apart_and_a_partial_restore_are_other_lines(tmp_path):
    with counter(tmp_path) as model, counter(tmp_path, "copy") as apart:
        save(model, 1)
        shutil.copytree(tmp_path / "run", tmp_path / "copy", dirs_exist_ok=True)
        apart.restore()
        save(apart, 10)
        save(model, 2, 3)
    with counter(tmp_path, "copy") as model:
        model.restore(tmp_path / "run")
        save(model, 4, 5, 6)
    assert kept(tmp_path / "copy") == [1, 10, 5, 6]
    with counter(tmp_path, extra=True) as wider, pytest.warns(UserWarning, match="extra is missing"):
        wider.restore(partial=True)
        save(wider, 7, 8)
    assert kept(tmp_path / "run") == [2, 3, 7, 8]


def test_a_damaged_newest_does_not_start_a_new_line(tmp_path):
    with counter(tmp_path) as model:
        save(model, 1, 2)
    (tmp_path / "run" / "ckpt-2.state.json").write_text("")
    with counter(tmp_path) as model, pytest.warns(UserWarning, match="ckpt-1 instead"):
        model.restore()
        save(model, 3, 4)
    assert kept(tmp_path / "run") == [3, 4]


def test_the_checkpoints_of_another_saver_stay_and_stay_listed(tmp_path):
    with counter(tmp_path, save=True) as model, model.graph.as_default():
        saver = tf.train.Saver()
        for name in "ckpt-1", "old.ckpt":
            saver.save(model.sess, str(tmp_path / "run" / name))
        model.restore()
        save(model, 1, 2, 3)
    assert kept(tmp_path / "run") == [0, 2, 3]
    assert "old.ckpt" in (tmp_path / "run" / "checkpoint").read_text()


def test_earlier_scores_can_stop_counting(tmp_path):
    folder = CheckpointFolder(tmp_path / "ckpt", keep=2)
    with counter(tmp_path) as model:
        for score, outranks, best in [(9, False, [1]), (None, True, []), (2, False, [3]), *[(1, False, [3])] * 3]:
            folder.save(model._checkpoint_contents(), score, outranks)
            assert [item.number for item in best_first(find_checkpoints(tmp_path))[:1]] == best
    folder.release()


def test_save_needs_a_folder_and_restore_a_checkpoint(tmp_path):
    with model_of(lambda model: None) as model, pytest.raises(InputError, match=r"save\(\) needs model_name"):
        model.save()
    for options in {}, {"save": False}:
        with counter(tmp_path, **options) as model, pytest.raises(InputError, match="untrained weights"):
            model.restore()
    with counter(tmp_path, save=True) as model:
        assert model.restore() is False
        model.save()
        shutil.rmtree(tmp_path / "run")
        with pytest.raises(InputError, match="are gone"):
            model.restore()
    with counter(tmp_path, save=True) as model, model.graph.as_default():
        tf.train.Saver().save(model.sess, str(tmp_path / "run" / "model.ckpt"))
        with pytest.raises(InputError, match=r"but it has model\.ckpt"):
            model.restore()


def test_a_folder_has_one_writer_within_a_process_too(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path, target_is_directory=True)
    held = []
    thread = threading.Thread(target=lambda: held.append(lock_folder(tmp_path)))
    thread.start()
    thread.join()
    lock_folder(tmp_path, shared=True).release()
    with pytest.raises(InputError, match="already writing"):
        lock_folder(tmp_path / "link")
    held[0].release()
    lock_folder(tmp_path).release()
