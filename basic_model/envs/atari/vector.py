"""`env.atari`: `ale_py`'s own vector environment, and the rewards and ends that agents learn from."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from basic_model.configuration.arguments import as_passed
from basic_model.configuration.sections import EnvSettings
from basic_model.envs.atari.wrappers import ENTRY_POINT, FRAME_SKIP, STACK_SIZE
from basic_model.envs.calls import Call, repeat
from basic_model.envs.environments import Environments, Step, Wrapping
from basic_model.envs.history import NOT_REPEATED
from basic_model.envs.infos import BatchedInfos
from basic_model.envs.references import registered_spec
from basic_model.support.extras import import_extra
from basic_model.support.seeds import Stream, derived_seed

# A game can only be replayed from its last seeding, and that takes as long as some hundreds of steps.
_STEPS_BETWEEN_SEEDINGS = 5000
_SHARED_ARGUMENTS = {
    "game",
    "frameskip",
    "repeat_action_probability",
    "full_action_space",
    "max_num_frames_per_episode",
}


def has_own_vector(settings: EnvSettings) -> bool:
    """Whether `AleVector` can run the games of these settings. It has no place for wrappers, or for drawing."""
    if not settings.atari or settings.wrappers or settings.action_mask:
        return False
    spec = registered_spec(settings)
    if spec is None or spec.entry_point != ENTRY_POINT or spec.max_episode_steps or spec.additional_wrappers:
        return False
    return (spec.kwargs | settings.kwargs).keys() <= _SHARED_ARGUMENTS


class AtariShaping(Wrapping):
    """For learning, a reward is its sign and a lost life is an end. The game itself goes on."""

    def step(self, actions: np.ndarray) -> Step:
        before = self._lives
        step = self._inner.step(actions)
        self._follow_inner()
        is_lost = [info.get("lives", 0) < lives for info, lives in zip(step.info, before, strict=True)]
        terminated = np.logical_or(step.terminated, is_lost).tolist()
        return Step(step.observation, np.sign(step.reward).tolist(), terminated, step.truncated, step.info, step)

    def _follow_inner(self) -> None:
        self.observation = self._inner.observation
        self.info = self._inner.info
        self._lives = [info.get("lives", 0) for info in self.info]


class AleVector(Environments):
    """Atari games on threads. They can't be copied, so the state of each is its last seed and the actions since."""

    has_time_limit = True

    def __init__(self, settings: EnvSettings, count: int) -> None:
        super().__init__()
        spec: Any = registered_spec(settings)
        vector = import_extra("ale_py.vector_env", "atari").AtariVectorEnv
        arguments = spec.kwargs | {"frameskip": FRAME_SKIP} | as_passed(settings.kwargs, vector)
        self._env = vector(num_envs=count, stack_num=STACK_SIZE, reward_clipping=False, **arguments)
        self.observation_space = self._env.single_observation_space
        self.action_space = self._env.single_action_space
        self.count = count
        names = [action.name for action in self._env.ale.get_action_set()]
        self._fire = names.index("FIRE") if "FIRE" in names else None
        self._lives = np.zeros(count, int)
        self._has_lost_life = np.zeros(count, bool)
        self._seeds: list[int] = []
        self._actions: list[list[int]] = []
        self._has_episodes = False

    def reset(self, seeds: Sequence[int], once: bool = False) -> None:
        self._seeds = np.resize(seeds, self.count).tolist()
        self._actions = [[] for _ in range(self.count)]
        self._has_episodes = not once
        self._restart(np.ones(self.count, bool), with_seeds=True)

    def step(self, actions: np.ndarray) -> Step:
        if self._fire is not None:
            # Some games stand still after a lost life until FIRE is pressed.
            actions = np.where(self._has_lost_life, self._fire, actions)
        for taken, action in zip(self._actions, actions.tolist(), strict=True):
            taken.append(action)
        step, ended = self._step(actions)
        if ended.any():
            is_due = ended & [len(taken) >= _STEPS_BETWEEN_SEEDINGS for taken in self._actions]
            for index in np.flatnonzero(is_due):
                self._seeds[index] = derived_seed(self._seeds[index], Stream.ENVIRONMENTS)
                self._actions[index] = []
            self._restart(is_due, with_seeds=True)
            self._restart(ended & ~is_due, with_seeds=False)
        return step

    def answers(self, call: Call, only_first: bool = False) -> list[Any]:
        return [call.on([self._env])]

    def save(self) -> dict[str, Any]:
        if not self._has_episodes:
            return {"seeds": [], "actions": [], "observation": None}
        actions = [np.array(taken, np.int8) for taken in self._actions]
        return {"seeds": list(self._seeds), "actions": actions, "observation": self.observation.copy()}

    def restore(self, state: Mapping[str, Any], calls: Sequence[Call]) -> str | None:
        self._has_episodes = state["observation"] is not None
        if self._has_episodes:
            self._seeds = list(state["seeds"])
            self._actions = [list(map(int, taken)) for taken in state["actions"]]
            self._replay()
        for call in calls:
            repeat(call, self.answers)
        if self._has_episodes and not np.array_equal(self.observation, state["observation"]):
            return NOT_REPEATED
        return None

    def render(self) -> tuple[np.ndarray, float]:
        raise NotImplementedError("With a render_mode, the games are single environments.")

    def close(self) -> None:
        self._env.close()
        # Its own `close` keeps the emulators, which are then reported as a leak at exit.
        self._env.ale = None

    def _replay(self) -> None:
        """The games can only step together, so each is seeded just so late that all arrive at once."""
        longest = max(map(len, self._actions))
        starts = np.array([longest - len(taken) for taken in self._actions])
        rows = np.zeros((longest, self.count), np.int64)
        for index, taken in enumerate(self._actions):
            rows[starts[index] :, index] = taken
        self._restart(np.ones(self.count, bool), with_seeds=True)
        for time, actions in enumerate(rows, 1):
            _, ended = self._step(actions)
            self._restart(ended, with_seeds=False)
            self._restart(starts == time, with_seeds=True)

    def _step(self, actions: np.ndarray) -> tuple[Step, np.ndarray]:
        self.observation, reward, terminated, truncated, info = self._env.step(actions)
        self.info = BatchedInfos(info, self.count)
        self._has_lost_life = info["lives"] < self._lives
        self._lives = info["lives"].copy()
        step = Step(self.observation, reward.astype(float).tolist(), terminated.tolist(), truncated.tolist(), self.info)
        return step, terminated | truncated

    def _restart(self, chosen: np.ndarray, with_seeds: bool) -> None:
        if chosen.any():
            seeds = np.array(self._seeds)[chosen] % 2**31 if with_seeds else None
            self.observation, info = self._env.reset(seed=seeds, options={"reset_mask": chosen})
            self.info = BatchedInfos(info, self.count)
            self._lives[chosen] = info["lives"][chosen]
            self._has_lost_life[chosen] = False
