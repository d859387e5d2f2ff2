"""A run's folder: its config, and the record of the code and libraries that it ran on."""

import functools
import itertools
import json
import logging
import operator
import platform
import re
import shlex
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any, cast

from basic_model.configuration import neighbours, user_code
from basic_model.configuration.config import Config, read_stored_config
from basic_model.configuration.yaml_writer import save_args
from basic_model.support.errors import InputError
from basic_model.support.files import StrPath, replace_text, user_path
from basic_model.support.folder_lock import LOCK_FILE, lock_folder

CONFIG = "config.yaml"
RECORD = "run.json"
LOG = "log.txt"
CHECKPOINTS = "ckpt"  # their prefix
_RUNS = Path("runs")
_OUR_FILES = re.compile(r"config\.yaml|run\.json|args\.yaml|log\.txt|checkpoint|ckpt[-.].*|events\.out\.tfevents\..*")
_LIBRARIES = ("basic-model", "tensorflow", "gymnasium", "numpy")

_log = logging.getLogger(__name__)


@contextmanager
def new_run_folder(run_dir: StrPath | None, name: str) -> Iterator[Path]:
    """Hold a folder with no run yet: `run_dir`, or `runs/<name>-<number>`. A run that fails to start leaves none."""
    wanted = _RUNS if run_dir is None else user_path(run_dir)
    made = [path for path in (wanted, *wanted.parents) if not path.exists()]
    folder = wanted
    if run_dir is None:
        made.insert(0, folder := next_free(name))
    _refuse_if_taken(folder)
    lock, is_unstarted = lock_folder(folder), False
    try:
        _refuse_if_taken(folder)
        try:
            yield folder
        finally:
            if is_unstarted := not (folder / CONFIG).exists():
                clear_unstarted(folder)
    finally:
        lock.release()
        with suppress(OSError):
            if is_unstarted:
                (folder / LOCK_FILE).unlink(missing_ok=True)  # only now, as Windows can't remove an open file
                for path in made:
                    path.rmdir()


def clear_unstarted(folder: Path) -> None:
    """Remove what a run left that ended before it had a config, and so before its first step."""
    for path in _our_files(folder):
        path.unlink(missing_ok=True)


def _refuse_if_taken(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Choose a folder for the run.")
    if (folder / RECORD).exists():
        command = f"basic-model resume {shlex.quote(str(folder))}"
        raise InputError(f"{folder} already holds a run. Resume it with `{command}`, or choose another folder.")
    if found := _our_files(folder):
        raise InputError(f"{folder} already holds {found[0].name}, which a run would change. Choose another folder.")


def stored_config(folder: Path) -> Config:
    if not (folder / CONFIG).is_file():
        inside = sorted(path.parent for path in folder.glob(f"*/{RECORD}"))
        advice = f"Did you mean {inside[-1]}?" if inside else "Give the folder that `train` printed."
        if folder.name.startswith(f"{CHECKPOINTS}-") and (folder.parent / CONFIG).is_file():
            raise InputError(
                f"A run resumes from its newest checkpoint, so give its folder, {folder.parent}. To start from "
                f"{folder.name}, train a new run with train.init_from={shlex.quote(str(folder))}."
            )
        raise InputError(
            f"{folder} isn't a run: {f'it has no {CONFIG}' if folder.is_dir() else 'no such folder'}. {advice}"
        )
    return read_stored_config(folder / CONFIG)


def store(folder: Path, sections: Mapping[str, Any]) -> None:
    """The config goes last: a folder is a run from the moment that it has one."""
    files = user_code.referenced_files(sections)
    record = {
        "versions": _versions(),
        "code": {
            key: {"path": str(path), "sha256": user_code.running_hash(path), "neighbours": _neighbour_hashes(path)}
            for key, path in files.items()
        },
        "working_directory": (_record(folder).get("working_directory") or str(Path.cwd())) if files else None,
    }
    replace_text(folder / RECORD, json.dumps(record, indent=1) + "\n")
    save_args(sections, filename=folder / CONFIG)


def admit_code(folder: Path, config: Config, section: str) -> None:
    """Say which of the user's files a stored run is about to import for a section, and refuse what it must not."""
    record = _record(folder)
    files = user_code.referenced_files(config.data)
    files = {key: path for key, path in files.items() if key.removeprefix("train.eval_").startswith(section)}
    for key, path in files.items():
        setting = user_code.setting_of(key)
        example = _naming_anew(config, setting, path)
        if not path.is_file():
            raise InputError(f"The run's {setting} is in {path}, which is gone. If it moved, add {setting}={example}.")
        if path.resolve().is_relative_to(folder.resolve()) and not config.is_overridden(setting):
            raise InputError(
                f"The run's {setting} is in {path}. Code inside a run folder is never imported unasked: "
                f"if you trust it, add {setting}={example}."
            )
        _log.info("Importing %s from %s", setting, path)
        then = record.get("code", {}).get(key, {})
        hashes = [(path, then.get("sha256"))]
        hashes += [
            (file, then.get("neighbours", {}).get(name)) for name, file in neighbours.neighbours_of(path).items()
        ]
        for file in [file for file, old in hashes if old not in (None, user_code.file_hash(file))]:
            warnings.warn(f"{file} has changed since this run last trained.", stacklevel=1)
    origin = record.get("working_directory")
    if files and origin and not Path(origin).resolve().is_relative_to(folder.resolve()):
        neighbours.make_importable(Path(origin))


def warn_of_other_versions(folder: Path) -> None:
    then, now = _record(folder).get("versions", {}), _versions()
    if changes := [f"{name} {then[name]} is now {now[name]}" for name in now if then.get(name, now[name]) != now[name]]:
        warnings.warn(f"Since this run last trained, {', '.join(changes)}. The last digits may differ.", stacklevel=1)


def next_free(name: str) -> Path:
    for number in itertools.count(1):
        folder = _RUNS / f"{name}-{number}"
        try:
            folder.mkdir(parents=True)  # making it is what reserves it
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(f"{folder} can't be made: {error.strerror}. Choose a folder with --run-dir.") from None
        return folder
    raise AssertionError


def _naming_anew(config: Config, setting: str, path: Path) -> str:
    """The override's value for a shell. A list is replaced whole, so it has every entry with its `kwargs`."""
    moved = user_code.with_files_moved(config.data, lambda file: Path("path/to", file.name) if file == path else file)
    value = functools.reduce(operator.getitem, setting.split("."), cast(Any, moved))
    return shlex.quote(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _neighbour_hashes(path: Path) -> dict[str, str]:
    return {name: user_code.file_hash(file) for name, file in neighbours.neighbours_of(path).items()}


def _our_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if _OUR_FILES.fullmatch(path.name)) if folder.is_dir() else []


def _record(folder: Path) -> dict[str, Any]:
    """It only informs, so a run without a readable one still loads."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        files = {
            key: {"sha256": entry["sha256"], "neighbours": dict(entry.get("neighbours", {}))}
            for key, entry in record.get("code", {}).items()
        }
        origin = record.get("working_directory")
        return {
            "versions": dict(record.get("versions", {})),
            "code": files,
            "working_directory": origin and str(origin),
        }
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return {}


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
