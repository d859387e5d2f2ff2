"""What an environment's wrappers have learned of its observations and rewards, which a new copy of it would lack.

A `WrapperState` is empty if they have learned nothing. Otherwise its `wrappers` has an entry for each wrapper that
changes observations or normalises rewards, from the outermost. An entry has the wrapper's `name` and its `changes`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from basic_model.envs.wrapper_stack import is_gymnasiums, takes_turns
from basic_model.support.errors import InputError
from basic_model.support.state import records
from basic_model.support.state.baseline import Baseline
from basic_model.support.state.contents import checksum

WrapperState = dict[str, Any]
Entry = dict[str, Any]

OF_OBSERVATIONS = "NormalizeObservation"
OF_REWARDS = "NormalizeReward"
_NORMALIZERS = {
    OF_OBSERVATIONS: (wrappers.NormalizeObservation, wrappers.vector.NormalizeObservation),
    OF_REWARDS: (wrappers.NormalizeReward, wrappers.vector.NormalizeReward),
}
# Gymnasium's other wrappers keep nothing past an episode, but these call a function of the user's.
_WITH_A_FUNCTION = (wrappers.TransformObservation, wrappers.vector.TransformObservation)
_OF_OBSERVATIONS = (gym.ObservationWrapper, gym.vector.VectorObservationWrapper)
_OF_OTHER_THINGS = (
    gym.ActionWrapper,
    gym.RewardWrapper,
    gym.vector.VectorActionWrapper,
    gym.vector.VectorRewardWrapper,
)
# The attributes that make a wrapper a part of its environment, and those that NormalizeReward keeps for each episode.
_LINKS = (
    *("env", "_cached_spec", "_metadata", "_update_running_mean"),
    *("_action_space", "_observation_space", "_single_action_space", "_single_observation_space"),
    *("discounted_reward", "accumulated_reward", "_prev_dones"),
)


class Wrapper:
    """One wrapper of an environment that has just been constructed.

    Attributes:
        layer: The wrapper itself.
        inner: What it wraps.
        changes_observations: None for a wrapper whose class doesn't tell, until its first reset has.
    """

    def __init__(self, layer: Any, inner: Any, all_layers: Sequence[Any]) -> None:
        self.layer = layer
        self.inner = inner
        self.name = next((name for name, kinds in _NORMALIZERS.items() if isinstance(layer, kinds)), None)
        self.name = self.name or type(layer).__name__
        self.changes_observations = _changes_observations(layer, inner)
        self._baseline: Baseline | None = None
        may_learn = not _is_built_in(layer) or type(layer) in _WITH_A_FUNCTION
        if self.name in _NORMALIZERS or (may_learn and self.changes_observations is not False):
            others = {f"layer {index}": other for index, other in enumerate(all_layers) if other is not layer}
            self._baseline = Baseline({"self": layer}, {"self": _LINKS}, outside=others)

    def entry(self) -> Entry:
        entry: Entry = {"name": self.name, "changes": {}}
        if self._baseline:
            entry["changes"] = _without_generators(self._baseline.changes())
        if self.name == OF_OBSERVATIONS:
            entry["shape"] = self.layer.obs_rms.mean.shape
        # What it takes to do the work of these two without the environment.
        if type(self.layer) in _NORMALIZERS[OF_OBSERVATIONS]:
            entry["epsilon"] = self.layer.epsilon
        if type(self.layer) is wrappers.FrameStackObservation and self.layer.padding_type == "reset":
            entry["frames"] = self.layer.stack_size
        return entry

    def restore(self, changes: dict[str, Any], frozen: bool) -> None:
        """Set its saved state. Only Gymnasium's normalisers can be `frozen`; others go on learning from there."""
        if self._baseline is None:
            return
        per_copy = self._arrays_by_copy()
        self._baseline.restore(changes)
        # An evaluation may have fewer copies.
        for name, shape in per_copy.items():
            restored = vars(self.layer).get(name)
            if isinstance(restored, np.ndarray) and restored.shape != shape and restored.shape[1:] == shape[1:]:
                setattr(self.layer, name, np.resize(restored, shape))
        if self.name in _NORMALIZERS:
            self.layer.update_running_mean = not frozen

    def _arrays_by_copy(self) -> dict[str, tuple[int, ...]]:
        """The shapes of a vector wrapper's arrays that have a row for each copy."""
        if not isinstance(self.layer, gym.vector.VectorWrapper):
            return {}
        arrays = {name: item for name, item in vars(self.layer).items() if isinstance(item, np.ndarray)}
        return {name: item.shape for name, item in arrays.items() if item.shape[:1] == (self.layer.num_envs,)}


class Wrappers:
    """The wrappers of one environment or of one vector, given as its `layers_of`."""

    def __init__(self, layers: Sequence[Any]) -> None:
        self.all = [Wrapper(layer, inner, layers) for layer, inner in pairwise(layers)]

    def entries(self) -> list[Entry]:
        return [item.entry() for item in self.all if item.changes_observations or item.name == OF_REWARDS]

    def restore(self, entries: Sequence[Entry], frozen: bool) -> list[Entry]:
        """Give each wrapper the first entry of its name. Returns the others, for wrappers further inside."""
        remaining = list(entries)
        for wrapper in self.all:
            names = [entry["name"] for entry in remaining]
            if wrapper.name in names:
                wrapper.restore(remaining.pop(names.index(wrapper.name))["changes"], frozen)
        return remaining

    @contextmanager
    def watching_a_reset(self) -> Iterator[None]:
        """Find out which of the wrappers change the observation, by the reset that is made in this block."""
        unknown = [item for item in self.all if item.changes_observations is None]
        given: dict[int, object] = {}
        with ExitStack() as patches:
            for layer in {id(layer): layer for item in unknown for layer in (item.layer, item.inner)}.values():
                method = "observe" if takes_turns(layer) else "reset"
                patches.enter_context(mock.patch.object(layer, method, _noting(layer, method, given)))
            yield
        for item in unknown:
            item.changes_observations = given.get(id(item.layer)) != given.get(id(item.inner))


def state_of(entries: list[Entry]) -> WrapperState:
    if any(entry["changes"] or entry["name"] in _NORMALIZERS for entry in entries):
        return {"wrappers": entries, "is_for_the_policy": True}
    return {}


def check_fit(state: WrapperState, own: WrapperState, frozen: bool) -> None:
    """Refuse statistics for other observations. A state that has none at all is good enough for an evaluation."""
    theirs, ours = _normalized_shapes(state), _normalized_shapes(own)
    if theirs != ours and (state or not frozen):
        raise InputError(
            f"The wrapper NormalizeObservation was trained on observations of the shapes {theirs}, but here has "
            f"{ours}. Keep the wrappers that normalise as they were."
        )


def reward_scale(state: WrapperState) -> float | None:
    """What the wrapper NormalizeReward divides rewards by, if there is one."""
    entries = [entry for entry in state.get("wrappers", ()) if entry["name"] == OF_REWARDS]
    if not entries:
        return None
    variances = [entry["changes"].get("self.return_rms", {}).get("var", 1.0) for entry in entries]
    return float(np.sqrt(np.prod(variances)))


def _normalized_shapes(state: WrapperState) -> list[tuple[int, ...]]:
    return [tuple(entry["shape"]) for entry in state.get("wrappers", ()) if entry["name"] == OF_OBSERVATIONS]


def _is_built_in(layer: object) -> bool:
    return is_gymnasiums(layer) or type(layer).__module__.startswith("basic_model.")


def _changes_observations(layer: Any, inner: Any) -> bool | None:
    if isinstance(layer, _OF_OBSERVATIONS):
        return True
    if isinstance(layer, _OF_OTHER_THINGS):
        return False
    if takes_turns(layer) and type(layer).__module__.startswith("pettingzoo."):
        return False
    if _is_built_in(layer):
        return bool(layer.observation_space != inner.observation_space)
    return None


def _noting(layer: Any, method: str, given: dict[int, object]) -> Callable[..., Any]:
    """The layer's `reset`, or a turn-based game's `observe`, which notes the observation that it gives."""
    original = getattr(layer, method)

    def noting(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if method == "observe":
            given[id(layer)] = id(result), checksum(result)
        elif isinstance(result, tuple) and result:
            given[id(layer)] = id(result[0]), checksum(result[0])
        return result

    return noting


def _without_generators(changes: dict[str, Any]) -> dict[str, Any]:
    """A wrapper's random draws aren't something that it has learned."""
    return {name: change for name, change in changes.items() if getattr(change, "kind", None) != records.NATIVE}
