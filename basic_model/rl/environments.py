"""Environments that step together, start their next episodes themselves, and can be put back after a restart."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import gymnasium as gym
import numpy as np

from basic_model.rl.make_env import make_env
from basic_model.rl.seeds import Stream, derived_seed
from basic_model.rl.settings import EnvSettings
from utility.errors import InputError
from utility.stateful import Stateful

MAX_REPLAYED_STEPS = 100_000

Episode = dict[str, float]  # `return`, `length`, and the logged keys of its last `info`


@Stateful.infer_class_state
class ReplayableEnv(Stateful):
    """One environment, whose state is the way to get there: its random state at the last reset, and the actions since.

    Simulators such as MuJoCo and Box2D silently lose their state when copied or pickled.
    """

    seed: int
    random_state: dict[str, Any] | None  # None in the episode that `seed` started
    actions: list[Any]
    observation: Any
    episode_return: float
    length: int

    def __init__(self, env: gym.Env, log_info: Sequence[str] = ()) -> None:
        self.env = env
        self._log_info = log_info

    def start(self, seed: int) -> None:
        self.seed, self.random_state = seed, None
        self.env.action_space.seed(seed)
        self._begin(self.env.reset(seed=seed))
        if np.shape(self.observation) != self.env.observation_space.shape:
            raise InputError(
                f"The environment gave an observation of shape {np.shape(self.observation)}, but its "
                f"observation_space has shape {self.env.observation_space.shape}. Make the two agree."
            )

    def start_next(self) -> None:
        self.random_state = dict(self.env.unwrapped.np_random.bit_generator.state)
        self._begin(self.env.reset())

    def step(self, action: Any) -> tuple[float, bool, bool, Episode | None]:
        """Returns the reward, `terminated`, `truncated`, and the episode if it has ended."""
        self.length += 1
        if self.length <= MAX_REPLAYED_STEPS:
            self.actions.append(
                action.copy() if type(action) is np.ndarray else action
            )  # the environment may change it
        self.observation, reward, terminated, truncated, info = self.env.step(action)
        reward = reward.item() if isinstance(reward, np.ndarray) else float(reward)
        self.episode_return += reward
        if not (terminated or truncated):
            return reward, False, False, None
        return reward, bool(terminated), bool(truncated), self.summary(info)

    def summary(self, info: dict[str, Any]) -> Episode:
        episode = {"return": self.episode_return, "length": float(self.length)}
        for key in self._log_info:
            if key not in info:
                warnings.warn(f"env.log_info has {key!r}, but an episode ended without it in `info`.", stacklevel=1)
            elif np.asarray(info[key]).dtype.kind not in "biuf":
                raise InputError(f"env.log_info has {key!r}, whose value isn't a number: {info[key]!r:.60}. Remove it.")
            else:
                episode[f"info/{key}"] = float(np.mean(info[key]))
        return episode

    def get_state(self) -> dict[str, Any]:
        return {**super().get_state(), "actions": np.array(self.actions), "observation": np.array(self.observation)}

    def set_state(self, state: Any) -> None:
        super().set_state(state)
        self.actions = list(self.actions)

    def replay(self) -> str | None:
        """Bring the environment to where its state says it was. Returns why not, if that fails."""
        if self.length > len(self.actions):
            return f"its episode is longer than {MAX_REPLAYED_STEPS:,} steps"
        actions, random_state = self.actions, self.random_state
        observation, episode_return = self.observation, self.episode_return
        self.start(self.seed)
        if random_state is not None:
            self.env.unwrapped.np_random.bit_generator.state = random_state
            self.start_next()
        ended_early = any(self.step(action)[-1] for action in actions)
        pairs = [(self.observation, observation), (self.episode_return, episode_return)]
        if ended_early or not all(np.array_equal(new, old, equal_nan=True) for new, old in pairs):
            return "the same random state and actions led somewhere else"
        return None

    def _begin(self, reset_result: Any) -> None:
        self.observation, _ = reset_result
        self.actions, self.episode_return, self.length = [], 0.0, 0


@Stateful.infer_class_state
class Environments(Stateful):
    """An episode that ends is reset within the same step, so that no step is spent on it."""

    members: list[ReplayableEnv]
    finished: list[Episode]

    def __init__(self, settings: EnvSettings, count: int) -> None:
        with ExitStack() as stack:
            envs = [stack.enter_context(make_env(settings)) for _ in range(count)]
            self.close = stack.pop_all().close
        self.members = [ReplayableEnv(env, settings.log_info) for env in envs]
        self.finished = []
        self.observation_space, self.action_space = envs[0].observation_space, envs[0].action_space

    def start(self, seed: int) -> None:
        for index, member in enumerate(self.members):
            member.start(derived_seed(seed, Stream.ENVIRONMENTS, index))

    def observations(self) -> np.ndarray:
        """A copy, as an environment may reuse its array."""
        return np.array([member.observation for member in self.members])

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[tuple[float, bool, bool]]]:
        """The observations that the actions led to, those to act on next, and each (reward, terminated, truncated).

        The first two are one array unless an episode ended.
        """
        outcomes, ended = [], []
        for member, action in zip(self.members, actions, strict=True):
            reward, terminated, truncated, episode = member.step(action)
            outcomes.append((reward, terminated, truncated))
            if episode:
                self.finished.append(episode)
                ended.append(member)
        reached = self.observations()
        for member in ended:
            member.start_next()
        return reached, self.observations() if ended else reached, outcomes

    def replay(self, seed: int, step: int) -> bool:
        """After `set_state`, put the environments back, or else start new episodes. Returns whether they are back."""
        for index, member in enumerate(self.members):
            if reason := member.replay():
                warnings.warn(
                    f"Environment {index} can't be put back where it was: {reason}. All environments start new "
                    "episodes on fresh seeds, so this run will differ from an uninterrupted one.",
                    stacklevel=1,
                )
                self.start(derived_seed(seed, Stream.RESTARTS, step))
                return False
        return True
