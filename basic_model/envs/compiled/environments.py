"""The copies of a `GraphEnv`, for stepping from Python. A run builds their `dynamics` into its own loop instead."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from basic_model.configuration.sections import EnvSettings
from basic_model.envs.calls import Call
from basic_model.envs.compiled.dynamics import EnvState, GraphDynamics
from basic_model.envs.compiled.graph_env import GraphEnv
from basic_model.envs.environments import Environments, Step
from basic_model.envs.infos import BatchedInfos
from basic_model.execution import DeclinedError, Program, UnmetRequirementError
from basic_model.graph.sessions import small_cpu_session
from basic_model.spaces.masked import refuse_empty_mask
from basic_model.support.errors import InputError
from basic_model.support.nests import as_fields, packed_fields

# Hindsight replay calls these. They are functions of their arguments alone, so no copy's state is needed.
_OF_GOALS = ("compute_reward", "compute_terminated")
_VALID_VALUES = "Keep its indices and divisors valid in every copy, also where tf.where drops the result."


class CompiledEnvironments(Environments):
    """Copies of a `GraphEnv`. Only `state` changes: a tree of arrays for a compiled loop and for a checkpoint."""

    state: EnvState

    def __init__(self, env: GraphEnv, settings: EnvSettings, count: int) -> None:
        super().__init__()
        self._env = env
        self._name = settings.name
        self.dynamics = GraphDynamics(env, settings, count)
        self.count = count
        self.observation_space = env.observation_space
        self.action_space = env.action_space
        self.has_time_limit = bool(env.max_episode_steps)
        self.has_masks = bool(settings.action_mask)
        self.info = BatchedInfos({}, count)
        self._has_episodes = False

        self._session = small_cpu_session()
        self._start = Program(self._session, self.dynamics.start, must_compile=True)
        self._advance = Program(self._session, self.dynamics.advance, must_compile=True)

    @property
    def observation(self) -> np.ndarray:  # type: ignore[override]
        return packed_fields(self.state.observation, 1)

    def reset(self, seeds: Sequence[int], once: bool = False) -> None:
        # They draw together, so all the seeds make one.
        seed = np.random.SeedSequence(list(seeds)).generate_state(1, np.uint64).view(np.int64)[0]
        with self.naming_faults():
            self.state, is_stuck = self._start(np.asarray(seed))
        self._has_episodes = not once
        refuse_empty_mask(is_stuck)

    def step(self, actions: np.ndarray) -> Step:
        with self.naming_faults():
            self.state, outcome = self._advance(self.state, as_fields(actions))
        refuse_empty_mask(outcome.is_stuck)
        return Step(
            packed_fields(outcome.observation, 1),
            outcome.reward.tolist(),
            outcome.terminated.tolist(),
            outcome.truncated.tolist(),
            BatchedInfos(outcome.info | outcome.kept_info, self.count),
        )

    def render(self) -> tuple[np.ndarray, float]:
        raise InputError(
            f"{self._name} is compiled, and can't be rendered. For a video, give its Gymnasium version as env.name."
        )

    def close(self) -> None:
        self._session.close()

    def answers(self, call: Call, only_first: bool = False) -> list[Any]:
        if call.method in _OF_GOALS:
            return [call.on([self._env])]
        raise InputError(
            f"{self._name} is compiled into the graph, where its {call.method} can't be called. Keep what changes in "
            "its state, or use a Gymnasium environment."
        )

    def save(self) -> dict[str, Any]:
        if not self._has_episodes:
            return {"state": None}
        return {"state": self.state._replace(observation=self.observation)._asdict()}

    def restore(self, state: Mapping[str, Any], calls: Sequence[Call]) -> str | None:
        self._has_episodes = False
        if state["state"] is None:
            return None
        saved = EnvState(**state["state"])
        layout = [(spec.shape, spec.dtype) for spec in self.dynamics.state_specs]
        if [(part.shape, part.dtype) for part in saved.state] != layout:
            return "the parts of their state have changed"
        self.state = saved._replace(observation=as_fields(saved.observation))
        self._has_episodes = True
        return None

    @contextmanager
    def naming_faults(self) -> Iterator[None]:
        """Around a call of any program that steps them, so that its errors say what to change in the environment."""
        try:
            yield
        except DeclinedError as error:
            if error.is_about_values:
                raise InputError(f"{error}. {_VALID_VALUES}") from None
            raise InputError(
                f"{self._name} can't be compiled. Keep its shapes fixed, and its ops to those of XLA. {error}"
            ) from None
        except UnmetRequirementError as error:
            raise InputError(str(error)) from None
        except tf.errors.InvalidArgumentError as error:
            raise InputError(f"A step of {self._name} failed: {error.message:.500}\n{_VALID_VALUES}") from error
