"""What `env.normalize` scales, and by how much."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from basic_model import InputError
from basic_model.rl.normalizers import ObservationNormalizer, RewardNormalizer
from basic_model.spaces import observations_of
from tests.helpers.native import compiled


@pytest.mark.parametrize(
    ("key", "part", "is_scaled"),
    [
        ("legal", Box(0, 1, (2,), np.int8), False),
        ("flags", Box(0, 1, (2,), bool), False),
        ("action_mask", Box(0, 1, (2,)), False),
        ("level", Box(0, 1, (2,)), True),
        ("count", Box(0, 9, (2,), np.int64), True),
    ],
)
def test_masks_and_flags_stay_as_they_are(key, part, is_scaled):
    observations = observations_of(Dict({key: part}))
    normalizer, batch = ObservationNormalizer(observations), observations.stack([{key: [0, 1]}, {key: [1, 0]}])
    normalizer.update(batch)
    np.testing.assert_allclose(normalizer(batch)[key][0], [-1, 1] if is_scaled else [0, 1], atol=1e-3)


@pytest.mark.parametrize(("mean", "spread"), [(1.7e9, 20), (-3e5, 0.01), (0, 1e-9), (2e-7, 1e-8)])
def test_any_offset_and_scale_becomes_a_spread_of_1(mean, spread):
    normalizer = ObservationNormalizer(observations_of(Box(-np.inf, np.inf, (2,), np.float64)))
    values = np.random.default_rng(0).normal(mean, [spread, 0], (50, 2))
    for row in values:
        normalizer.update(row[None])
    expected = (values[:, 0] - values[:, 0].mean()) / values[:, 0].std()
    np.testing.assert_allclose(normalizer(values), np.stack([expected, 0 * expected], 1), atol=1e-4)


def test_a_state_says_which_leaves_are_scaled_and_what_is_added_to_their_variance():
    observations = observations_of(Dict(flags=Box(0, 1, (1,), np.int8), level=Box(-1, 1, (1,))))
    first, second = ObservationNormalizer(observations), ObservationNormalizer(observations)
    statistics = {"mean": np.zeros(1), "var": np.full(1, 1e-12), "count": 9.0, "epsilon": 1e-8}
    first.set_state({"statistics": {"level": statistics, "flags": statistics | {"var": np.full(1, 4.0)}}})
    found = second.set_state(first.get_state())(observations.stack([{"flags": [1], "level": [1e-6]}]))
    np.testing.assert_allclose([found["level"][0, 0], found["flags"][0, 0]], [1e-6 / np.sqrt(1e-12 + 1e-8), 0.5], 1e-6)
    with pytest.raises(InputError, match="observations of the shapes"):
        second.set_state({"statistics": {"flags": statistics}})


def test_rewards_are_divided_by_the_deviation_of_each_episodes_discounted_sums():
    reward, ended = np.array([[1.0], [2], [np.nan], [4]]), np.array([[False], [True], [False], [False]])

    def deviation(state, reward, ended):
        for times in slice(0, 1), slice(1, 4):
            state = RewardNormalizer.updated(state, reward[times], ended[times], 0.5)
        return RewardNormalizer.deviation(state)

    inputs = RewardNormalizer(1).state, reward, ended
    np.testing.assert_allclose([deviation(*inputs), compiled(deviation, *inputs)], np.std([1, 2.5, 0, 4]), 1e-4)


def test_tensors_are_counted_and_scaled_as_arrays_are():
    observations = observations_of(Dict(place=Box(-99, 99, (2,)), room=Discrete(2)))
    raw = observations.stack([{"place": [number, 7], "room": number % 2} for number in range(9)])
    normalizer = ObservationNormalizer(observations)
    found = compiled(lambda state, raw: normalizer.scaled(normalizer.updated(state, raw), raw), normalizer.state, raw)
    normalizer.update(raw)
    for name in "place", "room":
        np.testing.assert_allclose(found[name], normalizer(raw)[name], atol=1e-6, strict=True)
