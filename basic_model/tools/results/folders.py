"""Finding the runs and the plain Models that some paths stand for."""

import glob
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from basic_model.configuration.yaml_reader import read_mapping
from basic_model.support.errors import InputError
from basic_model.support.files import StrPath, user_path
from basic_model.training.run_folder import CONFIG, LOG
from basic_model.training.run_record import RECORD

# A plain Model writes it beside its logs.
ARGS = "args.yaml"
# How far above a Model's checkpoints the search for its logs goes.
_LEVELS_TO_SEARCH = 3


def logged_folders(paths: Iterable[StrPath]) -> dict[Path, int]:
    """Each folder with logs that is at or under the `paths`, once, with the index of the first path that holds it."""
    found: dict[Path, int] = {}
    problems = []
    for index, given in enumerate(paths):
        for path in _matches(user_path(given)):
            # A shell's pattern also matches the pictures and configs that lie among the runs.
            if not path.is_dir() and path.name != LOG:
                continue
            try:
                for folder in _logs_under(path if path.is_dir() else path.parent):
                    found.setdefault(folder, index)
            except InputError as error:
                problems.append(error)
    if not found:
        raise problems[0] if problems else InputError("Give the folders of some runs, or a folder above them.")
    for problem in problems:
        warnings.warn(f"Left out: {problem}", stacklevel=1)
    return found


def folders_under(top: Path, is_wanted: Callable[[list[str]], bool]) -> list[Path]:
    """The resolved folders at or under `top` whose files' names are wanted. `run-2` comes before `run-10`."""
    seen = set()
    wanted = []
    for inner, folders, files in os.walk(top, followlinks=True):
        place = Path(inner).resolve()
        # A link may lead in a circle, and a virtual environment has thousands of folders.
        if place in seen or "pyvenv.cfg" in files:
            folders.clear()
        elif is_wanted(files):
            wanted.append(place)
        seen.add(place)
    return sorted(wanted, key=_natural_order)


def has_checkpoints(files: list[str]) -> bool:
    return any(name == "checkpoint" or name.endswith(".index") for name in files)


def stored_args(log_folder: Path) -> dict[str, Any] | None:
    """A plain Model's `args`, or None if it has stored none."""
    if not (log_folder / ARGS).is_file():
        return None
    return read_mapping(log_folder / ARGS).data


def model_folder_of(log_folder: Path) -> Path | None:
    """Where the Model that logs to this folder keeps its checkpoints, if that is known and is there."""
    try:
        args = stored_args(log_folder) or {}
        logs = user_path(Path(args["log_root_dir"], str(args["model_name"])))
        models = user_path(Path(args["model_root_dir"], str(args["model_name"])))
        # The way from one folder to the other holds from any working directory, and after both have moved.
        candidates = [log_folder.resolve() / os.path.relpath(models, logs), models]
        return next((folder.resolve() for folder in candidates if folder.is_dir()), None)
    except (KeyError, TypeError, ValueError, OSError):
        return None


def _matches(path: Path) -> list[Path]:
    """The path itself, or what it matches as a pattern, which neither Python nor Windows' shell expands."""
    if path.exists():
        return [path]
    matches = sorted(map(Path, glob.glob(str(path))), key=_natural_order)  # noqa: PTH207
    if not matches:
        raise InputError(f"{path} holds no run: no such folder. Give the folder that `train` printed, or one above it.")
    return matches


def _logs_under(folder: Path) -> list[Path]:
    if logs := folders_under(folder, _has_logs):
        return logs
    model_folders = folders_under(folder, has_checkpoints)
    if logs := [log for models in model_folders if (log := _log_folder_of(models))]:
        return logs
    if model_folders:
        raise InputError(
            f"{folder} has checkpoints, but no {LOG} of theirs was found. Give the Model's log folder, "
            "log_root_dir/model_name, to which it writes if it is built with log=True."
        )
    raise InputError(f"{folder} holds no run. Give the folder that `train` printed, a Model's, or one above them.")


def _has_logs(files: list[str]) -> bool:
    return RECORD in files or LOG in files


def is_run(folder: Path) -> bool:
    """Whether `train` has made the folder, and not a plain Model, beside whose logs a user may keep any config."""
    if (folder / RECORD).exists():
        return True
    if not (folder / CONFIG).is_file():
        return False
    return {"env", "agent"} <= read_mapping(folder / CONFIG, has_limits=False).data.keys()


def _log_folder_of(model_folder: Path) -> Path | None:
    """A Model's log folder. Checkpoints don't name it, so it is sought nearby, by an `args.yaml` that leads back."""
    for args in _args_near(model_folder):
        if (args.parent / LOG).is_file() and model_folder_of(args.parent) == model_folder:
            return args.parent.resolve()
    return None


def _args_near(model_folder: Path) -> Iterator[Path]:
    name = glob.escape(model_folder.name)
    for base in [*model_folder.parents[:_LEVELS_TO_SEARCH], Path.cwd()]:
        # The top of a disk has too much under it.
        if base != base.parent:
            for pattern in name, f"*/{name}", f"*/*/{name}":
                yield from base.glob(f"{pattern}/{ARGS}")


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))
