from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from basic_model import InputError, TrainingError, resume, train
from basic_model.envs.wrapper_stack import layers_of
from basic_model.rl import Batch
from basic_model.rl.normalizers import ObservationNormalizer
from basic_model.rl.replay.hindsight import HindsightReplay, relabelled_leaves
from basic_model.spaces import observations_of
from basic_model.support.nests import packed
from tests.helpers.envs import Reaching
from tests.helpers.outputs import saved_variables
from tests.helpers.runs import config, stop_at

NUMBER = spaces.Box(0, 1e6, (1,))
SMALL = {"hidden": [8], "batch_size": 16, "learning_starts": 32, "n_steps": 8, "hindsight": 4, "buffer_size": 100}


class Goals:
    def compute_reward(self, achieved, desired, info):
        return (achieved == desired).all(-1) - 1.0


class EndingGoals(Goals):
    def compute_terminated(self, achieved, desired, info):
        return (achieved == desired).all(-1)


def empty(env):
    replay = HindsightReplay(spaces.Dict(achieved_goal=NUMBER, desired_goal=NUMBER), spaces.Discrete(2), 60, goals=4)
    replay.use_environment(lambda call: call.on(layers_of(env)))
    return replay


def filled(env, falls=False, paid=lambda time, reward: reward, reaches=False, ends_there=False):
    """Each step achieves its own number, 1000 × its environment + its time. Episodes are 5 and 7 steps long.

    With `reaches`, the real goal is what the episode's last step achieves.
    """
    replay = empty(env)
    for first in range(0, 48, 3):
        time = np.arange(first, first + 3)[:, None] + [0, 0]
        numbers = np.float32(time + [0, 1000])[..., None]  # noqa: RUF005
        goals = np.float32(numbers + (-(time + 1) % [5, 7])[..., None]) if reaches else 0 * numbers + 9999
        sides = [packed({"achieved_goal": n, "desired_goal": goals}, 2) for n in (numbers - 1, numbers)]
        ends = (time + 1) % [5, 7] == 0
        reward, terminated = paid(time, env.compute_reward(numbers, goals, {})), ends & (falls or ends_there)
        replay.add(Batch(sides[0], 0 * time, reward, sides[1], terminated, ends, starts=time % [5, 7] == 0))
    return replay


@pytest.mark.parametrize("is_restored", [False, True])
def test_goals_come_evenly_from_the_rest_of_the_episode(is_restored):
    replay = filled(Goals())
    if is_restored:
        replay = empty(Goals()).set_state(replay.get_state())
    drawn = replay.sample(np.random.default_rng(0), (200, 500), 0.5)
    now, goal = drawn.next_observation["achieved_goal"].ravel(), drawn.observation["desired_goal"].ravel()
    np.testing.assert_equal(drawn.next_observation["desired_goal"].ravel(), goal)
    np.testing.assert_equal(drawn.reward.ravel(), (now == goal) - 1.0)
    assert np.mean(goal == 9999) == pytest.approx(0.2, abs=0.01)
    for number in np.unique(now).astype(int):
        length, time = (7 if number > 999 else 5), number % 1000
        rest = number + np.arange(min(length - time % length, 48 - time))
        goals, counts = np.unique(goal[(now == number) & (goal != 9999)], return_counts=True)
        assert goals.tolist() == rest.tolist()
        assert counts.min() > 0.65 * counts.max()


def test_n_step_returns_end_where_the_new_goal_is_reached():
    drawn = filled(EndingGoals()).sample(np.random.default_rng(0), (1, 2000), 0.5, n_step=3)
    away = (drawn.observation["desired_goal"] - drawn.observation["achieved_goal"]).ravel()
    for steps, reward, discount in (1, 0, 0), (2, -1, 0), (3, -1.5, 0), (4, -1.75, 0.125):
        chosen = away == steps
        assert {*zip(drawn.reward[0, chosen], drawn.discount[0, chosen], strict=True)} == {(reward, discount)}


@pytest.mark.parametrize("answer", [EndingGoals().compute_terminated, lambda *_: False, lambda a, d, info: info["end"]])
def test_an_end_that_is_not_the_goals_stays(answer):
    env = Goals()
    env.compute_terminated = answer
    drawn = filled(env, falls=True).sample(np.random.default_rng(0), (1, 2000), 0.5)
    number = drawn.next_observation["achieved_goal"].ravel()
    assert not drawn.discount[0, (number < 1000) & (number % 5 == 4)].any()
    assert drawn.discount[drawn.reward < 0].any()


def drawn_from(replay):
    """A sample of a restored copy, with each step's time and whether it has reached its goal."""
    drawn = empty(Goals()).set_state(replay.get_state()).sample(np.random.default_rng(0), (1, 2000), 0.5)[0]
    achieved, desired = (drawn.next_observation[key][:, 0] for key in ("achieved_goal", "desired_goal"))
    return drawn, achieved % 1000, achieved == desired


@pytest.mark.filterwarnings("ignore:A step's reward")
@pytest.mark.parametrize(
    "paid",
    [
        lambda time, reward: reward - 10.0 * (time > 40),
        lambda time, reward: reward + np.sin(time),
        lambda time, reward: 10 * reward + 3,
    ],
    ids=["a late penalty", "a bonus", "a wrapper's scale"],
)
def test_a_relabelled_step_is_paid_as_the_environment_would_pay_it(paid):
    drawn, time, has_reached = drawn_from(filled(Goals(), paid=paid, reaches=True))
    np.testing.assert_allclose(drawn.reward, paid(time, has_reached - 1.0), atol=1e-5)


@pytest.mark.parametrize("ends_there", [True, False])
def test_a_new_goal_ends_its_episode_if_real_goals_do(ends_there):
    drawn, _, has_reached = drawn_from(filled(Goals(), reaches=True, ends_there=ends_there))
    np.testing.assert_array_equal(drawn.discount == 0, has_reached & ends_there)


def test_the_normaliser_leaves_room_for_the_goals_that_hindsight_puts_in():
    goal = spaces.Dict(place=NUMBER)
    observations = observations_of(spaces.Dict(achieved_goal=goal, desired_goal=goal))
    normalizer = ObservationNormalizer(observations, relabelled_leaves(observations))

    def batch(achieved, desired):
        pairs = zip(achieved, desired, strict=True)
        return observations.stack([{"achieved_goal": {"place": [a]}, "desired_goal": {"place": [d]}} for a, d in pairs])

    normalizer.update(batch([0, 2], [9, 9]))
    found = normalizer(batch([0, 0], [0, 2]))["desired_goal"]["place"].ravel()
    np.testing.assert_allclose(found, (np.array([0, 2]) - 5) / np.std([0, 2, 9, 9]), 1e-6)


@pytest.mark.long
@pytest.mark.filterwarnings("error:.*(can't be put back|keeps the rest)")
@pytest.mark.parametrize(
    ("agent", "env", "more"),
    [
        ("sac", {"normalize": True}, {}),
        ("sac", {"kwargs": {"answers": "singly"}, "subprocesses": True}, {}),
        ("td3", {"wrappers": ["RecordEpisodeStatistics"]}, {"workers": 1}),
    ],
)
def test_a_run_resumes_exactly(agent, env, more, tmp_path):
    settings = config("Reaching", agent, env, {**SMALL, "priority_exponent": 0.5}, steps=160, **more)
    whole = train(settings, run_dir=tmp_path / "whole").run_dir
    cut = resume(train(settings, run_dir=tmp_path / "cut", hook=stop_at(128)).run_dir).run_dir
    np.testing.assert_equal(saved_variables(cut), saved_variables(whole))


class SinglyReaching(Reaching):
    def compute_reward(self, achieved, desired, info):
        return -float(abs(achieved.item() - desired.item()) > 0.2)

    def compute_terminated(self, achieved, desired, info):
        raise NotImplementedError


@pytest.mark.long
def test_an_async_vector_survives_what_its_goal_methods_raise(tmp_path):
    def trained(vector, single):
        env = {"name": lambda num_envs: vector([single] * num_envs), "vectorized": True}
        return train(config("", "td3", env, SMALL, steps=64), run_dir=tmp_path / str(len(list(tmp_path.iterdir()))))

    asynchronous = partial(gym.vector.AsyncVectorEnv, context="forkserver")
    runs = [trained(vector, SinglyReaching).run_dir for vector in (gym.vector.SyncVectorEnv, asynchronous)]
    np.testing.assert_equal(*map(saved_variables, runs))
    with pytest.raises(TrainingError, match=r"(?s)KeyError: 'margin'.*gives it an empty info"):
        trained(asynchronous, partial(Reaching, "by info"))


@pytest.mark.long
def test_what_cannot_be_relabelled_is_told(tmp_path):
    class Bare(Reaching):
        compute_reward = property()

    for overrides, message in [
        ({"env.name": "Pendulum-v1"}, "needs a Dict observation with 'achieved_goal'"),
        ({"env.name": Bare}, "calls compute_reward"),
        ({"env.kwargs.answers": "by info"}, "gives it an empty info"),
    ]:
        with pytest.raises(InputError, match=message):
            train(config("Reaching", "td3", None, SMALL), overrides, run_dir=tmp_path / "run")
    with pytest.warns(UserWarning, match="keeps the rest"):
        train(config("Reaching", "td3", {"kwargs": {"bonus": 1}}, SMALL, steps=48), run_dir=tmp_path / "run")
