import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import tf_keras

from basic_model import Layer, Model, Stateful
from tests.helpers.models import X, assert_same, folders, model_of, module_of, names, regression, values
from utility import tf_utils


def one_layer(module):
    module.y = module.dense(tf.ones([1, 2]), 2, use_bias=False)


@pytest.mark.parametrize("pair", [("actor", "actor_target"), ("q.1", "qx1")])
def test_modules_with_like_names_own_only_their_variables(pair):
    def build(model):
        model.children = [module_of(one_layer, name, scope_prefix="model") for name in pair]

    with model_of(build) as model:
        for name, child in zip(pair, model.children, strict=True):
            assert names(child.trainable_variables) == names(child.global_variables) == [f"model/{name}/dense/kernel"]
            assert child.scope == child.variable_scope == f"model/{name}"
        assert len(model.trainable_variables) == 2


def test_odd_scopes_are_owned_initialised_and_saved(tmp_path):
    def build(model):
        model.child = module_of(one_layer, "child")  # no scope_prefix
        for name in "first", "second":
            with tf.variable_scope("twice"):
                tf.Variable(1.0, name=name)

    args = folders(tmp_path) | {"env_stats": {"stats": ["score"]}}
    with model_of(build, args, name="stats", save=True, log_stats=True) as model:
        saved = dict(tf.train.list_variables(model.save()))
        assert names(model.child.global_variables) == ["stats/child/dense/kernel"]
        expected = {"stats/child/dense/kernel", "stats/twice/first", "stats/twice_1/second", "stats/worker_0/counter"}
        assert set(saved) == set(values(model)) == expected


def test_a_reusing_module_owns_the_shared_variables():
    def build(model):
        model.first, model.second = module_of(one_layer, "net"), module_of(one_layer, "net", reuse=True)

    with model_of(build) as model:
        assert names(model.second.trainable_variables) == names(model.trainable_variables) == ["model/net/dense/kernel"]


def test_an_optimizer_made_later_is_owned_and_initialised():
    with model_of(one_layer) as model:
        with model.graph.as_default():
            loss = tf.reduce_sum(model.y)
        train_op = model._optimization_op(loss)[-1]
        before = values(model)["model/dense/kernel"]
        model.sess.run(train_op)
        np.testing.assert_allclose(values(model)["model/dense/kernel"], before - 0.01, atol=1e-6)
        assert "model_optimizer/beta1_power" in names(model.global_variables)


@pytest.mark.parametrize("one_graph", [False, True])
def test_two_models_keep_to_their_own(one_graph, tmp_path):
    def build(model):
        regression(model)
        tf.summary.scalar("loss", model.loss)

    graph = tf.Graph() if one_graph else None
    first, second = (
        model_of(
            build,
            folders(tmp_path, label) | {"env_stats": {"stats": ["score"]}, "label": label},
            name=label if one_graph else "same",
            graph=graph,
            log_tensorboard=True,
            log_stats=True,
        )
        for label in "ab"
    )
    before = values(second)
    first.train(X)
    first.record_stats(score=1)
    first.close()
    assert_same(values(second), before)
    assert not set(map(id, first.global_variables)) & set(map(id, second.global_variables))
    summary = tf.Summary.FromString(second.sess.run(second.graph_summary, {second.x: X}))
    assert {value.tag.partition("/")[0] for value in summary.value} == {second.name}
    assert "label: b" in (tmp_path / "b" / "args.yaml").read_text()
    assert np.isfinite(second.train(X))
    second.close()


def test_l2_loss_is_the_true_penalty_of_a_nested_module():
    def build(model):
        model.child = module_of(lambda m: m.dense(m.dense(tf.ones([1, 2]), 3), 2), "child", {"weight_decay": "1e-4"})
        model.sibling = module_of(one_layer, "child_2", {"weight_decay": 1.0})

    with model_of(build) as model:
        kernels = [value for name, value in values(model).items() if "/child/" in name and "kernel" in name]
        expected = 1e-4 * sum(np.square(kernel).sum() for kernel in kernels)
        assert model.sess.run(model.child.l2_loss) == pytest.approx(expected)
        assert model.l2_regularizer is None


def test_perturbable_variables_leave_out_layer_norms():
    def build(model):
        tf_utils.layer_norm(model.dense_norm_activation(tf.ones([1, 2]), 2), name="own_name")

    with model_of(build) as model:
        assert names(model.perturbable_variables) == ["model/dense/kernel", "model/dense/bias"]


def test_a_bare_layer_builds_in_the_current_graph():
    with tf.Graph().as_default():
        layer = Layer("layer", {})
        layer.sndense(layer.sndense(tf.ones([1, 2]), 2), 2, use_bias=False)
        assert names(tf.trainable_variables()) == ["sndense_0/weight", "sndense_0/bias", "sndense_1/weight"]
        assert layer.training is False


def test_a_subclass_may_use_our_public_names_for_its_own_attributes(tmp_path):
    def build(model):
        model.random, model.function, model.close, model.get = 1, 2, 3, 4
        model._optimization_op(tf.reduce_sum(model.noisy(tf.ones([1, 2]), 2)))

    with model_of(build, folders(tmp_path), save=True) as model:
        model.save()
        assert model.restore()
        assert (model.random, model.function, model.close, model.get) == (1, 2, 3, 4)


def test_a_restore_leaves_the_default_names_of_later_layers_alone(tmp_path):
    class Growing(Model, Stateful):
        def _build_graph(self):
            pass

    with Growing("model", folders(tmp_path), verbose=False) as model:
        assert model.get_name(None, "sndense") == "sndense_0"
        model.save()
    with Growing("model", folders(tmp_path), verbose=False) as model:
        model.restore()
        assert model.get_name(None, "sndense") == "sndense_0"


class Mixed(Model):
    """Its variables are made in each of the ways that there are."""

    def _build_graph(self):
        self.made = [tf.get_variable("scoped", [], initializer=tf.ones_initializer()), tf.Variable(1.0, name="plain")]
        self.made.append(
            tf.get_variable("own", initializer=1.0, custom_getter=lambda getter, **options: getter(**options))
        )
        layer = tf_keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
        self.made.append(tf.reduce_sum(layer(tf.ones([1, 1]))))
        self.seen = self.global_variables
        self.step = self._optimization_op(tf.add_n(self.made), self.seen[:1] if self.args["first_only"] else None)[-1]


def test_variables_are_trained_however_they_were_made_and_a_checkpoint_without_their_slots_loads(tmp_path):
    args = dict(learning_rate=0.25, model_name="m", model_root_dir=tmp_path)
    with Mixed("net", {**args, "first_only": True}, save=True, verbose=False) as old:
        old.sess.run(old.step)
        prefix = old.saver.save(old.sess, str(tmp_path / "plain"))
    with Mixed("net", {**args, "first_only": False}, verbose=False) as model:
        assert len(model.seen) == 4
        model.sess.run(model.step)
        assert model.sess.run(model.made) == pytest.approx([0.75] * 4, abs=1e-4)
        model.restore(prefix)
        assert model.sess.run(model.made) == pytest.approx([0.75, 1, 1, 1], abs=1e-4)
