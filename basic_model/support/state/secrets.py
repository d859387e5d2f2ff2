"""Keeping the values of environment variables out of snapshots, which name the variable in their place."""

import functools
import hashlib
import os
import re
from collections.abc import Mapping
from typing import Any

from basic_model.support.errors import InputError
from basic_model.support.state.records import SECRET, Record

# A shorter value is no secret, and would match parts of other words.
SHORTEST_SECRET = 6

_NAME_OF_A_SECRET = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH|COOKIE|(^|_)PIN$", re.IGNORECASE)
_NUMBER = re.compile(r"[\d.,:e_-]+")
# Under any other name, these are taken for what they seem: a short value, a path, some words or a number.
_ORDINARY_VALUE = re.compile(r".{,7}|([/~.]|[A-Za-z]:\\).*|[A-Za-z_ -]+|" + _NUMBER.pattern)

_read_by_configs: dict[str, str] = {}


class MissingSecretError(InputError):
    """The variable that a snapshot names isn't as it was."""


def note_read_by_config(name: str, value: str) -> None:
    """Count a variable that a config has read as a secret, even on a worker whose environment lacks it.

    A number is taken for a setting, unless the variable's name suggests a secret.
    """
    if _NAME_OF_A_SECRET.search(name) or not _NUMBER.fullmatch(value):
        _read_by_configs[name] = value


def known_secrets() -> dict[str, str]:
    """The secrets, by their variables' names. The longest comes first, as it may hold another."""
    found = {name: value for name, value in os.environ.items() if _may_be_secret(name, value)} | _read_by_configs
    longest_first = sorted(found.items(), key=lambda item: -len(item[1]))
    return {name: value for name, value in longest_first if len(value) >= SHORTEST_SECRET}


def concealed(value: Any, secrets: Mapping[str, str]) -> Any:
    """Plain data with a `Record` in place of each text that holds one of the `secrets`."""
    if type(value) in (list, tuple):
        return type(value)(concealed(item, secrets) for item in value)
    if type(value) is dict:
        return {key: concealed(item, secrets) for key, item in value.items()}
    if type(value) not in (str, bytes):
        return value
    for name, secret in secrets.items():
        pieces = value.split(secret if type(value) is str else os.fsencode(secret))
        if len(pieces) > 1:
            digest = None if name in _read_by_configs else _digest(name, secret)
            pieces = concealed(pieces, secrets)
            return Record(SECRET, variable=name, digest=digest, pieces=pieces, is_bytes=type(value) is bytes)
    return value


def revealed(value: Any) -> Any:
    """The reverse of `concealed`. Raises a MissingSecretError."""
    if type(value) in (list, tuple):
        return type(value)(map(revealed, value))
    if type(value) is dict:
        return {key: revealed(item) for key, item in value.items()}
    if not isinstance(value, Record):
        return value
    secret = _secret(value.details["variable"], value.details["digest"])
    pieces = revealed(value.details["pieces"])
    return os.fsencode(secret).join(pieces) if value.details["is_bytes"] else secret.join(pieces)


def _secret(name: str, digest: str | None) -> str:
    """The value of a variable that a snapshot names.

    One that a config has read may have changed. Any other must match the digest, or a stranger's checkpoint could have
    any variable read.
    """
    if name in _read_by_configs:
        return _read_by_configs[name]
    if name in os.environ and _digest(name, os.environ[name]) == digest:
        return os.environ[name]
    raise MissingSecretError(f"held {name}, which is unset or has changed")


def _may_be_secret(name: str, value: str) -> bool:
    return bool(_NAME_OF_A_SECRET.search(name)) or not _ORDINARY_VALUE.fullmatch(value)


@functools.cache
def _digest(name: str, secret: str) -> str:
    """A slow hash, as for a password."""
    return hashlib.scrypt(os.fsencode(secret), salt=os.fsencode(name), n=2**14, r=8, p=1, dklen=16).hex()
