import numpy as np
import pytest
from gymnasium import spaces

from basic_model import InputError
from basic_model.rl import Batch, generalized_advantages, minibatches
from basic_model.spaces import actions_of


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


@pytest.mark.parametrize(("size", "batch_size", "counts"), [(9, 4, [4, 4, 1]), (8, 4, [4, 4]), (3, 64, [3])])
def test_each_epoch_holds_each_row_once(size, batch_size, counts):
    rows, kept = minibatches(np.random.default_rng(0), size, batch_size, 2)
    assert kept.sum(1).tolist() == counts * 2
    assert np.sort(rows[kept].reshape(2, size)).tolist() == [list(range(size))] * 2


@pytest.mark.parametrize(
    ("space", "actions", "expected"),
    [
        (spaces.Discrete(3, start=-1), [0, 2], [-1, 1]),
        (spaces.Box(2, 10, (1,), np.float64), [[-1], [0.5], [7]], [[2], [8], [10]]),
        (spaces.Box(0, np.inf, (1,)), [[-3], [30]], [[0], [30]]),
        (spaces.Box(0, 4, (1, 2), np.int32), [[-0.3, 0.9]], [[[1, 4]]]),
    ],
)
def test_actions_land_in_their_space(space, actions, expected):
    converted = actions_of(space).to_env(np.array(actions))
    assert converted.tolist() == expected
    assert all(map(space.contains, converted))
