"""The ordered steps from the state of any stored format to the newest. A new format appends one."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from basic_model.graph import compatibility
from basic_model.support.bulk import ArrayOnDisk
from basic_model.support.containers import CONTAINERS, UntypedDict, items_of, map_items, refilled

State = dict[str, Any]

FRAMEWORK_VARIABLES = "framework_variables"
CLEARED = object()  # stands for a bulk array whose file has been cleared


def _from_format_1(state: State) -> None:
    """Release 0.1. Its runs recorded no settings or spaces, and each environment counted its own episodes."""
    state.setdefault(FRAMEWORK_VARIABLES, {})[compatibility.NAME] = np.array(True)
    if "run" not in state:
        return
    run = state["run"]
    run |= {"settings": None, "spaces": None, "environment_statistics": []}
    if "states" in run["collector"]:
        workers = [_collector_from_format_1(worker) for worker in run["collector"]["states"]]
        run["collector"] = {"workers": workers, "returns": run["collector"]["returns"]}
    else:
        run["collector"] = _collector_from_format_1(run["collector"])


def _collector_from_format_1(old: State) -> State:
    members = old["environments"]["members"]
    for member in members:
        member["origin"] = {"random_state": member.pop("random_state"), "statistics": []}
    episodes = {
        "returns": [member["episode_return"] for member in members],
        "lengths": [member["length"] for member in members],
        "finished": old["environments"]["finished"],
    }
    steps = [
        {
            "observation": observation,
            "action": action,
            "reward": outcomes[::3],
            "next_observation": reached,
            "terminated": outcomes[1::3],
            "truncated": outcomes[2::3],
            "extras": extras,
            "state": state,
            "raw": None,
        }
        for observation, action, reached, outcomes, state, *extras in old["steps_taken"]
    ]
    starts = old["first_starts"] if steps else [not length for length in episodes["lengths"]]
    return {
        "policy_state": old["policy_state"],
        "environments": {"members": members},
        "episodes": episodes,
        "steps_taken": steps,
        "first_starts": starts,
    }


def _from_format_2(state: State) -> None:
    """It had no callbacks, and so no calls of the environments' methods."""
    if "run" in state:
        state["run"]["callbacks"] = {"states": {}, "logged": {}}
        for collector in state["run"]["collector"].get("workers", [state["run"]["collector"]]):
            collector["calls"] = {"time": 0, "entries": []}


def _from_format_3(state: State) -> None:
    """Release 0.2. It stored every kind of dict as a plain one, so those in users' fields take the fields' types."""
    if "model" in state:
        state["model"] = _untyped(state["model"])
    if "run" in state:
        state["run"]["callbacks"]["states"] = _untyped(state["run"]["callbacks"]["states"])
        state["run"]["callbacks"]["steering"] = []


def _untyped(value: Any) -> Any:
    if not isinstance(value, CONTAINERS):
        return value
    result = map_items(_untyped, value)
    return UntypedDict(result) if type(result) is dict else result


MIGRATIONS: list[Callable[[State], None]] = [_from_format_1, _from_format_2, _from_format_3]
FORMAT_VERSION = len(MIGRATIONS) + 1


def with_only_replay_on_disk(state: State, stored_format: int, prefix: Path) -> State:
    """Up to format 3 every large array was bulk, a user's field too. Those that aren't a replay buffer's are read."""
    if stored_format > 3:
        return state
    lost: list[str] = []

    def read(value: Any, path: str) -> Any:
        if isinstance(value, dict) and value.keys() >= {"counts", "arrays", "columns"}:  # a replay buffer
            return value
        if isinstance(value, CONTAINERS):
            return refilled(value, {key: read(item, f"{path}.{key}") for key, item in items_of(value)})
        if value is CLEARED and path.startswith(".model."):
            lost.append(path.removeprefix(".model."))
        return value.read() if isinstance(value, ArrayOnDisk) else value

    state = read(state, "")
    if lost:
        warnings.warn(
            f"{prefix} has lost {', '.join(lost)}, which will be None: the release that wrote it kept large arrays "
            "only in the newest two checkpoints. Load one of those if you need them.",
            stacklevel=1,
        )
    return state


def migrated(state: State, stored_format: int) -> State:
    for migrate in MIGRATIONS[stored_format - 1 :]:
        migrate(state)
    return state
