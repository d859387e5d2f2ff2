"""Environments that step together, start their next episodes themselves, and can be put back after a restart."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import gymnasium as gym
import numpy as np

from basic_model.configuration.sections import EnvSettings
from basic_model.envs.make_env import make_env
from basic_model.envs.subprocess_env import SubprocessEnv, random_state
from basic_model.spaces.formats import ObservationFormat, stacked
from basic_model.support.errors import InputError
from basic_model.support.seeds import Stream, derived_seed
from basic_model.support.stateful import Stateful

MAX_REPLAYED_STEPS = 100_000

Episode = dict[str, float]  # `return`, `length`, and the logged keys of its last `info`


class NotReplayedWarning(UserWarning):
    """The environments couldn't be put back, and have started new episodes."""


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
        self._check_observation("reset")

    def start_next(self) -> None:
        self.random_state = random_state(self.env)
        self._begin(self.env.reset())

    def step(self, action: Any) -> tuple[float, float, float, Episode | None]:
        """The reward, `terminated` and `truncated`, as floats for quick stacking, and the episode if it has ended."""
        self.length += 1
        if self.length <= MAX_REPLAYED_STEPS:
            self.actions.append(action.copy() if type(action) is np.ndarray else action)  # `step` may change it
        try:
            self.observation, reward, terminated, truncated, info = self.env.step(action)
        except ValueError as error:
            if self.length > 1 or "(expected 5, got 4)" not in str(error):  # Gymnasium's wrappers unpack it too
                raise
            raise InputError(
                "The environment's step must return (observation, reward, terminated, truncated, info). "
                "Gymnasium has those two flags in place of the old `done`."
            ) from error
        if self.length == 1 and self.random_state is None:
            self._check_observation("step")
        if type(reward) is not float:
            reward = float(reward.item() if isinstance(reward, np.ndarray) else reward)
        self.episode_return += reward
        if not (terminated or truncated):
            return reward, 0.0, 0.0, None
        return reward, float(bool(terminated)), float(bool(truncated)), self.summary(info)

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
        return {**super().get_state(), "actions": np.array(self.actions), "observation": self._observed()}

    def set_state(self, state: Any) -> None:
        self.observation = None  # so that its shape isn't held against the state's
        super().set_state(state)
        self.actions = list(self.actions)
        self.observation = self.observation[0]

    def replay(self) -> str | None:
        """Bring the environment to where its state says it was. Returns why not, if that fails."""
        if self.length > len(self.actions):
            return f"its episode is longer than {MAX_REPLAYED_STEPS:,} steps"
        actions, generator = self.actions, self.random_state
        observation, episode_return = self._observed(), self.episode_return
        self.start(self.seed)
        if generator is not None:
            random_state(self.env, generator)
            self.start_next()
        ended_early = any(self.step(action)[-1] for action in actions)
        same_return = np.array_equal(self.episode_return, episode_return, equal_nan=True)
        if ended_early or not same_return or self._observed().tobytes() != observation.tobytes():
            return "the same random state and actions led somewhere else"
        return None

    def _observed(self) -> np.ndarray:
        return stacked(self.env.observation_space, [self.observation])

    def _begin(self, reset_result: Any) -> None:
        if not (isinstance(reset_result, tuple) and len(reset_result) == 2):
            raise InputError(f"The environment's reset must return (observation, info), not {reset_result!r:.80}.")
        self.observation = reset_result[0]
        self.actions, self.episode_return, self.length = [], 0.0, 0

    def _check_observation(self, method: str) -> None:
        try:
            is_single = ObservationFormat(self.env.observation_space).as_batch(self.observation)[1]
        except InputError:
            is_single = False
        if not is_single:
            raise InputError(
                f"The observation {self.observation!r:.80} from the environment's {method} hasn't the shape of its "
                f"observation_space, {self.env.observation_space!s:.200}. Make the two agree."
            )


@Stateful.infer_class_state
class Environments(Stateful):
    """An episode that ends is reset within the same step, so that no step is spent on it."""

    members: list[ReplayableEnv]
    finished: list[Episode]

    def __init__(self, settings: EnvSettings, count: int, first_index: int = 0) -> None:
        self._first_index = first_index  # among all of the run, for their seeds
        with ExitStack() as stack:
            make: Any = SubprocessEnv if settings.subprocesses else make_env
            envs = [stack.enter_context(make(settings)) for _ in range(count)]
            self._remote: list[SubprocessEnv] = envs if settings.subprocesses else []
            for env in self._remote:
                env.wait_until_made()
            self.close = stack.pop_all().close
        self.members = [ReplayableEnv(env, settings.log_info) for env in envs]
        self.finished = []
        self.observation_space, self.action_space = envs[0].observation_space, envs[0].action_space

    def start(self, seed: int, restart_at: int | None = None) -> None:
        seed = seed if restart_at is None else derived_seed(seed, Stream.RESTARTS, restart_at)
        for index, member in enumerate(self.members, self._first_index):
            member.start(derived_seed(seed, Stream.ENVIRONMENTS, index))

    def observations(self) -> np.ndarray:
        """A copy, as an environment may reuse its array."""
        return stacked(self.observation_space, [member.observation for member in self.members])

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[float]]:
        """The observations that the actions led to, those to act on next, and each one's reward and end flags in a row.

        The first two are one array unless an episode ended.
        """
        for env, action in zip(self._remote, actions, strict=True) if self._remote else ():
            env.begin_step(action)
        outcomes: list[float] = []
        ended = []
        for member, action in zip(self.members, actions, strict=True):
            reward, terminated, truncated, episode = member.step(action)
            outcomes += reward, terminated, truncated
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
                    NotReplayedWarning,
                    stacklevel=1,
                )
                self.start(seed, step)
                return False
        return True
