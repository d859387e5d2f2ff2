"""Returns and advantages, on worked numbers, as arrays and as tensors."""

import numpy as np
import pytest

from basic_model import InputError
from basic_model.rl import Batch, generalized_advantages, lambda_returns, normalize
from basic_model.rl.returns import n_step_returns
from tests.helpers.native import compiled

SEEN, ONES = np.zeros((4, 1, 2), np.float32), np.ones((4, 1))


def one_env(terminated, truncated):
    column = np.zeros((3, 1))
    return Batch(column, column, column + 1, column, np.array([terminated], bool).T, np.array([truncated], bool).T)


@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"),
    [
        ([0, 0, 0], [0, 0, 0], [2 + 0.25 * 2 + 0.0625 * 2, 2 + 0.25 * 2, 2]),
        ([0, 1, 0], [0, 0, 0], [2 + 0.25 * -1, -1, 2]),
        ([0, 0, 0], [0, 1, 0], [2 + 0.25 * 2, 2, 2]),
    ],
)
def test_advantages_on_worked_numbers(terminated, truncated, expected):
    value, next_value = np.array([[1.0], [2], [3]]), np.array([[4.0], [6], [8]])
    assert (
        generalized_advantages(one_env(terminated, truncated), value, next_value, 0.5, 0.5).ravel().tolist() == expected
    )


def test_values_of_another_rank_are_refused():
    with pytest.raises(InputError, match="shape"):
        generalized_advantages(one_env([0] * 3, [0] * 3), np.zeros(3), np.zeros(3), 0.5, 0.5)


def test_a_rollout_of_ones_own_may_have_numbers_for_its_flags():
    ends, zeros = np.array([[0], [1], [0], [0]]), 0 * ONES
    batch = Batch(SEEN, zeros, ONES, SEEN, ends, 0 * ends)
    assert generalized_advantages(batch, zeros, zeros, 0.5, 1.0).ravel().tolist() == [1.5, 1, 1.5, 1]


def test_n_step_returns_on_worked_numbers():
    """The columns go on throughout, terminate at their second step, and are cut off after their first."""
    reward = np.float32([[1, 1, 1], [2, 2, np.nan], [4, np.nan, np.nan]])
    terminated = np.array([[0, 0, 0], [0, 1, 1], [0, 0, 0]], bool)
    goes_on = np.array([[1, 1, 0], [1, 1, 1], [1, 1, 1]], bool)
    inputs = reward, terminated, goes_on, 0.5
    for found in n_step_returns(*inputs), compiled(n_step_returns, *inputs):
        np.testing.assert_array_equal(found, [[3, 2, 1], [0.125, 0, 0.5], [3, 2, 1]])


def test_tensors_get_the_same_advantages_and_normalising_as_arrays():
    def results(batch, value, next_value):
        advantage = generalized_advantages(batch, value, next_value, 0.9, 0.8)
        return advantage, normalize(advantage), normalize(advantage, axis=0, mask=~batch.ended)

    rng = np.random.default_rng(0)
    reward, value, next_value = rng.normal(size=(3, 9, 4)).astype(np.float32)
    inputs = Batch(reward, reward, reward, reward, *(rng.random((2, 9, 4)) < 0.2)), value, next_value
    np.testing.assert_allclose(compiled(results, *inputs), results(*inputs), atol=1e-5)


def test_lambda_returns_mix_the_n_step_returns():
    reward, discount, next_value = np.array([1.0, 2, 4]), np.array([0.5, 0.5, 0.5]), np.array([8.0, 16, 32])
    one, two, three = 1 + 0.5 * 8, 1 + 0.5 * 2 + 0.25 * 16, 1 + 0.5 * 2 + 0.25 * 4 + 0.125 * 32
    expected = 0.25 * one + 0.25 * 0.75 * two + 0.75**2 * three
    assert lambda_returns(reward, discount, next_value, 0.75)[0] == pytest.approx(expected)
    found = compiled(lambda *inputs: lambda_returns(*inputs, 0.75), reward, discount, next_value)
    assert found[0] == pytest.approx(expected)
