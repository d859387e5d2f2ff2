import contextlib
import os
import random
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counting(gym.Env):
    """Shows its step count, in one reused array. Copies made one after another take turns at the `lengths`."""

    made = 0
    observation_space = spaces.Box(0, 100, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, lengths=(3, 5), reward=1.0):
        self.length = lengths[Counting.made % len(lengths)]
        Counting.made += 1
        self.reward, self.count = reward, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count[:] = 0
        return self.count, {}

    def step(self, action):
        self.count += 1
        over = bool(self.count[0] == self.length)
        info = {"is_success": self.length == 5, "label": "text"}
        return self.count, self.reward, over, False, info


class Matching(gym.Env):
    """One step an episode. The best action is the sign that is shown, and earns 1."""

    def __init__(self, actions="discrete", observations="box", offset=0.0):
        self.action_space = {
            "discrete": spaces.Discrete(3, start=-1),
            "box": spaces.Box(2, 10, (1, 1), np.float64),
            "unbounded": spaces.Box(-np.inf, np.inf, (1,)),
            "multi_discrete": spaces.MultiDiscrete([3, 2], start=[-1, 5]),
            "multi_binary": spaces.MultiBinary(2),
        }[actions]
        self.observation_space = {
            "box": spaces.Box(-np.inf, np.inf, (1,), np.float64),
            "discrete": spaces.Discrete(3, start=-1),
            "image": spaces.Box(0, 255, (2, 2, 1), np.uint8),
            "frames": spaces.Box(0, 255, (2, 36, 36), np.uint8),
            "dict": spaces.Dict(
                sign=spaces.Box(-np.inf, np.inf, (1,)),
                image=spaces.Box(0, 255, (2, 2), np.uint8),
                id=spaces.Discrete(2),
            ),
        }[observations]
        self.kind, self.shown, self.offset = actions, observations, offset

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign = int(self.np_random.choice([-1, 1]))
        return self.observe(), {}

    def observe(self):
        if self.shown == "dict":
            return {"sign": np.float32([self.sign + self.offset]), "image": np.eye(2, dtype=np.uint8), "id": 1}
        if self.shown == "frames":
            return np.stack([np.eye(36, dtype=np.uint8), np.tri(36, dtype=np.uint8)])[:: self.sign] * 255
        if self.shown == "image":
            return np.eye(2, dtype=np.uint8)[:: self.sign, :, None] * 255
        return self.sign if self.shown == "discrete" else np.array([self.sign + self.offset])

    def step(self, action):
        assert self.action_space.contains(action), action
        first = np.ravel(action)[0].item()
        choice = {"box": (first - 6) / 2, "multi_binary": 2 * first - 1}.get(self.kind, first)
        return self.observe(), 1 - abs(choice - self.sign), True, False, {}


class Remembering(gym.Env):
    """Shows a sign, then nothing for three steps. The last action earns 1 if it names the sign, and else -1."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.time = self.np_random.choice([-1, 1]), 0
        return np.float32([self.sign, 0]), {}

    def step(self, action):
        self.time += 1
        over = self.time == 5
        return np.float32([0, self.time / 5]), float(over * self.sign * (2 * action - 1)), over, False, {}


class Wandering(gym.Env):
    """Long random episodes. `spoil` names what is NaN from the step `after` on, for `times` steps."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, spoil=None, after=0, times=10**9):
        self.spoil, self.spoilt = spoil, range(after, after + times)
        self.total = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.left = self.np_random.normal(size=2), self.np_random.integers(20, 60)
        return self.position.astype(np.float32), {}

    def step(self, action):
        self.position = 0.9 * self.position + self.np_random.normal(size=2) + action
        self.left, self.total = self.left - 1, self.total + 1
        spoilt = self.spoil if self.total in self.spoilt else None
        observation = self.position.astype(np.float32) * (np.nan if spoilt == "observation" else 1)
        return observation, np.nan if spoilt == "reward" else self.position[0], False, bool(self.left == 0), {}


class Careless(Counting):
    """Draws its rewards from the global generators, and has something in `info` that can't be pickled."""

    def step(self, action):
        observation, _, terminated, truncated, info = super().step(action)
        return observation, random.random() + np.random.rand(), terminated, truncated, info | {"hook": lambda: None}


class Outdated(Counting):
    """Makes one of the mistakes of an environment that was written for the old Gym, or in haste."""

    def __init__(self, mistake):
        super().__init__()
        self.mistake = mistake

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        return result[0] if self.mistake == "reset" else result

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        if self.mistake == "step":
            return observation, reward, terminated, info
        return np.zeros(3, np.float32), reward, terminated, truncated, info


class OddlyNamed(gym.Env):
    observation_space = spaces.Dict({name: spaces.Box(-1, 1, (1,)) for name in ("a b", "a.b", "state")})
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return {name: np.zeros(1, np.float32) for name in self.observation_space}, {}

    def step(self, action):
        return self.reset()[0], 0.0, True, False, {}


class Cursed(Counting):
    """Raises in each episode that starts on one of the first two seeds that any copy was given."""

    def __init__(self, seeds_file):
        super().__init__()
        self.seeds_file = Path(seeds_file)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            with self.seeds_file.open("a") as file:
                print(seed, file=file)
            self.is_cursed = str(seed) in list(dict.fromkeys(self.seeds_file.read_text().split()))[:2]
        return super().reset(seed=seed)

    def step(self, action):
        if self.is_cursed:
            raise ArithmeticError("a bad seed")
        return super().step(action)


class Faulty(gym.Wrapper):
    """While the file `fault` says `kill` or `raise`, a step does that. It is removed first, unless it says `always`."""

    def __init__(self, env, fault):
        super().__init__(env)
        self.fault = Path(fault)

    def step(self, action):
        with contextlib.suppress(FileNotFoundError):
            what = self.fault.read_text()
            if what != "always":
                self.fault.unlink()
            if what == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise ArithmeticError("the simulator broke")
        return self.env.step(action)


class Tripwire(gym.Wrapper):
    """With TRIPWIRE=SIGNAL:N in the environment, signals its own process at the Nth step of all copies together."""

    steps = 0

    def step(self, action):
        Tripwire.steps += 1
        name, _, count = os.environ.get("TRIPWIRE", ":0").partition(":")
        if Tripwire.steps == int(count):
            os.kill(os.getpid(), getattr(signal, name))
        return self.env.step(action)


gym.register("RegisteredCounting-v0", Counting, kwargs={"lengths": [4]})


class Drifting(Wandering):
    """Its course doesn't depend on the actions."""

    def step(self, action):
        return super().step(0)


class Windy(Wandering):
    """Its `wind` pushes it at once, and `gust` adds to that."""

    wind = 0.0

    def set_wind(self, wind, scale=1):
        self.wind = wind * scale

    def gust(self):
        self.wind += 0.25
        return self.wind

    def break_down(self):
        raise ArithmeticError("the fan broke")

    def step(self, action):
        self.position = self.position + self.wind
        return super().step(action)


def windy_vector(num_envs, mode="sync"):
    return {"sync": gym.vector.SyncVectorEnv, "async": gym.vector.AsyncVectorEnv}[mode]([Windy] * num_envs)


class Reaching(gym.Env):
    """A point on a line is moved toward a goal, for six steps. `answers` is how its compute_reward is written."""

    line = spaces.Box(-10, 10, (1,))
    observation_space = spaces.Dict(observation=line, achieved_goal=line, desired_goal=line)
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, answers="batches", bonus=0.0):
        self.answers, self.bonus = answers, bonus

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal, self.time = np.zeros(1), self.np_random.uniform(-2, 2, 1), 0
        return self.observe(), {}

    def observe(self):
        parts = {"observation": [self.time], "achieved_goal": self.place, "desired_goal": self.goal}
        return {key: np.float32(part) for key, part in parts.items()}

    def step(self, action):
        self.place, self.time = self.place + action, self.time + 1
        reward = self.compute_reward(self.place, self.goal, {"margin": 0.2}) + self.bonus
        return self.observe(), reward, False, self.time == 6, {}

    def compute_reward(self, achieved, desired, info):
        if self.answers == "singly":
            return 0.0 if abs(achieved - desired).max() < 0.2 else -1.0
        return (abs(achieved - desired)[..., 0] < (info["margin"] if self.answers == "by info" else 0.2)) - 1.0
