"""Tiny tasks whose best return is known: one for each kind of space and environment."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from pettingzoo import ParallelEnv

CHOICE, AMOUNT = spaces.Discrete(3, start=1), spaces.Box(2, 10, (1,))


class Nested(gym.Env):
    """Two steps an episode. A cue lies deep in the observation, and each part of an action that follows it earns."""

    observation_space = spaces.Tuple(
        [
            spaces.Box(-200, 200, (1,)),
            spaces.Dict(
                {
                    "lamps": spaces.MultiBinary((2, 1)),
                    "more": spaces.Dict({7: spaces.MultiDiscrete([2, 2], start=[5, -1])}),
                }
            ),
        ]
    )

    def __init__(self, actions):
        self.action_space = {
            "choice": CHOICE,
            "choices": spaces.Dict(a=CHOICE, b=spaces.Tuple([spaces.MultiBinary(1)])),
            "mixed": spaces.Dict(a=spaces.Tuple([AMOUNT, CHOICE])),
            "amounts": spaces.Tuple([AMOUNT, spaces.Dict(b=AMOUNT)]),
        }[actions]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def observe(self):
        self.cue = int(self.np_random.integers(2))
        more = {7: np.array([6, self.cue - 1])}
        return np.float32([100 + self.np_random.random()]), {"lamps": np.ones((2, 1), np.int8), "more": more}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward, self.time = np.mean(list(self.follows(self.action_space, action))), self.time + 1
        return self.observe(), reward / 2, self.time == 2, False, {}

    def follows(self, space, action):
        if isinstance(space, spaces.Dict | spaces.Tuple):
            for key in space.keys() if isinstance(space, spaces.Dict) else range(len(space)):
                yield from self.follows(space[key], action[key])
        else:
            yield (action[0] > 6 if space is AMOUNT else np.ravel(action)[0] - (space is CHOICE)) == self.cue


class Strict(gym.Env):
    """Three steps. Two of four actions are legal, any other raises, and the higher of the two earns 1.

    The observation doesn't tell which are legal, unless it holds the mask.
    """

    observation_space, action_space = spaces.Box(0, 3, (1,)), spaces.Discrete(4)

    def __init__(self, convention="info"):
        self.convention, self.mask = convention, np.zeros(4, np.int8)
        if convention == "method":
            self.action_masks = lambda: [bool(flag) for flag in self.mask]
        if convention == "key":
            self.observation_space = spaces.Dict(
                time=self.observation_space, action_mask=spaces.Box(0, 1, (4,), np.int8)
            )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe()

    def observe(self):
        self.mask[:] = 0
        self.mask[self.np_random.choice(4, 2, replace=False)] = self.time < 3  # at the end nothing is legal
        time = np.float32([self.time])
        seen = {"time": time, "action_mask": self.mask.copy()} if self.convention == "key" else time
        return seen, {"action_mask": self.mask} if self.convention == "info" else {}

    def step(self, action):
        assert self.mask[action], f"{action} is illegal"
        reward, self.time = float(action == np.flatnonzero(self.mask)[-1]), self.time + 1
        observation, info = self.observe()
        return observation, reward, self.time == 3, False, info


class Cued(gym.Env):
    """Shows a cue and the steps left of up to four. Naming every cue earns 1 in all. Odd lengths are truncated."""

    observation_space, action_space = spaces.Box(0, 4, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.length = int(self.np_random.integers(1, 5))
        return self.observe(), {}

    def observe(self):
        self.cue = int(self.np_random.integers(2))
        return np.float32([self.cue, self.left])

    def step(self, action):
        reward, self.left = (action == self.cue) / self.length, self.left - 1
        over, is_odd = not self.left, bool(self.length % 2)
        return self.observe(), reward, over and not is_odd, over and is_odd, {"length": self.length}


class Picky(gym.Env):
    """Two choices, and an amount if it is `mixed`. One option of each is legal, and it shows nothing of use."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, form):
        self.form, first, second = form, spaces.Discrete(2), spaces.Discrete(3, start=1)
        is_mixed = form == "mixed"
        self.action_space = (
            spaces.Dict(a=first, b=AMOUNT, c=second) if is_mixed else spaces.MultiDiscrete([2, 3], start=[0, 1])
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.legal = int(self.np_random.integers(2)), int(self.np_random.integers(1, 4))
        first, second = np.arange(2) == self.legal[0], np.arange(1, 4) == self.legal[1]
        masks = {"flat": [*first, *second], "parts": (first, second), "mixed": {"a": first, "c": second}}
        return np.float32([0]), {"action_mask": masks[self.form]}

    def step(self, action):
        assert ((action["a"], action["c"]) if self.form == "mixed" else tuple(action)) == self.legal
        return np.float32([0]), 1.0, True, False, {}


def vector(num_envs, mode="NEXT_STEP", task="Cued", **kwargs):
    return SyncVectorEnv([lambda: globals()[task](**kwargs)] * num_envs, autoreset_mode=AutoresetMode[mode])


class HandWritten(VectorEnv):
    """`Cued`, as people write one: a copy restarts in its next step, and reset knows no mask."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
    single_observation_space, single_action_space = Cued.observation_space, Cued.action_space

    def __init__(self, num_envs):
        self.num_envs, self.inner = num_envs, vector(num_envs)

    def reset(self, *, seed=None, options=None):
        return self.inner.reset(seed=seed)

    def step(self, actions):
        return self.inner.step(actions)


class Leaving(ParallelEnv):
    """Each player plays `Cued` or `Strict`. The third joins two steps late, and the fourth never."""

    metadata, possible_agents = {"name": "leaving"}, ["a", "b", "late", "never"]

    def __init__(self, task="Cued", unequal=False, **kwargs):
        self.tasks, self.unequal = {agent: globals()[task](**kwargs) for agent in self.possible_agents}, unequal

    def observation_space(self, agent):
        return self.tasks[agent].observation_space

    def action_space(self, agent):
        return spaces.Discrete(5) if self.unequal and agent == "b" else self.tasks[agent].action_space

    def reset(self, seed=None, options=None):
        self.rng, self.agents, self.time = np.random.default_rng(seed), [], 0
        return tuple(dict(zip("ab", parts, strict=True)) for parts in zip(*map(self.join, "ab"), strict=True))

    def join(self, agent):
        self.agents.append(agent)
        return self.tasks[agent].reset(seed=int(self.rng.integers(1000)))

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        results = {agent: self.tasks[agent].step(action) for agent, action in actions.items()}
        self.agents, self.time = [agent for agent in self.agents if not any(results[agent][2:4])], self.time + 1
        if self.time == 2 and self.agents:
            observation, info = self.join("late")
            results["late"] = observation, 0.0, False, False, info
        return tuple({agent: result[index] for agent, result in results.items()} for index in range(5))
