"""One environment inside Gymnasium's `SyncVectorEnv` or `AsyncVectorEnv`. It loads no TensorFlow."""

import copy
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import wrapt

from basic_model.envs import action_masks
from basic_model.envs.attributes import Attributes
from basic_model.envs.calls import pickled_answer
from basic_model.envs.gymnasium import own_process
from basic_model.envs.gymnasium.simulator import Outcome
from basic_model.envs.history import Simulation
from basic_model.envs.infos import Info
from basic_model.envs.wrapper_stack import layers_of

RESET_MASK = "reset_mask"
# The name by which `AsyncVectorEnv.call` reaches `VectorCopy.answer`.
ANSWER = "basic_model.answer"


class Member(Simulation):
    """Makes an environment in a vector give what it would give alone.

    Attributes:
        status: Its last `observation`, whether its episode `is_under_way`, and whether that `has_ended`.
    """

    def __init__(self, env: gym.Env, wants_masks: bool | None, owns_process: bool) -> None:
        self._env: Any = env
        self._wants_masks = action_masks.setting_for(env.action_space, wants_masks) is not False
        self._ask_mask = action_masks.method_of(env) or (lambda: None)
        if self._wants_masks:
            action_masks.keep_mask_of_observation(env)
        self._options: dict[str, Any] = {}
        self._pretended_step: Outcome | None = None
        self.status = _Latest()
        layers = layers_of(env)
        super().__init__(layers, Attributes([self.status, *layers]), owns_process)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        if self._pretended_step:
            self._pretended_step = None
            return self.status.observation, {}
        # The mask was meant for the vector.
        self._options = {key: value for key, value in (options or {}).items() if key != RESET_MASK}
        return super().reset(seed)

    def step(self, action: Any) -> Outcome:
        if self._pretended_step:
            outcome, self._pretended_step = self._pretended_step, None
            return outcome
        return super().step(action)

    def sit_out_next_step(self, with_its_end: bool) -> None:
        """Have that step only show the vector the latest observation, and perhaps that the episode has ended."""
        self._pretended_step = self.status.observation, 0.0, with_its_end and self.status.has_ended, False, {}

    def do_reset(self, seed: int | None) -> tuple[Any, Info]:
        if seed is not None:
            self._env.action_space.seed(int(seed))
            if self._owns_process:
                own_process.seed_global_generators(seed)
        observation, info = self._env.reset(seed=seed, options=self._options or None)
        self.status.observation = observation
        self.status.is_under_way = self.status.has_ended = False
        return observation, self._with_mask(observation, info, terminated=False)

    def do_step(self, action: Any) -> Outcome:
        observation, reward, terminated, truncated, info = self._env.step(action)
        self.status.observation = observation
        self.status.is_under_way = True
        info = self._with_mask(observation, info, terminated)
        if terminated or truncated:
            self.status.has_ended = True
            # The mode SAME_STEP resets before it hands these on, and the environment may reuse them.
            observation, info = copy.deepcopy(observation), dict(info)
        return observation, reward, terminated, truncated, info

    def _with_mask(self, observation: Any, info: Info, terminated: bool) -> Info:
        """`info` with the action mask in it, as only `info` gets past the vector's resets and wrappers."""
        if not self._wants_masks:
            return info
        # A finished game may have no answer.
        asked = None if terminated else self._ask_mask()
        mask = action_masks.given_mask(observation, info, asked)
        if mask is None:
            return info
        return {**info, action_masks.KEY: copy.deepcopy(mask)}


@dataclass
class _Latest:
    """Where a member's episode stands. Checkpoints hold this class's name, so keep it."""

    observation: Any = None
    is_under_way: bool = False
    has_ended: bool = False


class VectorCopy(wrapt.ObjectProxy):
    """Stands in a vector in the place of an environment, whose resets and steps it hands to a `Member`.

    It is a proxy and no `gymnasium.Wrapper`, so that code which reaches into the vector still finds its environment.
    """

    def __init__(self, env: gym.Env, wants_masks: bool | None, index: int, owns_process: bool = False) -> None:
        super().__init__(env)
        self._self_index = index
        self._self_member = Member(env, wants_masks, owns_process)

    def reset(self, **arguments: Any) -> tuple[Any, Info]:
        return self._self_member.reset(**arguments)

    def step(self, action: Any) -> Outcome:
        return self._self_member.step(action)

    def get_wrapper_attr(self, name: str) -> Any:
        if name == ANSWER:
            return self.answer
        return self.__wrapped__.get_wrapper_attr(name)

    def carry_out(self, request: "Request") -> Any:
        return request(self._self_member, self._self_index)

    def answer(self, request: bytes, only_first: bool) -> bytes | None:
        """In a worker. An error is sent back and not raised, as Gymnasium ends a worker in which anything raises."""
        if only_first and self._self_index:
            return None
        return pickled_answer(self.carry_out, request)


# What the run asks of each member, which is given with its index.
Request = Callable[[Member, int], Any]


def bare(env: gym.Env) -> gym.Env:
    """The environment without the `VectorCopy` that an earlier run may have put around it."""
    return env.__wrapped__ if isinstance(env, VectorCopy) else env


@dataclass
class WorkerStart:
    """Takes the place of one of the `env_fns` of an `AsyncVectorEnv`."""

    make: Callable[[], gym.Env]
    index: int
    seed: int
    wants_masks: bool | None
    run_pid: int

    def __call__(self) -> Any:
        if os.getpid() == self.run_pid:
            # The vector makes one here, to read its spaces.
            return self.make()
        own_process.serve_the_run(self.run_pid)
        own_process.seed_global_generators(self.seed)
        return VectorCopy(self.make(), self.wants_masks, self.index, owns_process=True)
