"""The plain attributes of an agent whose `act` is Python, which evaluation must leave alone and workers need."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from basic_model.rl.agent import Agent
from basic_model.support.seeds import Stream, derived_seed
from basic_model.support.state import fields, records
from basic_model.support.state.records import Record
from basic_model.support.state.restorer import is_handle
from basic_model.support.stateful import partial_snapshot, restore_partial

# The parts of a snapshot, each under `<kind>:<name>`, so that those of two copies of an agent can be merged.
Entries = dict[str, Any]
_FIELD, _ATTRIBUTE, _WITHIN = "field", "attribute", "within"


class OwnAttributes:
    """Copies and restores the attributes that a subclass keeps in Python, but not the base classes', such as replay."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        ours = [base for base in type(agent).__mro__ if base.__module__.startswith("basic_model.")]
        self._left_out = {key for base in ours for key in fields.declared_keys(base).values()}
        self._at_first = self._entries()

    def changed(self) -> Entries:
        """The attributes that have changed since this object was made."""
        return _differing(self._entries(), self._at_first)

    def put(self, changed: Entries) -> None:
        """Make the agent as it was when this object was made, but for these entries."""
        self._restore(self._at_first | changed)

    def reseed(self, seed: int) -> None:
        bits = self._agent.rng.bit_generator
        bits.state = type(bits)(derived_seed(seed, Stream.AGENT)).state

    @contextmanager
    def set_aside(self, seed: int) -> Iterator[None]:
        """In this block `rng` draws from `seed`. Afterwards that and all the attributes are as they were."""
        rng: np.random.Generator = self._agent.rng
        rng_state = rng.bit_generator.state
        before = self._entries()
        self.reseed(seed)
        try:
            yield
        finally:
            rng.bit_generator.state = rng_state
            after = self._entries()
            if after.keys() != before.keys() or _differing(after, before):
                self._drop_added(after, before)
                self._restore(before)

    def _entries(self) -> Entries:
        state = partial_snapshot(self._agent, self._left_out)
        within = dict(state.pop(records.CHANGES, {}))
        kinds = {_FIELD: state, _ATTRIBUTE: within.pop("self", {}), _WITHIN: within}
        return {f"{kind}:{name}": value for kind, values in kinds.items() for name, value in values.items()}

    def _restore(self, entries: Entries) -> None:
        changes = {"self": Record(records.CHANGE, _of_kind(entries, _ATTRIBUTE)), **_of_kind(entries, _WITHIN)}
        restore_partial(self._agent, {**_of_kind(entries, _FIELD), records.CHANGES: changes})

    def _drop_added(self, after: Entries, before: Entries) -> None:
        """Delete the attributes that were added meanwhile, except for handles such as functions."""
        for name, value in _of_kind(after, _ATTRIBUTE).items():
            if f"{_ATTRIBUTE}:{name}" not in before and not is_handle(value):
                delattr(self._agent, name)


def _of_kind(entries: Entries, kind: str) -> dict[str, Any]:
    return {key.removeprefix(f"{kind}:"): value for key, value in entries.items() if key.startswith(f"{kind}:")}


def _differing(entries: Entries, others: Entries) -> Entries:
    return {
        key: value
        for key, value in entries.items()
        if key not in others or pickle.dumps(value) != pickle.dumps(others[key])
    }
