"""Critics are stored stacked or one by one, as they were built. Either way they load into the other."""

import re
from collections.abc import Iterable, Mapping
from itertools import count, takewhile

import numpy as np

_STACKED = re.compile(r"(?P<scope>.*)/(?:dense_(?P<depth>\d+)|q)/(?P<rest>(?P<kind>kernel|bias)(?:/.*)?)")
_SEPARATE = re.compile(
    r"(?P<scope>.*)_(?P<index>\d+)/(?P<layer>dense(?:_\d+)?|q)/(?P<rest>(?P<kind>kernel|bias)(?:/.*)?)"
)


def restacked(saved: Mapping[str, np.ndarray], wanted: Iterable[str]) -> dict[str, np.ndarray]:
    """`saved`, with each of `wanted` that it has only in the other layout in place of what that is made from."""
    result, used = dict(saved), set[str]()
    for name in [name for name in wanted if name not in saved]:
        if (one := _SEPARATE.fullmatch(name)) and int(one["index"]) < len(saved.get(stack := _stack_name(one), ())):
            part = saved[stack][int(one["index"])]
            result[name] = part.reshape(-1) if one["kind"] == "bias" else part
            used.add(stack)
        elif (several := _STACKED.fullmatch(name)) and (parts := _part_names(several, saved)):
            result[name] = np.stack([np.atleast_2d(saved[part]) for part in parts])
            used.update(parts)
    return {name: value for name, value in result.items() if name not in used}


def may_be_restacked(name: str) -> bool:
    return bool(_STACKED.fullmatch(name) or _SEPARATE.fullmatch(name))


def _stack_name(separate: re.Match[str]) -> str:
    layer = "dense_0" if separate["layer"] == "dense" else separate["layer"]
    return f"{separate['scope']}/{layer}/{separate['rest']}"


def _part_names(stacked: re.Match[str], saved: Mapping[str, np.ndarray]) -> list[str]:
    layer = {None: "q", "0": "dense"}.get(stacked["depth"], f"dense_{stacked['depth']}")
    names = (f"{stacked['scope']}_{index}/{layer}/{stacked['rest']}" for index in count())
    parts = list(takewhile(saved.__contains__, names))
    return parts if len({saved[part].shape for part in parts}) == 1 else []
