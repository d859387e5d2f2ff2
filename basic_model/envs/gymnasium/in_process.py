"""Gymnasium environments that step one after another, in this process."""

import copy
import operator
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np

from basic_model.configuration.sections import EnvSettings
from basic_model.envs.calls import Call
from basic_model.envs.environments import Environments, Step
from basic_model.envs.gymnasium.simulator import Outcome, Simulator
from basic_model.envs.history import NOT_REPEATED
from basic_model.envs.infos import Info
from basic_model.envs.wrapper_state import Entry
from basic_model.spaces import observation_format
from basic_model.support.errors import InputError


class InProcessEnvironments(Environments):
    """Copies of a single environment. If they are games, observations have a second axis for the run's seats."""

    def __init__(self, settings: EnvSettings, count: int) -> None:
        super().__init__()
        with ExitStack() as on_failure:
            self._simulators = self._open(settings, count, on_failure)
            description = self._simulators[0].description()
            self.observation_space, self.action_space, self.has_time_limit, self.seating = description
            self._set_format(bool(settings.action_mask))
            self._closing = on_failure.pop_all()
        self.count = count
        self._keep_info = settings.keep_info
        self._looks_for_masks = settings.action_mask is None
        # The `step` of each copy that has been started. One that has played its only episode rests instead.
        self._steps = [simulator.step for simulator in self._simulators]
        self._has_episodes = False
        self._plays_once = False

    def reset(self, seeds: Sequence[int], once: bool = False) -> None:
        playing = self._simulators[: len(seeds)]
        results = [simulator.reset(seed) for simulator, seed in zip(playing, seeds, strict=True)]
        self._steps = [simulator.step for simulator in playing]
        self._plays_once = once
        self._has_episodes = not once
        if self._looks_for_masks:
            self._take_found_masks(playing)
        observations, self.info = zip(*results, strict=True)
        self.observation = self._stack(observations)

    def step(self, actions: np.ndarray) -> Step:
        outcomes = map(operator.call, self._steps, actions)
        observations, rewards, terminated, truncated, self.info = zip(*outcomes)  # noqa: B905
        # This is a copy, as an environment may reuse its array.
        self.observation = self._stack(observations)
        step = Step(self.observation, rewards, terminated, truncated, self.info)
        if True in terminated or True in truncated:
            self._follow_ends(step, list(observations))
        return step

    def render(self) -> tuple[np.ndarray, float]:
        return self._simulators[0].render()

    def close(self) -> None:
        self._closing.close()

    def answers(self, call: Call, only_first: bool = False) -> list[Any]:
        asked = self._simulators[:1] if only_first else self._simulators
        return [simulator.call(call) for simulator in asked]

    def save(self) -> dict[str, Any]:
        return {
            "copies": [simulator.save(self._has_episodes) for simulator in self._simulators],
            "observation": self.observation if self._has_episodes else None,
        }

    def restore(self, state: Mapping[str, Any], calls: Sequence[Call]) -> str | None:
        pairs = zip(self._simulators, state["copies"], strict=True)
        results = [simulator.restore(saved, calls) for simulator, saved in pairs]
        self._steps = [simulator.step for simulator in self._simulators]
        self._plays_once = False
        self._has_episodes = False
        for index, result in enumerate(results):
            if result.lost:
                return f"in environment {index}, {result.lost}"
            if result.observation is None:
                continue
            if self._stack([result.observation]).tobytes() != state["observation"][index].tobytes():
                return f"in environment {index}, {NOT_REPEATED}"
        if state["observation"] is not None:
            self._has_episodes = True
            self.observation = state["observation"]
            self.info = [result.info for result in results]
        return None

    def attributes_checksum(self) -> object:
        return self._simulators[0].attributes_checksum()

    def wrapper_entries(self) -> list[Entry]:
        return self._simulators[0].wrapper_entries()

    def restore_wrappers(self, entries: Sequence[Entry], frozen: bool) -> None:
        for simulator in self._simulators:
            simulator.restore_wrappers(entries, frozen)

    def _open(self, settings: EnvSettings, count: int, stack: ExitStack) -> list[Simulator]:
        return [stack.enter_context(closing(Simulator(settings))) for _ in range(count)]

    def _set_format(self, has_masks: bool) -> None:
        self.has_masks = has_masks
        self._format = observation_format(self.observation_space, self.action_space, has_masks)
        self._stack = self._stack_of_games if self.seating else self._format.stack

    def _take_found_masks(self, simulators: Sequence[Simulator]) -> None:
        self._looks_for_masks = False
        found = [simulator.has_masks() for simulator in simulators]
        if any(found):
            self._set_format(has_masks=True)
        if any(found) and not all(found):
            raise InputError("Some copies of the environment gave an action mask as they were reset, and some didn't.")

    def _stack_of_games(self, games: Sequence[Any]) -> np.ndarray:
        stack = self._format.stack([observation for game in games for observation in game])
        return stack.reshape(len(games), -1, *stack.shape[1:])

    def _follow_ends(self, step: Step, observations: list[Any]) -> None:
        """Have each copy whose episode has ended start its next, or rest."""
        ended = [index for index in range(len(observations)) if step.terminated[index] or step.truncated[index]]
        if self._plays_once:
            for index in ended:
                self._steps[index] = partial(_rest, observations[index], step.info[index])
            return
        final_infos = step.info = list(step.info)
        infos = self.info = list(final_infos)
        for index in ended:
            # `reset` may clear and reuse it.
            final = dict(infos[index] or {})
            final_infos[index] = final | {key: copy.copy(final[key]) for key in self._keep_info if key in final}
            observations[index], infos[index] = self._simulators[index].reset(None)
        self.observation = self._stack(observations)


def _rest(observation: Any, info: Info, action: Any) -> Outcome:
    """Stands for the `step` of a copy that has played its only episode."""
    return observation, 0.0, False, False, info
