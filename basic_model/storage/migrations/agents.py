"""An agent's fields, from format 3 to 4."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from basic_model.support.state.contents import CONTAINERS, items_of, keyed

NORMALIZER = "_observation_normalizer"
# Normalisers added this to the variance of every entry.
_EPSILON = 1e-8


def migrate(model: dict[str, Any], settings: Mapping[str, Any]) -> None:
    """Change a model's state in place. It may also be that of a Model that is no agent."""
    for buffer in replay_buffers(model):
        _migrate_buffer(buffer)
    if NORMALIZER not in model:
        return
    if model[NORMALIZER] is not None:
        migrate_normalizer(model[NORMALIZER])
    model["_learning_seed"] = int(model["rng"]["state"].get("inc", 0)) % 2**32
    if "_updates_due" in model:
        model["_updated_at"] = _step_of_last_update(model, settings)


def migrate_normalizer(normalizer: dict[str, Any]) -> None:
    for moments in normalizer["statistics"].values():
        moments["epsilon"] = _EPSILON


def is_replay_buffer(value: Any) -> bool:
    """Whether a stored value is the contents of a replay buffer."""
    return isinstance(value, dict) and value.keys() >= {"counts", "arrays", "columns"}


def replay_buffers(value: Any) -> Iterator[dict[str, Any]]:
    """The contents of each replay buffer in a state. Users keep buffers of their own anywhere in their fields."""
    if is_replay_buffer(value):
        yield value
    elif isinstance(value, CONTAINERS):
        for _, item in keyed(items_of(value)):
            yield from replay_buffers(item)


def _migrate_buffer(contents: dict[str, Any]) -> None:
    # Without a scaling, it holds normalised values, as under the rules of release 0.1.
    contents.setdefault("scaling", None)
    contents["is_precise"] = False
    if {"achieved_goal", "desired_goal"} <= {leaf.rpartition("/")[2] for leaf in contents["columns"]}:
        # Hindsight took the reward for reaching a goal to be the whole reward.
        contents["arrays"]["goal_reward"] = contents["arrays"]["reward"]
        contents["evidence"] = None


def _step_of_last_update(model: dict[str, Any], settings: Mapping[str, Any]) -> int:
    """DQN stored the number of the period in which it had last copied its target. -1 stands for never."""
    if "agent.target_every" not in settings or "_target_period" not in model:
        return -1
    return max(model["_target_period"] * settings["agent.target_every"], -1)


def drop_retired_fields(model: dict[str, Any], declared: Collection[str]) -> None:
    """Remove the field that DQN had, unless the class that takes this state has `declared` one of that name."""
    if "_target_period" not in declared:
        model.pop("_target_period", None)
