"""`SquashedGaussian`, against the density that a change of variables gives."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model.rl import SquashedGaussian

GRID, WIDTH = np.linspace(-1, 1, 200_001, retstep=True)
ACTIONS = GRID[1:-1]


def density(mean, std):
    gaussian = np.exp(-0.5 * ((np.arctanh(ACTIONS) - mean) / std) ** 2) / (std * np.sqrt(2 * np.pi))
    return gaussian / (1 - ACTIONS**2)


def test_its_density_entropy_spread_and_divergence_are_the_integrals():
    p, q = density(0.4, 0.7), density(-0.2, 0.9)
    with tf.Graph().as_default(), tf.Session() as session:
        first, second = (SquashedGaussian(([[mean]], [np.log(std)])) for mean, std in [(0.4, 0.7), (-0.2, 0.9)])
        logp = first.logp(ACTIONS[::5000, None].astype(np.float32)[1:])
        logp, entropy, std, kl = session.run([logp, first.entropy(), first.stddev(), first.kl(second)])
    np.testing.assert_allclose(logp[:, 0], np.log(p[::5000][1:]), atol=1e-4)
    assert entropy.item() == pytest.approx(-WIDTH * p @ np.log(p), abs=1e-4)
    assert std.item() ** 2 == pytest.approx(WIDTH * p @ (ACTIONS - WIDTH * p @ ACTIONS) ** 2, abs=1e-4)
    assert kl.item() == pytest.approx(WIDTH * p @ np.log(p / q), abs=1e-4)


def test_the_density_of_its_own_sample_is_exact_where_tanh_rounds_to_1():
    with tf.Graph().as_default(), tf.Session() as session:
        distribution = SquashedGaussian((np.full((4000, 1), 20, np.float32), [0.0]))
        sample = distribution.sample()
        session.run(tf.global_variables_initializer())
        sample, logp = session.run([sample, distribution.logp(sample)])
    assert sample.min() > 0.999999
    # So far out, log(1 - tanh²) is 2 log 2 - 2x.
    assert logp.mean() == pytest.approx(-0.5 * np.log(2 * np.pi * np.e) + 40 - 2 * np.log(2), abs=0.15)


def test_one_action_is_scored_by_each_distribution_of_a_batch():
    means, action = np.float32([[0.4, -0.2], [1.0, 0.3]]), np.float32([0.5, -0.1])
    with tf.Graph().as_default(), tf.Session() as session:
        logp = session.run(SquashedGaussian((means, [0.0, 0.0])).logp(action))
    terms = -0.5 * (np.arctanh(action) - means) ** 2 - 0.5 * np.log(2 * np.pi) - np.log(1 - action**2)
    np.testing.assert_allclose(logp[:, 0], terms.sum(1), 1e-5)
