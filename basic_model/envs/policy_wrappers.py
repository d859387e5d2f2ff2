"""The wrappers that a loaded policy carries, so that it sees what it saw in training without the run's environments.

It carries the innermost wrapper that has learned something of the observations, and all around that one. A wrapper has
learned something if its state changes what it shows even at the start of an episode.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, utils

from basic_model.configuration.sections import EnvSettings
from basic_model.envs.games.table import Table
from basic_model.envs.isolated_wrapper import IsolatedWrapper, Transform, isolate
from basic_model.envs.make_env import make_env, make_vector_env
from basic_model.envs.scaling import Scaling, fitted_scaling
from basic_model.envs.wrapper_stack import layers_of
from basic_model.envs.wrapper_state import OF_REWARDS, Entry, Wrapper, Wrappers, WrapperState
from basic_model.support.errors import InputError
from basic_model.support.nests import parts_of
from basic_model.support.seeds import global_random_state

_ADVICE = "Train with env.normalize, which is part of the policy; or put the wrapper that normalises outermost."


class _Chain(NamedTuple):
    """Some wrappers as one function of an observation, with the space that it takes and the space that it gives."""

    transform: Transform
    taken: gym.Space
    given: gym.Space


class PolicyWrappers:
    """A pure function from the observations that a user passes to those that the agent was trained on.

    Attributes:
        observation_space: That of the observations that it takes. It keeps no frames: where a FrameStackObservation
            lies outside a wrapper that has learned, it takes a stack of that wrapper's inputs.
    """

    def __init__(self, names: Sequence[str], chain: _Chain) -> None:
        self._names = ", ".join(names)
        self._chain = chain
        self.observation_space = chain.taken

    def __call__(self, observation: Any) -> Any:
        """For one observation, or for a batch of them."""
        transform, taken, given = self._chain
        if parts_of(taken) and isinstance(observation, list) and not isinstance(taken, gym.spaces.Tuple):
            rows = observation
        elif (count := self._batch_size(taken, observation)) is not None:
            rows = list(utils.iterate(utils.batch_space(taken, count), _as_arrays(taken, observation)))
        else:
            return transform(_as_arrays(taken, observation))
        results = [transform(_as_arrays(taken, row)) for row in rows]
        batch: Any = utils.create_empty_array(given, len(results))
        return utils.concatenate(given, results, batch)

    def scaling(self) -> Scaling:
        """The same function in a form that an export can hold."""
        found = fitted_scaling(*self._chain)
        if found is None:
            raise InputError(
                f"This policy acts on what the wrappers {self._names} give it. An export can hold them only if they "
                f"shift, scale and clip each number of an array. {_ADVICE}"
            )
        return found

    def _batch_size(self, space: gym.Space, observation: Any) -> int | None:
        """None for a single observation."""
        if parts := parts_of(space):
            key, part = next(iter(parts.items()))
            return self._batch_size(part, observation[key])
        shape = np.shape(observation)
        if shape == space.shape:
            return None
        if shape[1:] == space.shape:
            return shape[0]
        raise InputError(
            f"This policy does the work of the wrappers {self._names} itself, so it takes observations of shape "
            f"{space.shape}, or a batch of those, and not of shape {shape}."
        )


def policy_wrappers(settings: EnvSettings, state: WrapperState, admit_env: Callable[[], None]) -> PolicyWrappers | None:
    """The wrappers that a run's policy must carry, or None if they have learned nothing.

    Args:
        settings: The run's environment. It is made only if the wrappers aren't all known without it.
        state: What the run saved of its wrappers.
        admit_env: Raises unless the environment's code may be run.
    """
    if not state or not state["is_for_the_policy"]:
        return None
    entries = [entry for entry in reversed(state["wrappers"]) if entry["name"] != OF_REWARDS]
    while entries and not entries[0]["changes"]:
        entries.pop(0)
    if not entries:
        return None
    if all("epsilon" in entry or "frames" in entry for entry in entries):
        return _chained(entries, [None] * len(entries))

    admit_env()
    with global_random_state(0), _wrappers_of(settings) as wrappers:
        isolated = _isolated(entries, wrappers)
        for index, (entry, wrapper) in enumerate(zip(entries, isolated, strict=True)):
            if "epsilon" in entry or (entry["changes"] and wrapper.has_learned()):
                return _chained(entries[index:], isolated[index:])
    return None


def _chained(entries: Sequence[Entry], wrappers: Sequence[IsolatedWrapper | None]) -> PolicyWrappers:
    """The wrappers as one function. `entries` and `wrappers` are both in order from the innermost."""
    chain: _Chain | None = None
    for entry, wrapper in zip(entries, wrappers, strict=True):
        if chain and "frames" in entry and isinstance(chain.taken, gym.spaces.Box):
            chain = _for_each_frame(chain, entry["frames"])
        elif "epsilon" in entry:
            chain = _followed_by(chain, _normalizing(entry))
        elif wrapper and wrapper.depends_only_on_its_input():
            chain = _followed_by(chain, _Chain(wrapper, wrapper.taken, wrapper.given))
        else:
            _refuse(entries[0]["name"], entry["name"])
    assert chain
    return PolicyWrappers([entry["name"] for entry in entries], chain)


def _followed_by(inner: _Chain | None, outer: _Chain) -> _Chain:
    if inner is None:
        return outer
    return _Chain(lambda observation: outer.transform(inner.transform(observation)), inner.taken, outer.given)


def _for_each_frame(chain: _Chain, count: int) -> _Chain:
    def transform(frames: np.ndarray) -> np.ndarray:
        return np.stack([chain.transform(frame) for frame in frames])

    return _Chain(transform, utils.batch_space(chain.taken, count), utils.batch_space(chain.given, count))


def _normalizing(entry: Entry) -> _Chain:
    """What Gymnasium's NormalizeObservation does once it is frozen."""
    statistics = entry["changes"].get("self.obs_rms", {})
    mean = statistics.get("mean", 0.0)
    deviation = np.sqrt(statistics.get("var", 1.0) + entry["epsilon"])
    space = gym.spaces.Box(-np.inf, np.inf, entry["shape"])
    return _Chain(lambda observation: np.asarray((observation - mean) / deviation, np.float32), space, space)


@contextmanager
def _wrappers_of(settings: EnvSettings) -> Iterator[list[Wrapper]]:
    """The wrappers of one new copy of the environment, from the innermost."""
    with ExitStack() as stack:
        envs: list[Any]
        if settings.vectorized and not settings.atari:
            vector = stack.enter_context(closing(make_vector_env(settings, 1)))
            envs = [vector]
            if isinstance(vector.unwrapped, SyncVectorEnv):
                envs.append(vector.unwrapped.envs[0])
            if isinstance(vector.unwrapped, AsyncVectorEnv):
                envs.append(stack.enter_context(closing(vector.unwrapped.env_fns[0]())))
        else:
            env = stack.enter_context(closing(make_env(replace(settings, action_mask=False))))
            envs = [env.pettingzoo_env if isinstance(env, Table) else env]
        wrappers = [wrapper for env in envs for wrapper in Wrappers(layers_of(env)).all]
        # A wrapper may read what its environment has only after a reset.
        envs[-1].reset(seed=0)
        yield wrappers[::-1]


def _isolated(entries: Sequence[Entry], wrappers: Sequence[Wrapper]) -> list[IsolatedWrapper]:
    """The wrapper for each entry. They are matched from the outermost, as the entries may lack the innermost ones."""
    remaining = list(wrappers)
    found = []
    for entry in reversed(entries):
        while remaining and remaining[-1].name != entry["name"]:
            remaining.pop()
        if not remaining:
            raise InputError(f"The run was trained behind the wrapper {entry['name']}. Keep its wrappers as they were.")
        found.append((remaining.pop(), entry["changes"]))
    for wrapper, changes in found:
        wrapper.restore(changes, frozen=True)
    return [isolate(wrapper, changes) for wrapper, changes in found][::-1]


def _as_arrays(space: gym.Space, observation: Any) -> Any:
    """The observation with arrays in the place of lists, as an environment would give it."""
    if isinstance(space, gym.spaces.Dict) and isinstance(observation, Mapping):
        return {key: _as_arrays(part, observation[key]) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(_as_arrays(part, item) for part, item in zip(space, observation, strict=True))
    if isinstance(observation, np.ndarray) and observation.dtype.kind == "f":
        return observation.copy()
    return np.array(observation, space.dtype)[()]


def _refuse(learned: str, other: str) -> NoReturn:
    raise InputError(
        f"This policy needs what the wrapper {learned} has learned, but can't do the work of {other} without the "
        f"environment, as that depends on more than one observation, or on which player sees it. `evaluate` still "
        f"plays it. {_ADVICE}"
    )
