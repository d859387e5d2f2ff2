"""`agent.own_settings` for a config from formats 1 to 3, which don't record it.

A user's subclass may have declared a setting before one of our base classes got a setting of the same name. The stored
value was meant for the user's code alone, and must not switch on our feature.
"""

import inspect
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any

# The settings that each of our classes gained, by the name of the class.
_NEW_IN_0_2 = {"AgentSettings": ["critic_hidden"], "OffPolicySettings": ["hindsight"], "PPOSettings": ["target_kl"]}
_NEW_IN_0_3 = {
    "OffPolicySettings": ["sequence_length", "burn_in"],
    "MemorySettings": ["memory"],
    "DQNSettings": ["quantiles"],
    "TRPOSettings": ["kl_decay"],
}


def with_own_settings(values: Mapping[str, Any], agent_class: Any) -> dict[str, Any]:
    """The `agent` section of a stored config, with the `own_settings` that its release went by."""
    if "own_settings" in values:
        return dict(values)
    settings_class = agent_class.Settings
    declared = {name for cls in _users_classes(settings_class) for name in inspect.get_annotations(cls)}
    own = [name for name in _gained(settings_class, _NEW_IN_0_3) if name in declared]
    # Release 0.2 left one of these to a subclass only if that also read it. Otherwise it was just a new default.
    read = set(_words_in_methods(agent_class))
    own += [name for name in _gained(settings_class, _NEW_IN_0_2) if name in declared and name in read]
    if not own:
        return dict(values)
    return {**values, "own_settings": own}


def _gained(settings_class: type, by_class: Mapping[str, list[str]]) -> list[str]:
    return [name for cls in settings_class.__mro__ if _is_ours(cls) for name in by_class.get(cls.__name__, [])]


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("basic_model.")


def _users_classes(cls: type) -> list[type]:
    return [base for base in cls.__mro__ if not _is_ours(base)]


def _words_in_methods(agent_class: type) -> Iterator[str]:
    for cls in _users_classes(agent_class):
        for method in filter(inspect.isfunction, vars(cls).values()):
            yield from _words_in(inspect.unwrap(method).__code__)


def _words_in(code: CodeType) -> Iterator[str]:
    """The attribute names and the strings in a function, and in the functions within it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words_in(constant)
        elif isinstance(constant, str):
            yield constant
