"""Sequence replay, against a plain list of each environment's steps."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from basic_model.rl import Batch, ReplayBuffer
from basic_model.rl.replay.sequences import sequence_errors

GAMMA = 0.9
N_ENVS = 2


def history(seed, length):
    """Steps whose observation is their number, and whose final observations are that plus a half."""
    rng = np.random.default_rng(seed)
    numbers = np.arange(length * N_ENVS, dtype=np.float32).reshape(length, N_ENVS)
    terminated, truncated = rng.random((2, length, N_ENVS)) < 0.12
    ended = terminated | truncated
    return Batch(
        observation=numbers[..., None],
        action=rng.integers(3, size=numbers.shape).astype(np.int32),
        reward=rng.normal(size=numbers.shape).astype(np.float32),
        next_observation=np.where(ended, numbers + 0.5, numbers + N_ENVS)[..., None],
        terminated=terminated,
        truncated=truncated,
        state=-numbers[..., None],
        starts=np.concatenate([np.ones((1, N_ENVS), bool), ended[:-1]]),
        info={"cost": 2 * numbers},
    )


def filled(steps, capacity, **options):
    buffer = ReplayBuffer(Box(0, 1e4, [1]), Discrete(3), capacity, **options)
    for first in range(0, len(steps.reward), 5):
        piece = {name: array[first : first + 5] for name, array in vars(steps).items() if isinstance(array, np.ndarray)}
        buffer.add(Batch(**piece, info={"cost": steps.info["cost"][first : first + 5]}))
    return buffer


def rows_from(steps, time, env):
    """Each row from this step on, as the time of its step and whether it is the final observation after that."""
    for now in range(time, len(steps.reward)):
        yield now, False
        if steps.ended[now, env] or now == len(steps.reward) - 1:
            yield now, True


@pytest.mark.parametrize(("capacity", "burn_in", "n_step"), [(200, 0, 1), (200, 3, 4), (46, 2, 3), (46, 0, 20)])
def test_each_row_is_what_happened(capacity, burn_in, n_step):
    steps = history(capacity + burn_in, 60)
    oldest = max(0, 60 - capacity // N_ENVS)
    sample = filled(steps, capacity).sample_sequences(np.random.default_rng(0), (1, 300), GAMMA, 6, burn_in, n_step)[0]
    last_row = burn_in + 6
    assert sample.observation.shape == (300, last_row + 1, 1)

    learned = set()
    for index in range(300):
        first, env = divmod(int(sample.observation[index, 0, 0]), N_ENVS)
        assert first >= oldest
        assert sample.state[index] == steps.state[first, env]
        rows = list(rows_from(steps, first, env))[: last_row + 1]
        assert not sample.weight[index, len(rows) :].any()
        for row, (time, is_final) in enumerate(rows):
            got = {
                name: values[index, row]
                for name, values in vars(sample).items()
                if np.ndim(values) > 1 and name != "state"
            }
            assert got["observation"] == (steps.next_observation if is_final else steps.observation)[time, env]
            if is_final or time > oldest or time == 0:
                starts = steps.starts[time, env] and not is_final
                before = time if is_final else time - 1
                assert got["starts"] == starts
                assert got["previous_action"] == (-1 if starts else steps.action[before, env])
                assert got["previous_reward"] == (0 if starts else steps.reward[before, env])
            assert got["weight"] == (not is_final and burn_in <= row < last_row)
            if not got["weight"]:
                continue
            learned.add((time, env))
            count = 1
            while count < n_step and row + count < last_row and not rows[row + count][1]:
                count += 1
            discounts = GAMMA ** np.arange(count)
            assert got["action"] == steps.action[time, env]
            assert got["reward"] == pytest.approx(discounts @ steps.reward[time : time + count, env], abs=1e-5)
            assert got["discount"] == pytest.approx(GAMMA**count * ~steps.terminated[time + count - 1, env])
            assert sample.observation[index, got["next_row"]] == steps.next_observation[time + count - 1, env]
            costs = steps.info["cost"][time : time + count, env]
            assert sample.info["cost"][index, row] == costs[0]
            assert sample.info_return["cost"][index, row] == pytest.approx(discounts @ costs)
    assert learned >= {(time, env) for time in range(oldest + burn_in + 3, 60) for env in range(N_ENVS)}


def test_transitions_have_the_info_and_its_discounted_sum():
    steps = history(0, 30)
    sample = filled(steps, 200).sample(np.random.default_rng(0), (1, 200), GAMMA, n_step=2)[0]
    for index, number in enumerate(sample.observation[:, 0].astype(int)):
        time, env = divmod(number, N_ENVS)
        goes_on = time < 29 and not steps.ended[time, env]
        assert sample.info["cost"][index] == 2 * number
        assert sample.info_return["cost"][index] == pytest.approx(2 * number + goes_on * GAMMA * 2 * (number + N_ENVS))


def test_a_previous_reward_that_is_not_finite_counts_as_zero_as_it_did_for_the_policy():
    steps = history(0, 20)
    steps.reward[5] = np.nan
    with pytest.warns(UserWarning, match="isn't finite"):
        sample = filled(steps, 200).sample_sequences(np.random.default_rng(0), (1, 100), GAMMA, 6)
    follows_a_bad_reward = np.isin(sample.observation[..., 0], [6 * N_ENVS, 6 * N_ENVS + 1])
    assert follows_a_bad_reward.any()
    assert not sample.previous_reward[follows_a_bad_reward].any()
    assert np.isfinite(sample.previous_reward).all()


def test_a_restored_buffer_gives_the_same_sequences():
    buffer = filled(history(1, 40), 46, priority_exponent=0.6)
    restored = ReplayBuffer(Box(0, 1e4, [1]), Discrete(3), 46, 0.6).set_state(buffer.get_state())
    samples = [each.sample_sequences(np.random.default_rng(0), (2, 9), GAMMA, 4, 1) for each in (buffer, restored)]
    np.testing.assert_equal(*map(vars, samples))


def test_a_priority_mixes_the_largest_error_and_the_mean_of_the_rows_that_count():
    sample = filled(history(1, 40), 200).sample_sequences(np.random.default_rng(0), (1, 1), GAMMA, 3, 1)
    sample.weight[:] = [0, 1, 0.5, 1, 0]
    errors = np.array([[[100.0, 1, -5, 3, 100]]])
    assert sequence_errors(sample, errors).item() == pytest.approx(0.9 * 5 + 0.1 * 3)


def test_a_frame_is_stored_once():
    frames = np.random.default_rng(0).integers(256, size=(104, 1, 12, 12), dtype=np.uint8)
    stacks = np.stack([frames[index : index + 101] for index in range(4)], 2)
    no = np.zeros((100, 1), bool)
    buffer = ReplayBuffer(Box(0, 255, (4, 12, 12), np.uint8), Discrete(3), 100)
    buffer.add(Batch(stacks[:-1], no.astype(int), np.arange(100.0)[:, None], stacks[1:], no, no))
    assert buffer._ring.columns[""].counts["frames"] == 104

    sample = buffer.sample_sequences(np.random.default_rng(0), (1, 50), GAMMA, 8)[0]
    counts = sample.weight > 0
    np.testing.assert_array_equal(sample.observation[counts], stacks[sample.reward[counts].astype(int), 0])
