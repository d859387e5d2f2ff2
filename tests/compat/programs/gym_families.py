"""Gym's families of names. It passes on Gym 0.15.7 too, apart from what `IS_REAL` leaves out."""

import collections
import copy
import json
import sys
from pathlib import Path

import gym
import numpy as np
from gym import spaces, wrappers
from gym.envs.classic_control import CartPoleEnv
from gym.envs.toy_text import FrozenLakeEnv, discrete
from gym.utils import seeding

IS_REAL = sys.version_info < (3, 8)  # there, drawing needs a screen
folder = Path(sys.argv[1])


def episode(env, action):
    env.reset()
    length = 1
    while not env.step(action)[2]:
        length += 1
    return length


class Frozen(CartPoleEnv):
    def step(self, action):
        self.force_mag = 0.0
        return super().step(action)

    def reset(self):
        self.state, self.steps_beyond_done = np.zeros(4), None
        return self.np_random.randint(10**6)


gym.envs.register("Frozen-v0", entry_point=Frozen, max_episode_steps=3)
env = gym.make("Frozen-v0")
env.seed(1)
first = env.reset()
env.seed(1)
assert env.reset() == first
assert not copy.deepcopy(env).step(1)[0].any()
assert str(env) == "<TimeLimit<Frozen<Frozen-v0>>>"

families = {spec.id: spec.entry_point for spec in gym.envs.registry.all()}
assert families["Pendulum-v0"] == "gym.envs.classic_control:PendulumEnv"
assert families["Hopper-v2"] == "gym.envs.mujoco:HopperEnv"
assert gym.make("Pendulum-v0").spec.id == "Pendulum-v0"
assert seeding.hash_seed(1) == 2569567747823304525

gym.envs.register("Lake-v0", entry_point="gym.envs.toy_text:FrozenLakeEnv", kwargs={"is_slippery": False})
lake = gym.make("Lake-v0")
assert (lake.nS, lake.nA, lake.s, lake.P[0][2]) == (16, 4, 0, [(1.0, 1, 0.0, False)])
assert "FHFH" in lake.render("ansi")
walk = discrete.DiscreteEnv(2, 1, {1: {0: [(0.0, 1, 0, False), (1.0, 0, 7, True)]}}, [0, 1])
assert (walk.reset(), walk.step(0)) == (1, (0, 7, True, {"prob": 1.0}))


class Counting(gym.Wrapper):
    """Its private names are its own, though Gym 0.9 gave them a meaning."""

    def reset(self):
        self._reset()
        return super().reset()

    def _reset(self):
        self._step = 0


class CountingLake(FrozenLakeEnv):
    def __init__(self):
        super().__init__()
        self.resets = 0

    def reset(self):
        self.resets += 1
        return super().reset()


counting = Counting(walk)
assert (counting.reset(), counting.step(0)[1]) == (1, 7)
assert CountingLake().reset() == 0

choice, box = spaces.Discrete(3), spaces.Box(0, 1, (2,))
assert json.dumps([choice.n, choice.sample() < 3]) == "[3, true]"
assert box.contains(np.array([0.5, 1.0]))
box.shape = (1, 2)
choice.np_random.seed(0)
assert isinstance(spaces.Dict({"b": box, "a": choice}).spaces, collections.OrderedDict)


class Parts(gym.Env):
    observation_space = spaces.Dict({"a": spaces.Box(0, 9, (1,)), "b": spaces.Discrete(2), "c": spaces.Discrete(2)})
    action_space = spaces.Box(0, 4, (1,))

    def reset(self):
        return {"a": np.zeros(1), "b": 0, "c": 0}

    def step(self, action):
        return {"a": action, "b": 1, "c": 0}, 2.0, True, {}


env = wrappers.FlattenObservation(wrappers.FilterObservation(Parts(), ["a", "b"]))
env = wrappers.TransformReward(wrappers.ClipAction(wrappers.RescaleAction(env, -1, 1)), lambda reward: -reward)
env = wrappers.RecordEpisodeStatistics(wrappers.FrameStack(env, 2))
env.reset()
observation, reward, done, info = env.step(np.array([5.0]))
assert np.array(observation).tolist() == [[0, 1, 0], [4, 0, 1]]
assert (info["episode"]["r"], list(env.length_queue)) == (-2, [1])

for is_parallel in False, True:
    envs = gym.vector.make("CartPole-v0", 2, is_parallel)
    envs.seed(3)
    assert envs.reset().shape == (2, 4)
    steps = [envs.step([0, 0]) for _ in range(12)]
    observations, _, dones, infos = next(step for step in steps if step[2].any())
    assert np.abs(observations[dones]).max() < 0.05  # already the next episode's
    assert list(infos) == [{}, {}]
    envs.close()

watched = wrappers.Monitor(gym.make("CartPole-v0"), str(folder), video_callable=False if IS_REAL else None)
lengths = [episode(watched, 0) for _ in range(3)]
watched.close()
assert wrappers.monitor.load_results(str(folder))["episode_rewards"] == lengths
try:
    wrappers.Monitor(gym.make("CartPole-v0"), str(folder))
except gym.error.Error:
    pass
else:
    raise AssertionError("it wrote over earlier results")

if not IS_REAL:
    import imageio
    from gym.envs.classic_control import rendering

    assert [imageio.get_reader(file).count_frames() - 1 for file in sorted(folder.glob("*.mp4"))] == lengths[:2]
    viewer, bar = rendering.Viewer(20, 10), rendering.FilledPolygon([(0, 0), (0, 1), (4, 1), (4, 0)])
    bar.set_color(1, 0, 0)
    bar.add_attr(rendering.Transform(translation=(10, 1), rotation=np.pi / 2))
    viewer.add_geom(bar)
    picture = viewer.render(return_rgb_array=True)
    assert (picture[6, 9].tolist(), picture[8, 13].tolist()) == ([255, 0, 0], [255, 255, 255])
    env = gym.make("CartPole-v0")
    env.reset()
    assert env.render()
    assert env.render("rgb_array").shape == (400, 600, 3)
    env.close()

    class Early(gym.ObservationWrapper):
        """As for Gym 0.9."""

        def _reset(self):
            return super()._reset(), "mine"

        def _observation(self, observation):
            return -observation

    assert Early(walk).reset() == (-1, "mine")
    assert Early(walk).step(0)[0] == 0

    gym.spaces.prng.seed(0)
    assert choice.sample() == np.random.RandomState(0).randint(3)
    choice.seed(1)
    assert choice.sample() == seeding.np_random(1)[0].randint(3)
assert gym.spaces.Discrete(0).n == 0
