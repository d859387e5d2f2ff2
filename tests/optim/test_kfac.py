import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model import InputError
from scripts.benchmarks.conditioning import steps_to_solve, tuned
from tests.helpers.models import model_of, values
from utility.tf_distributions import DiagGaussian

RNG = np.random.default_rng(0)
EXACT = {"optimizer": "kfac", "learning_rate": 1, "kl_clip": None, "clip_norm": None}
STD = np.array([0.5, 2.0], np.float32)


def first_step(layer, x, y, **args):
    """The change of the weights, biases last, under a Gaussian likelihood."""

    def build(model):
        distribution = DiagGaussian((layer(model, tf.constant(x, tf.float32)), np.log(STD)))
        model.register_distribution(distribution)
        model.train_op = model._optimization_op(tf.reduce_mean(distribution.neglogp(y.astype(np.float32))))[-1]

    with model_of(build, EXACT | args) as model:
        model.sess.run(model.train_op)
        return np.concatenate([value.reshape(-1, 2) for value in model.sess.run(model.trainable_variables)])


def natural_step(rows, y):
    """From zero weights, with the whole Fisher matrix."""
    rows = np.column_stack([rows, np.ones(len(rows))])
    fisher, gradient = np.kron(rows.T @ rows / len(rows), np.diag(STD**-2)), -(rows.T @ y / STD**2).ravel() / len(rows)
    return -np.linalg.solve(fisher, gradient).reshape(-1, 2), fisher


def dense(model, x):
    return model.dense(x, 2, kernel_initializer=tf.zeros_initializer())


@pytest.fixture(scope="module")
def data():
    x = RNG.normal(size=(400_000, 3)) @ [[1, 0.9, 0], [0, 0.3, 0], [0, 0.2, 3]] + 1
    return x, x @ RNG.normal(size=(3, 2)) + [1, -2]


def test_the_step_tends_to_the_natural_gradient_as_the_damping_falls(data):
    expected, _ = natural_step(*data)
    errors = [np.abs(first_step(dense, *data, damping=damping) - expected).max() for damping in (1, 1e-3, 1e-12)]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.01 * np.abs(expected).max()  # what sampling leaves


def test_a_convolution_counts_each_patch():
    x, y = RNG.normal(size=(100_000, 1, 3, 1)).cumsum(2), RNG.normal(size=(100_000, 1, 2, 2)) + 1
    patches = np.stack([x[:, 0, :2, 0], x[:, 0, 1:, 0]], 1).reshape(-1, 2)
    y += patches.reshape(y.shape)

    def conv(model, image):
        return model.conv(image, 2, [1, 2], padding="valid", kernel_initializer=tf.zeros_initializer())

    expected, _ = natural_step(patches, y.reshape(-1, 2))
    np.testing.assert_allclose(first_step(conv, x, y, damping=1e-12), expected, atol=0.04)


def test_the_kl_clip_bounds_the_step(data):
    step = first_step(dense, *data, damping=1e-12, kl_clip=1e-3).ravel()
    assert step @ natural_step(*data)[1] @ step == pytest.approx(1e-3, rel=0.02)


def test_other_variables_get_a_diagonal_and_unreached_ones_are_refused():
    def build(model):
        distribution = DiagGaussian((tf.zeros([64, 1]), tf.get_variable("logstd", initializer=[0.0])))
        model.register_distribution(distribution)
        loss = tf.reduce_mean(distribution.neglogp(3.0))
        loss += tf.get_variable("other", ()) if model.args.get("other") else 0
        model.train = model.function([], [], [model._optimization_op(loss)[-1]])

    with model_of(build, {"optimizer": "kfac", "learning_rate": 0.1, "kl_clip": 0.01}) as model:
        for _ in range(200):
            model.train()
        assert values(model)["model/logstd"] == pytest.approx(np.log(3), rel=1e-3)
    with pytest.raises(InputError, match="model/other, but no registered distribution"):
        model_of(build, {"optimizer": "kfac", "other": True})


def test_on_an_ill_conditioned_problem_it_needs_a_third_of_tuned_adams_steps():
    assert 3 * steps_to_solve("kfac", 1.0) <= tuned("adam")[0]
