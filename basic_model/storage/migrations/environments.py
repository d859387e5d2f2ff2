"""The environments of formats 1 to 3. They had no snapshots, so each is brought back by replaying its actions.

Their wrappers' statistics were a list without names: first those of each NormalizeObservation, from the outermost, and
then those of each NormalizeReward.
"""

from functools import partial
from typing import Any

import numpy as np

from basic_model.support.nests import parts_of
from basic_model.support.seeds import set_global_random_states
from basic_model.support.state import records
from basic_model.support.state.natives import write_native
from basic_model.support.stateful import Stateful, restore

State = dict[str, Any]
# The steps since a call was made, and its method and arguments.
PastCall = tuple[int, tuple[Any, ...]]

_DISCOUNTED = "discounted_reward"
_UNCOPIED = "a checkpoint of release 0.2 or earlier holds only its actions, so it"


def migrate_collector(collector: State) -> None:
    """Move the calls into the environments' state, and give that today's form."""
    log = collector.pop("calls", {"entries": []})
    calls = []
    for time, method, args, kwargs, count, _ in log["entries"]:
        calls += [(log["time"] - time, (method, args, kwargs))] * count
    # A collector that reads a dataset has no environments.
    if "environments" not in collector:
        return
    old = collector["environments"]
    old = old.get("inner", old)
    if "members" in old:
        copies = [_single(member, calls) for member in old["members"]]
        new = {"copies": copies, "observation": np.concatenate([member["observation"] for member in old["members"]])}
    elif "statistics" in old:
        new = _vector(old, calls)
    elif "position" in old:
        new = {"state": old["position"]}
    else:
        # The vector of Atari games had today's form.
        new = old
    collector["environments"] = {"calls": [call for _, call in calls], **new}


def wrapper_state_from(statistics: list[State]) -> State:
    """A loaded policy took observations from after its wrappers, and still does."""
    if not statistics:
        return {}
    return {"wrappers": list(map(_wrapper_entry, statistics)), "is_for_the_policy": False}


def _wrapper_entry(statistics: State) -> State:
    moments = records.Record(records.CHANGE, {key: statistics[key] for key in ("mean", "var", "count")})
    if _DISCOUNTED in statistics:
        return {"name": "NormalizeReward", "changes": {"self.return_rms": moments}}
    return {"name": "NormalizeObservation", "changes": {"self.obs_rms": moments}, "shape": np.shape(moments["mean"])}


def _single(member: State, calls: list[PastCall]) -> State:
    """Migrate one environment, of which the state before its last reset was stored, and the actions since."""
    origin = partial(_return_to, member["origin"])
    is_first_episode = member["origin"]["random_state"] is None
    actions = member["actions"] if len(member["actions"]) == member["length"] else None
    episode = _episode(origin, member["seed"] if is_first_episode else None, actions, calls)
    episode["outcome"] = {"return": member["episode_return"]}
    return {"seed": member["seed"], "construction": None, "now": origin, "episode": episode}


def _vector(old: State, calls: list[PastCall]) -> State:
    """Migrate a vector environment, of which all actions since the run's start were stored, up to a limit."""
    history = {
        "seed": old["seeds"],
        "construction": None,
        "now": partial(_take_statistics, old["statistics"]),
        "episode": _episode(partial(_take_statistics, []), old["seeds"], old["actions"], calls),
    }
    return {"vector": history, "copies": None, "observation": old["observation"], "info": None, "idle": None}


def _episode(origin: partial[None], seed: Any, actions: np.ndarray | None, calls: list[PastCall]) -> State:
    """The record of an episode that began with a reset on `seed`."""
    length = -1 if actions is None else len(actions)
    later_calls = [(length - steps_ago, "call") for steps_ago, _ in calls if steps_ago <= length]
    return {
        "uncopied": _UNCOPIED,
        "test": None,
        "outcome": {},
        "origin": origin,
        "is_first": seed is not None and len(later_calls) == len(calls),
        "actions": actions,
        "events": [(0, seed), *later_calls],
    }


def _take_statistics(statistics: list[State], environments: Any) -> None:
    environments.restore_wrappers(list(map(_wrapper_entry, statistics)), frozen=False)


def _return_to(origin: State, simulator: Any) -> None:
    """Give a single environment all that was kept of it."""
    env = simulator.env
    if origin["random_state"] is not None:
        write_native(env.unwrapped.np_random, origin["random_state"])
    if "emulator" in origin:
        write_native(env.unwrapped.ale, {"state": origin["emulator"]})
    if "global_random" in origin:
        set_global_random_states(origin["global_random"])

    _take_statistics(origin["statistics"], simulator)
    returns = [item[_DISCOUNTED] for item in origin["statistics"] if _DISCOUNTED in item]
    normalizers = [layer for layer in simulator.layers if _DISCOUNTED in vars(layer)]
    for layer, value in zip(normalizers, returns, strict=False):
        setattr(layer, _DISCOUNTED, value)

    carried = origin.get("carried", {})
    for space, state in zip(_leaves(env.action_space), carried.get("action_space", ()), strict=False):
        write_native(space.np_random, state)
    stateful = [layer for layer in simulator.layers if isinstance(layer, Stateful)]
    for layer, state in zip(stateful, carried.get("fields", ()), strict=False):
        restore(layer, state)


def _leaves(space: Any) -> list[Any]:
    return [leaf for part in parts_of(space).values() for leaf in _leaves(part)] or [space]
