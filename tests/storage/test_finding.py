"""What a path stands for, among the checkpoints that TensorFlow's own Saver has written."""

import pytest
import tensorflow.compat.v1 as tf

from basic_model import InputError, inspect_checkpoint
from tests.helpers.models import model_of

V1, V2 = tf.train.SaverDef.V1, tf.train.SaverDef.V2


def write(folder, names, **options):
    """The weight of each is its position in `names`."""
    folder.mkdir(exist_ok=True)
    with tf.Graph().as_default(), tf.Session() as session:
        weight = tf.get_variable("model/weight", initializer=0, use_resource=False)
        saver = tf.train.Saver(max_to_keep=None, **options)
        for position, name in enumerate(names):
            session.run(weight.assign(position))
            saver.save(session, str(folder / name), write_meta_graph=False)


@pytest.fixture(scope="module")
def loaded():
    with model_of(lambda model: tf.get_variable("weight", initializer=-1)) as model:

        def load(path):
            model.restore(path)
            weight = model.sess.run(model.global_variables[0])
            assert inspect_checkpoint(path).variables["model/weight"] == weight
            return weight

        yield load


@pytest.mark.parametrize(
    ("options", "file"),
    [
        ({"write_version": V2}, "model.ckpt.data-00000-of-00001"),
        ({"write_version": V1}, "model.ckpt"),
        ({"write_version": V1, "sharded": True}, "model.ckpt-00000-of-00001"),
    ],
)
def test_a_named_checkpoint_loads_and_a_folder_gives_the_latest(options, file, loaded, tmp_path):
    write(tmp_path / "old", ["model.ckpt-900", "model.ckpt", "model.ckpt-500"], **options)
    folder = (tmp_path / "old").rename(tmp_path / "moved [1]")
    assert [loaded(folder / name) for name in ("model.ckpt-900", "model.ckpt", file, "", "checkpoint")] == [
        0,
        1,
        1,
        2,
        2,
    ]


def test_a_named_checkpoint_that_is_damaged_is_not_replaced_by_another(loaded, tmp_path):
    write(tmp_path, ["model.ckpt-5", "model.ckpt"])
    (tmp_path / "model.ckpt.data-00000-of-00001").write_bytes(b"")
    with pytest.raises(InputError, match="No checkpoint is whole"):
        loaded(tmp_path / "model.ckpt")


@pytest.mark.parametrize("version", [V1, V2])
@pytest.mark.parametrize(
    "names",
    [["only"], ["model-9.ckpt", "model-10.ckpt"], ["e2_s900_0.95.ckpt", "e10_s5_0.5.ckpt", "e10_s40_0.25.ckpt"]],
)
def test_without_a_listing_the_counters_in_the_names_tell_the_newest(names, version, loaded, tmp_path):
    write(tmp_path, names, write_version=version)
    (tmp_path / "checkpoint").unlink()
    assert loaded(tmp_path) == len(names) - 1


@pytest.mark.parametrize("names", [["best.ckpt", "last.ckpt"], ["loss-0.9.ckpt", "loss-0.15.ckpt"]])
def test_names_that_do_not_tell_are_refused(names, loaded, tmp_path):
    write(tmp_path, names)
    (tmp_path / "checkpoint").unlink()
    with pytest.raises(InputError, match=f"(?s)don't tell.*{names[1]}"):
        loaded(tmp_path)
