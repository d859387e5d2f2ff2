"""`get`, `save_weights` and `load_weights`."""

import functools

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model import InputError, Module
from tests.helpers.models import X, model_of, module_of, names, regression, values


class Head(Module):
    def _build_graph(self):
        self.y = self.dense(X, self.args["units"])


def test_get_builds_once_also_after_construction():
    def build(model):
        model.heads = [model.get("first", Head, {"units": 2}) for _ in range(2)]

    with model_of(build) as model:
        assert model.heads[0] is model.heads[1]
        late = model.get("late", model.dense, X, 3, kernel_initializer=tf.ones_initializer())
        assert model.get("late", model.dense, X, 3, kernel_initializer=tf.ones_initializer()) is late
        np.testing.assert_allclose(model.sess.run(late)[:, 0], X.sum(1), atol=1e-6)
        assert names(model.trainable_variables)[::2] == ["model/first/dense/kernel", "model/late/kernel"]
        with pytest.raises(InputError, match="other arguments"):
            model.get("first", Head, {"units": 3})
        assert len({id(model.get("partial", functools.partial(dict, a=1))) for _ in range(2)}) == 1
        with pytest.raises(InputError, match="other arguments"):
            [model.get("lambda", lambda units=units: [units]) for units in (8, 16)]


def test_weights_are_matched_by_name_in_any_order_and_scope(tmp_path):
    def layers(*order):
        return lambda module: [module.dense(X, 2, name=name) for name in order]

    def build(model):
        model.main, model.target = module_of(layers("a", "b"), "main"), module_of(layers("b", "a"), "target")
        model.other = module_of(layers("a", "c"), "other")
        model.main._optimization_op(tf.add_n([tf.nn.l2_loss(item) for item in model.main.trainable_variables]))

    with model_of(build) as model:
        model.main.save_weights(tmp_path / "weights")
        model.target.load_weights(tmp_path / "weights")
        before = values(model)
        for name in "a/kernel", "b/kernel":
            np.testing.assert_array_equal(before[f"model/target/{name}"], before[f"model/main/{name}"])
            np.testing.assert_array_equal(np.load(tmp_path / "weights")[name], before[f"model/main/{name}"])
        with pytest.raises(InputError, match=r"(?s)c/kernel is missing.*b/kernel is only in the file"):
            model.other.load_weights(tmp_path / "weights")
        np.testing.assert_array_equal(values(model)["model/other/a/kernel"], before["model/other/a/kernel"])


def test_a_file_that_is_not_weights_is_refused(tmp_path):
    np.savez(tmp_path / "objects.npz", kernel=np.array([print]))
    (tmp_path / "text").write_text("weights")
    with model_of(regression) as model:
        for name in "objects.npz", "text", "missing":
            with pytest.raises(InputError, match="can't be read"):
                model.load_weights(tmp_path / name)
