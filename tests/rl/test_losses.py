"""Log probabilities and losses pair their terms row by row, and take no label that isn't a class."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from scipy import stats

from basic_model.rl import Categorical, DiagGaussian, MultiCategorical
from utility.losses import huber_loss
from utility.rl_losses import clipped_value_loss, ppo_loss
from utility.tf_utils import n_step_target

A, B, C = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
MASK = np.float32([1, 1, 0, 1])


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


@pytest.mark.parametrize("labels", [[0, 3], [0, -1], [0.0, 1.5], np.int64([0, 2**32]), np.uint8([[0], [255]])])
def test_a_label_that_is_no_class_gives_nan_in_its_own_row(labels, session):
    logits = tf.zeros([2, 3])
    neglogp = Categorical(logits).neglogp(labels)
    found, gradient = session.run([neglogp, tf.gradients(neglogp, logits)[0]])
    np.testing.assert_allclose(found, [[np.log(3)], [np.nan]], 1e-6)
    np.testing.assert_allclose(gradient, [[-2 / 3, 1 / 3, 1 / 3], [0, 0, 0]], 1e-6)


def test_one_bad_choice_of_several_gives_nan(session):
    found = session.run(MultiCategorical([tf.zeros([2, 2]), tf.zeros([2, 3])]).neglogp([[1, 2], [2, 1]]))
    np.testing.assert_allclose(found, [[np.log(6)], [np.nan]], 1e-6)


def test_log_probabilities_pair_a_row_with_a_column(session):
    labels = tf.placeholder(tf.int32)
    neglogp = Categorical(tf.log([[0.2, 0.8], [0.4, 0.6]])).neglogp(labels)
    np.testing.assert_allclose(session.run(neglogp, {labels: [[1], [0]]}), -np.log([[0.8], [0.4]]), 1e-6)
    logp = DiagGaussian((A[:, None], 0.0)).logp(B)
    np.testing.assert_allclose(session.run(logp)[:, 0], stats.norm(A).logpdf(B), 1e-5)


@pytest.mark.parametrize("is_declared", [True, False])
@pytest.mark.parametrize("columns", [(0,), (1, 2), (0, 1), (3,), (0, 1, 2, 3)], ids=str)
def test_any_term_of_a_loss_may_be_a_column(columns, is_declared, session):
    values = [item[:, None] if index in columns else item for index, item in enumerate([A, B, C, MASK])]
    inputs = [tf.placeholder(tf.float32, [None, *item.shape[1:]] if is_declared else None) for item in values]
    a, b, c, mask = inputs
    losses = [
        ppo_loss(a, b, c, 0.2, a, mask, 3)[0],
        clipped_value_loss(a, b, c, 0.2, mask, 3)[0],
        huber_loss(a, b, delta=9),
        n_step_target(b, mask, a, 0.5, 2),
    ]
    ratio, clipped = np.exp(A - B), C + np.clip(A - C, -0.2, 0.2)
    expected = [
        -(np.minimum(ratio * C, ratio.clip(0.8, 1.2) * C) * MASK).sum() / 3,
        (np.maximum((A - B) ** 2, (clipped - B) ** 2) * MASK).sum() / 3,
        ((A - B) ** 2 / 2).reshape(values[0].shape),
        (B + 0.25 * (1 - MASK) * A).reshape(values[0].shape),
    ]
    for found, wanted in zip(session.run(losses, dict(zip(inputs, values, strict=True))), expected, strict=True):
        np.testing.assert_allclose(found, wanted, 1e-5, strict=False)
        assert np.shape(found) == np.shape(wanted)


def test_terms_that_are_meant_to_broadcast_still_do(session):
    assert session.run(huber_loss(tf.zeros([3, 1]), np.ones(4, np.float32))).shape == (3, 4)
    assert session.run(ppo_loss(tf.zeros([2, 3]), 0.0, [[1.0], [3.0]], 0.2, [0.0])[0]) == -2
