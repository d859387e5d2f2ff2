"""The layers of Keras 3 in a Model's graph."""

import functools

import keras
import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model.rl import Network
from tests.helpers.models import X, assert_same, folders, model_of, module_of, names, values

ONES = np.ones((1, 64))
RANDOM = {
    "dropout": lambda x: keras.layers.Dropout(0.5)(x, training=True),
    "noise with a seed": lambda x: keras.layers.GaussianNoise(1.0, seed=3)(x, training=True),
    "the default generator": lambda x: x + keras.random.normal([1, 64]),
}


@pytest.mark.parametrize("layer", RANDOM.values(), ids=RANDOM)
def test_random_layers_draw_anew_are_seeded_and_go_on_after_a_restore(layer, tmp_path):
    def build(model):
        model.x = tf.placeholder(tf.float32, [None, 64])
        model.y = layer(model.x)
        model.draw = model.function([model.x], model.y)

    with model_of(build, folders(tmp_path)) as model:
        draws = [model.draw(ONES), model.sess.run(model.y, {model.x: ONES})]
        model.save()
        draws.append(model.draw(ONES))
    assert len({draw.tobytes() for draw in draws}) == 3
    with model_of(build, folders(tmp_path)) as again:
        np.testing.assert_array_equal(again.draw(ONES), draws[0])
        again.restore()
        np.testing.assert_array_equal(again.draw(ONES), draws[2])


def test_each_call_of_a_network_draws_anew():
    def build(model):
        network = Network("net", RANDOM["dropout"])
        model.calls = [model.function([], network(tf.ones([1, 64]))) for _ in range(2)]

    with model_of(build) as model:
        assert len({call().tobytes() for call in model.calls for _ in range(2)}) == 4


@pytest.mark.parametrize("optimizer", ["adam", "nadam", None])
def test_constraints_hold_after_each_update(optimizer):
    def build(model):
        layer = keras.layers.Dense(2, kernel_constraint="non_neg", bias_constraint=keras.constraints.MaxNorm(0.1))
        loss = tf.reduce_sum(layer(tf.ones([1, 3])))
        own = tf.train.GradientDescentOptimizer(1.0)
        model.train = model.function([], [], [model._optimization_op(loss)[-1] if optimizer else own.minimize(loss)])

    with model_of(build, {"optimizer": optimizer or "sgd", "learning_rate": 1.0}) as model:
        model.train(), model.train()
        assert values(model)["model/dense/kernel"].min() == 0
        assert np.linalg.norm(values(model)["model/dense/bias"]) == pytest.approx(0.1, rel=1e-4)


def test_a_batch_norm_moves_with_the_update_and_set_weights_gives_first_values():
    def build(model):
        dense = keras.layers.Dense(3, use_bias=False)
        loss = tf.reduce_sum(keras.layers.BatchNormalization(momentum=0.5)(dense(tf.constant(X)), training=True) ** 3)
        dense.set_weights([np.eye(3)])
        model.train = model.function([], [], [model._optimization_op(loss)[-1]])

    with model_of(build) as model:
        np.testing.assert_array_equal(values(model)["model/dense/kernel"], np.eye(3))
        model.train()
        np.testing.assert_allclose(values(model)["model/batch_normalization/moving_mean"], X.mean(0) / 2, rtol=1e-5)
        assert not np.array_equal(values(model)["model/dense/kernel"], np.eye(3))


def test_frozen_layers_are_not_trained_until_they_are_thawed():
    def build(model):
        layers = [keras.layers.Dense(3, use_bias=False, name=name, trainable=name != "frozen") for name in kinds]
        y = functools.reduce(lambda x, layer: layer(x), layers, tf.constant(X))

        def build_head(head):
            layers[1].trainable = layers[2].trainable = False
            layers[2].trainable = True
            head.y = head.dense(y, 1, use_bias=False)

        model.head = module_of(build_head, "head")
        model.ours = model.function([], [], [model._optimization_op(tf.reduce_sum(model.head.y))[-1]])
        model.own = model.function([], [], [tf.train.GradientDescentOptimizer(0.1).minimize(model.head.y)])

    kinds = ["frozen", "later", "thawed"]
    with model_of(build) as model:
        before = values(model)
        model.ours(), model.own()
        moved = {name for name, value in values(model).items() if (value != before[name]).any() and "optim" not in name}
        assert moved == set(names(model.trainable_variables)) == {"model/thawed/kernel", "model/head/dense/kernel"}
        assert "model/head/dense/kernel" in names(model.head.trainable_variables)


def two_layers(model, layers=None):
    first, second = layers or (keras.layers.Dense(3), keras.layers.Dense(3))
    model.y = second(first(model.dense(model.dense(tf.constant(X), 3), 3)))
    model._optimization_op(tf.reduce_sum(model.y))


def test_names_and_first_weights_do_not_depend_on_what_was_built_before():
    before = keras.layers.Dense(1).name
    with model_of(two_layers) as first, model_of(two_layers) as second:
        kernels = [values(first)[name] for name in names(second.trainable_variables)[4::2]]
        assert_same(values(second), values(first))
        assert not np.array_equal(*kernels)
    assert keras.layers.Dense(1).name != before


@pytest.mark.parametrize("numbers", [(3, 4), (9, 10)])
def test_layers_that_were_stored_with_other_numbers_load_by_their_order(numbers, tmp_path):
    def numbered_through_the_process(model):
        two_layers(model, [keras.layers.Dense(3, name=f"dense_{number}") for number in numbers])

    with model_of(numbered_through_the_process, folders(tmp_path) | {"seed": 1}) as model:
        expected = model.sess.run(model.y)
        model.save()
        model.save_weights(tmp_path / "weights.npz")
    for load in lambda model: model.restore(), lambda model: model.load_weights(tmp_path / "weights.npz"):
        with model_of(two_layers, folders(tmp_path)) as model:
            load(model)
            np.testing.assert_array_equal(model.sess.run(model.y), expected)
