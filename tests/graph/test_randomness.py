import math

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.helpers.models import folders, model_of
from utility.tf_distributions import Categorical, DiagGaussian

N = 100_000


def evaluated(make):
    with model_of(lambda model: setattr(model, "result", make(model))) as model:
        return model.sess.run(model.result)


@pytest.mark.parametrize(
    ("draw", "mean", "deviation", "low", "high"),
    [
        (lambda random: random.uniform([N], 2, 5), 3.5, 3 / math.sqrt(12), 2, 5),
        (lambda random: random.uniform([N], -1, 2, tf.int32), 0, math.sqrt(2 / 3), -1, 1),
        (lambda random: random.normal([N], 1, 2), 1, 2, -12, 14),
        (lambda random: random.truncated_normal([N]), 0, 0.8796, -2, 2),
        (lambda random: random.categorical(np.log([0.2, 0.8]), N), 0.8, 0.4, 0, 1),
        (lambda random: random.permutation(3), 1, math.sqrt(2 / 3), 0, 2),
    ],
)
def test_draws_have_their_moments(draw, mean, deviation, low, high):
    draws = evaluated(lambda model: draw(model.random))
    assert (draws.mean(), draws.std()) == pytest.approx((mean, deviation), abs=0.02)
    assert low <= draws.min() <= draws.max() <= high


def test_sites_and_calls_differ_and_a_checkpoint_holds_the_stream(tmp_path):
    def build(model):
        model.draw = model.function([], [model.random.normal([4]), model.random.normal([4])])

    with model_of(build, folders(tmp_path), save=True) as model:
        first = model.draw()
        model.save()
        second = model.draw()
        assert len(np.unique([first, second])) == 16
        assert model.global_variables == []
    with model_of(build, folders(tmp_path) | {"seed": 5}) as model:
        model.restore()
        np.testing.assert_array_equal(model.draw(), second)


def test_categorical_matches_its_definition():
    p, q = np.array([[0.25, 0.75, 0.0]]), np.array([[0.5, 0.25, 0.25]])

    def make(_):
        first, second = (Categorical(tf.log(tf.constant(x, tf.float32))) for x in (p, q))
        return first.logp([1]), first.neglogp([[0]]), first.entropy(), first.kl(second), first.mode()

    logp, neglogp, entropy, kl, mode = evaluated(make)
    assert (logp.shape, entropy.shape) == ((1, 1), (1,))
    expected = [math.log(0.75), math.log(4), 0.562335, 0.25 * math.log(0.5) + 0.75 * math.log(3), 1]
    assert [x.item() for x in (logp, neglogp, entropy, kl, mode)] == pytest.approx(expected, abs=1e-5)


def test_gaussian_matches_its_definition():
    def make(_):
        first, second = DiagGaussian(([[1.0, 0.0]], [math.log(2), 0.0])), DiagGaussian(([[0.0, 0.0]], [0.0, 0.0]))
        return first.logp([[3.0, 0.0]]), first.entropy(), first.kl(second)

    expected = [-0.5 - math.log(4 * math.pi), 1 + math.log(4 * math.pi), 2 - math.log(2)]
    assert [x.item() for x in evaluated(make)] == pytest.approx(expected, abs=1e-5)
