"""`GraphEnv` and Gymnax behind the batched interface, and the mistakes that their authors make."""

import sys
import types

import gymnasium as gym
import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from basic_model import InputError, evaluate, train
from basic_model.configuration.sections import EnvSettings, WrapperSettings
from basic_model.envs import GraphEnv
from basic_model.envs.kinds import open_environments

TABLE = tf.constant(np.arange(300, dtype=np.float32))


@pytest.fixture
def opened(monkeypatch):
    def open_(source, count=3, **settings):
        monkeypatch.setitem(sys.modules, "given", types.ModuleType("given"))
        sys.modules["given"].source = source
        return open_environments(EnvSettings(source if isinstance(source, str) else "given:source", **settings), count)

    return open_


def with_step(step):
    class Mine(GraphEnv):
        observation_space, action_space = gym.spaces.Box(0, 999, (1,)), gym.spaces.Discrete(2)

        def reset(self, count, random):
            return tf.zeros([count]), tf.zeros([count, 1])

    Mine.step, Mine.__abstractmethods__ = lambda self, x, action, random: step(x), frozenset()
    return Mine


def test_a_function_may_give_one_that_uses_eager_constants_and_plain_values(opened):
    kind = with_step(lambda x: (x + 1, tf.gather(TABLE, tf.cast(x, tf.int32) + 200), 1, False, x >= 1, {}))
    with opened(lambda: kind(), count=2) as environments:
        environments.reset([0, 1])
        steps = [environments.step(np.zeros(2, np.int64)) for _ in range(2)]
        assert [step.observation.tolist() for step in steps] == [[[200], [200]], [[201], [201]]]
        assert (steps[1].reward, steps[1].truncated, steps[1].terminated) == ([1, 1], [True] * 2, [False] * 2)
        assert environments.observation.tolist() == [[0], [0]]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda x: (x, x, 0, False), r"must return \(state, observation, reward"),
        (lambda x: (tf.cast(x, tf.int32), x, 0, False, False, {}), r"float32\(3,\) and its step gives int32\(3,\)"),
        (lambda x: ([x, x], x, 0, False, False, {}), "must keep its structure"),
        (lambda x: (x, tf.zeros([3, 2]), 0, False, False, {}), r"observation of Mine.step must have shape \(3, 1\)"),
        (lambda x: (x, x, tf.zeros([3, 3]), False, False, {}), r"reward of Mine.step must have shape \(3,\)"),
        (lambda x: (x + tf.random.uniform([3]), x, 0, False, False, {}), "uses tf.random.*Draw from its argument"),
        (lambda x: (x + tf.Variable(1.0), x, 0, False, False, {}), "makes a variable"),
        (lambda x: (tf.numpy_function(np.sin, [x], tf.float32), x, 0, False, False, {}), "calls Python"),
        (lambda x: (x, tf.strings.to_number(tf.as_string(x)), 0, False, False, {}), "can't be compiled"),
    ],
)
def test_a_mistake_is_named_before_training(step, message, opened):
    with pytest.raises(InputError, match=message), opened(with_step(step)) as environments:
        environments.reset([0, 1, 2])
        environments.step(np.zeros(3, np.int64))


def test_pythons_if_gets_a_hint(opened):
    with pytest.raises(TypeError, match=r"Use tf\.where"):
        opened(with_step(lambda x: (x if x[0] > 0 else -x, x, 0, False, False, {})))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"subprocesses": True}, "can't have env.subprocesses"),
        ({"vectorized": True}, "can't have env.vectorized"),
        ({"wrappers": [WrapperSettings("ClipAction")]}, "can't have env.wrappers"),
        ({"kwargs": {"choice": True}}, "Did you mean 'choices'"),
        ({"kwargs": {"choices": True}, "action_mask": True}, "gives no mask"),
        ({"log_info": ["luck"]}, "isn't in the info of Drift.step"),
    ],
)
def test_a_setting_that_cannot_hold_is_refused(settings, message, opened):
    with pytest.raises(InputError, match=message):
        opened("tests.helpers.graph_envs:Drift", 1, **settings)


@pytest.mark.xdist_group("jax")
class TestGymnax:
    def test_cartpole_follows_gymnasiums_and_tells_a_fall_from_the_time_limit(self, opened):
        twin, ends = gym.make("CartPole-v1").unwrapped, set()
        twin.gravity = 5.0
        with opened("gymnax/CartPole-v1", 2, kwargs={"gravity": 5.0, "max_episode_steps": 14}) as environments:
            assert environments.observation_space == twin.observation_space
            environments.reset([0, 1])
            for time in range(28):
                before, actions = environments.observation, np.array([1, time % 2])
                step = environments.step(actions)
                for index, action in enumerate(actions):
                    twin.state, twin.steps_beyond_terminated = before[index], None
                    observation, _, terminated, *_ = twin.step(action)
                    np.testing.assert_allclose(step.observation[index], observation, atol=1e-5)
                    assert step.terminated[index] == terminated
                    if terminated or step.truncated[index]:
                        ends.add((index, step.truncated[index], index and time))
                        assert np.abs(environments.observation[index]).max() <= 0.05
        assert ends == {(0, False, 0), (1, True, 13), (1, True, 27)}

    def test_a_function_may_give_it_in_wrappers_with_its_parameters(self, opened):
        import gymnax
        from gymnax.wrappers import FlattenObservationWrapper, LogWrapper

        def make():
            env, params = gymnax.make("Catch-bsuite")
            return LogWrapper(FlattenObservationWrapper(env)), params

        with opened(make, log_info=["returned_episode_lengths"]) as environments:
            environments.reset([0, 1, 2])
            last = [environments.step(np.ones(3, np.int64)) for _ in range(9)][-1]
        assert last.observation.shape == (3, 50)
        assert last.terminated == [True] * 3
        assert not last.observation[:, :45].any()  # the ball is in the last row, and not in the next episode's first
        assert last.info[0] == {"returned_episode_lengths": 9}

    @pytest.mark.parametrize(
        ("name", "kwargs", "message"),
        [("CartPole-v2", {}, "Did you mean 'CartPole-v1'"), ("CartPole-v1", {"gravty": 1}, "Did you mean 'gravity'")],
    )
    def test_a_misspelling_gets_a_hint(self, name, kwargs, message, opened):
        with pytest.raises(InputError, match=message):
            opened(f"gymnax/{name}", kwargs=kwargs)

    @pytest.mark.long
    @pytest.mark.filterwarnings("error:The run was trained with")
    def test_the_shipped_config_learns_a_policy_for_the_gymnasium_twin(self, tmp_path):
        train("ppo_cartpole_compiled", run_dir=tmp_path)
        assert evaluate(tmp_path, {"env.name": "CartPole-v1"}).mean_return >= 495
