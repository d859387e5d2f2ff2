"""Telling the user's own runs from those from elsewhere, and which of the things that a run names need trust.

Anyone can write a run's folder, so nothing in it proves whose it is. Training therefore leaves a fingerprint of what
the run names in the user's home, and a run is the user's own if its fingerprint is there.
"""

import functools
import hashlib
import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from basic_model.agents import AGENTS
from basic_model.configuration import local_modules, user_code, variables
from basic_model.configuration.arguments import as_read
from basic_model.configuration.config import ATARI_ID, Config, read_config, shipped_configs
from basic_model.support.files import user_path
from basic_model.training.run_record import RunRecord

# Gymnasium's own, but the first writes where it is told, and the others import what their arguments name.
_UNSAFE_IN_GYMNASIUM = ("RecordVideo", "GymV21Environment", "GymV26Environment")

_log = logging.getLogger(__name__)
# For a home that can't be written to.
_remembered_here: set[Path] = set()


def remember(folder: Path, stored: Config, record: RunRecord) -> None:
    """Note that this user has trained the run, so that it opens without `trust`."""
    with suppress(OSError):
        _leave([_folder_fingerprint(record.working_directory)])
    if not (calls_needing_trust(stored) or any(variables.references_in(stored.data))):
        return
    fingerprints = [*_run_fingerprints(folder, stored, record), *_call_fingerprints(stored).values()]
    try:
        _leave(fingerprints)
    except OSError as error:
        _log.info(
            "%s can't be written (%s), so this run will need --trust to open.", fingerprints[0].parent, error.strerror
        )


def is_own(folder: Path, stored: Config, record: RunRecord) -> bool:
    """Whether this user has trained the run, on this computer."""
    return any(map(_is_there, _run_fingerprints(folder, stored, record)))


def has_trained_in(working_directory: str) -> bool:
    """Whether this user has trained any run from that folder, on this computer."""
    return _is_there(_folder_fingerprint(working_directory))


def own_calls(stored: Config) -> set[str]:
    """The keys of the calls that this user has made in some run, with the same arguments."""
    return {key for key, fingerprint in _call_fingerprints(stored).items() if _is_there(fingerprint)}


def calls_needing_trust(config: Config) -> dict[str, str]:
    """The names, by their keys, but for our agents and networks and for registered environments and wrappers."""
    names = {key: entry[field] for key, entry, field in user_code.named_entries(config.data)}
    return {key: name for key, name in names.items() if not _is_standard(key, name)}


def is_users_file(name: str, folder: Path, record: RunRecord) -> bool:
    """For a run that left no fingerprint: whether `name` is in code that the user put there.

    That is a file at the very path that the run has recorded, which a stranger's can't know, or a module on Python's
    own path. It is never a library's, or within the run's folder.
    """
    place = name.rpartition(":")[0]
    if place.endswith(".py"):
        is_recorded = any(item.path == place for item in record.code.values())
        file = Path(place) if is_recorded else None
    else:
        file = _file_on_own_path(place)
    return file is not None and local_modules.is_users(file) and not file.is_relative_to(folder.resolve())


def what_it_names(config: Config, with_arguments: bool = True) -> list[Any]:
    """All the code that a config would call and the variables that it would read, as JSON data."""
    named: list[Any] = [user_code.references(config.data)]
    named.append({key: text.written for key, text in variables.references_in(config.data)})
    if with_arguments:
        env = config.data["env"]
        train = config.data["train"]
        named += [env.get(name) or None for name in ("name", "kwargs", "wrappers")]
        named += [train.get(name) or None for name in ("eval_env", "callbacks")]
    return _as_json_data(named)


def _run_fingerprints(folder: Path, stored: Config, record: RunRecord) -> list[Path]:
    """A run's two fingerprints. A copy must have the same arguments too; where it was trained, they may be edited."""
    anywhere = what_it_names(stored)
    in_place = [*what_it_names(stored, with_arguments=False), str(folder.resolve())]
    return [_fingerprint([*named, record.working_directory]) for named in (anywhere, in_place)]


def _call_fingerprints(stored: Config) -> dict[str, Path]:
    """A fingerprint for each call of the user's code with its arguments, by the key of its setting."""
    fingerprints = {}
    for key, entry, field in user_code.named_entries(stored.data):
        arguments = entry.get("kwargs") or None
        if key.endswith("env.name"):
            # Evaluation merges the two.
            arguments = [stored.data["env"].get("kwargs") or None, stored.data["train"].get("eval_env") or None]
        if ":" in entry[field] or not _is_standard(key, entry[field]):
            fingerprints[key] = _fingerprint([user_code.setting_of(key), entry[field], arguments])
    return fingerprints


def _folder_fingerprint(working_directory: str | None) -> Path:
    return _fingerprint(["working directory", working_directory])


def _leave(fingerprints: list[Path]) -> None:
    _remembered_here.update(fingerprints)
    for fingerprint in fingerprints:
        fingerprint.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        fingerprint.touch()


def _fingerprint(data: list[Any]) -> Path:
    """An empty file whose name is the hash of `data`, so that it gives no argument away."""
    text = json.dumps(_as_json_data(data), sort_keys=True)
    home = Path(os.environ.get("XDG_STATE_HOME") or user_path("~/.local/state"))
    return home / "basic-model" / "own-runs" / hashlib.sha256(text.encode()).hexdigest()


def _is_there(fingerprint: Path) -> bool:
    try:
        return fingerprint in _remembered_here or fingerprint.exists()
    except OSError:
        return False


def _as_json_data(data: list[Any]) -> list[Any]:
    """The data as JSON reads it back. That makes all keys text, so that they can be sorted."""
    return json.loads(json.dumps(as_read(data)))


def _is_standard(key: str, name: str) -> bool:
    """Whether a name is of something that we or Gymnasium ship, and that is safe with any arguments."""
    import gymnasium as gym

    module, colon, member = name.rpartition(":")
    if any(unsafe in member for unsafe in _UNSAFE_IN_GYMNASIUM):
        return False
    if ".wrappers." in key and (not colon or f"{module}.".startswith("gymnasium.wrappers.")):
        wrappers = [*gym.wrappers.__all__, *gym.wrappers.vector.__all__]
        return not colon or member in wrappers
    if not colon:
        return True
    if key.endswith("env.name"):
        is_atari = module == "ale_py" and bool(ATARI_ID.search(member))
        if is_atari or (module.startswith("gymnasium.") and any(s.entry_point == name for s in gym.registry.values())):
            return True
    return name in AGENTS.values() or name in _names_in_shipped_configs()


@functools.cache
def _names_in_shipped_configs() -> set[str]:
    names: set[str] = set()
    for path in shipped_configs().values():
        names.update(user_code.references(read_config(path).data).values())
    return {name for name in names if not name.rpartition(":")[0].endswith(".py")}


def _file_on_own_path(module: str) -> Path | None:
    """A module's file, found without importing anything. The folders that we have put on the path don't count."""
    parts = module.split(".")
    if not all(map(str.isidentifier, parts)) or parts[0] == "__main__":
        return None
    file = local_modules.file_of_module(module)
    if file is None:
        return None
    depth = len(parts) if file.name == "__init__.py" else len(parts) - 1
    return None if local_modules.was_added(file.parents[depth]) else file
