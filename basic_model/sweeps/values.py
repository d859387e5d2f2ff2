"""The values that a sweep is given for each setting: a list such as `0.9,0.99`, or a range such as `1e-5..1e-2:log`."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from basic_model.configuration.arguments import as_comparable, from_python
from basic_model.configuration.config import Overrides
from basic_model.configuration.object_reference import with_unique_names
from basic_model.configuration.yaml_reader import parse_yaml
from basic_model.support.errors import InputError

MAX_TRIALS = 1000
SEED = "train.seed"

# The values of each dotted key. A range is still one text.
Grid = dict[str, list[Any]]
# One value for each dotted key.
Choice = dict[str, Any]

_NUMBER = r"\s*([-+]?(?:\d[\d_]*(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)\s*"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}(?::\s*(\w+))?")


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, from which a search draws on a `linear` or a `log` scale."""

    low: float
    high: float
    scale: str
    is_whole: bool


def read_grid(overrides: Overrides) -> Grid:
    """Read `['agent.gamma=0.9,0.99']` or `{'agent.gamma': [0.9, 0.99]}`."""
    if isinstance(overrides, str):
        overrides = [overrides]
    grid = {}
    if isinstance(overrides, Mapping):
        for key, values in overrides.items():
            if isinstance(values, np.ndarray):
                values = values.tolist()
            if not isinstance(values, list | tuple):
                values = [values]
            grid[key] = with_unique_names([from_python(value, key) for value in values])
    else:
        for override in overrides:
            key, _, text = (part.strip() for part in override.partition("="))
            grid[key] = parse_yaml(f"[{text}]", f"The override {key}", config_key=key)
    for key, values in grid.items():
        distinct = {json.dumps(as_comparable(value)) for value in values}
        if not values or len(distinct) < len(values):
            raise InputError(f"{key} needs values that differ, with no spaces between: agent.gamma=0.9,0.99.")
    return grid


def fixed_in(grid: Grid) -> Choice:
    """The keys that have a single value, and so are ordinary overrides."""
    return {key: values[0] for key, values in grid.items() if len(values) == 1}


def range_in(value: object) -> Range | None:
    """The range that `value` spells, if it does. It is of whole numbers if both ends are written so."""
    if not (isinstance(value, str) and (match := _RANGE.fullmatch(value))):
        return None
    low, high, scale = match.groups()
    is_whole = all(end.lstrip("+-").replace("_", "").isdecimal() for end in (low, high))
    return Range(float(low), float(high), scale or "linear", is_whole)


def keys_with_ranges(grid: Grid) -> list[str]:
    """The keys that have a range among their values."""
    return [key for key, values in grid.items() if any(map(range_in, values))]
