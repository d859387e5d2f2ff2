from dataclasses import dataclass

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from hypothesis import given
from hypothesis import strategies as st

from basic_model import InputError
from utility import trees
from utility.linalg import pi_adjusted_inverse, psd_inv_cholesky, solve_maybe_small

dampings = st.floats(1e-3, 10)


@st.composite
def factors(draw):
    """Positive semi-definite, of any rank from zero up."""
    size = draw(st.integers(1, 5))
    roots = np.random.default_rng(draw(st.integers(0, 99))).normal(size=(size, draw(st.integers(0, size))))
    return roots @ roots.T


@given(factors(), dampings)
def test_a_damped_inverse(matrix, damping):
    expected = np.linalg.inv(matrix + damping * np.eye(len(matrix)))
    np.testing.assert_allclose(psd_inv_cholesky(matrix, damping), expected, atol=1e-7)


@given(factors(), factors(), dampings)
def test_the_pi_adjusted_inverse(a, b, damping):
    if min(len(a), len(b)) == 1 or not a.any() or not b.any():
        damped = np.kron(a, b) + damping * np.eye(len(a) * len(b))
    else:
        pi = np.sqrt(np.trace(a) / len(a) / (np.trace(b) / len(b)))
        damped = np.kron(a + pi * damping**0.5 * np.eye(len(a)), b + damping**0.5 / pi * np.eye(len(b)))
    np.testing.assert_allclose(np.kron(*pi_adjusted_inverse(a, b, damping)), np.linalg.inv(damped), atol=1e-6)


def test_a_worked_example_and_a_nan_factor():
    np.testing.assert_allclose(np.kron(*pi_adjusted_inverse([[2]], np.diag([1, 3]), 1)), np.diag([1 / 3, 1 / 7]), 1e-6)
    for other in np.zeros((2, 2)), np.eye(2), np.eye(1):
        assert np.isnan(np.kron(*pi_adjusted_inverse(other, [[1, np.nan], [0, 1]], 1))).all()


@given(st.integers(1, 4), st.sampled_from([(), (2,), (3, 4)]), st.integers(0, 99))
def test_small_systems(size, batch, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(*batch, size, size)), rng.normal(size=(*batch, size, 2))
    np.testing.assert_allclose(solve_maybe_small(a, b), np.linalg.solve(a, b), rtol=1e-6)
    np.testing.assert_allclose(solve_maybe_small(a, b[..., 0]), np.linalg.solve(a, b)[..., 0], rtol=1e-6)


@dataclass(frozen=True)
class Pair:
    left: object
    right: object = None


def test_trees_reach_into_dataclasses():
    tree = {"pair": Pair(tf.constant([1.0, 2.0]), [Pair(tf.constant(3.0))])}
    halved = trees.scalar_div(trees.scalar_mul(tree, tf.constant(2)), 4)
    assert halved["pair"].right[0] == Pair(1.5)
    assert trees.inner_product(tree, halved) == 7
    trees.check_first_dim_is_batch_size(2, Pair(tf.ones([2, 3])), np.ones(2))


@pytest.mark.parametrize(
    "call",
    [
        lambda: trees.inner_product(tf.ones([3, 1]), tf.ones([3])),
        lambda: trees.inner_product(Pair(1.0), Pair(1.0, 1.0)),
        lambda: trees.check_structure_shapes_and_dtype([1.0], [1.0, 2.0]),
        lambda: trees.check_structure_shapes_and_dtype(Pair(1.0), Pair(1)),
        lambda: trees.check_first_dim_is_batch_size(2, Pair(tf.ones([3]))),
        lambda: solve_maybe_small(np.eye(2), np.ones(3)),
    ],
)
def test_what_does_not_match_is_refused(call):
    with pytest.raises(InputError):
        call()
