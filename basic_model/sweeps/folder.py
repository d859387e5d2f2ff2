"""A sweep's folder. It holds a run for each trial, and a description so that no other sweep goes on there."""

import functools
import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from basic_model.cluster.tuning import Outcome, Task, run_tasks
from basic_model.configuration import local_modules
from basic_model.configuration.arguments import as_comparable
from basic_model.configuration.nested import map_leaves
from basic_model.storage import migrations
from basic_model.support.errors import InputError, OutOfTimeError
from basic_model.support.files import StrPath, replace_text, user_path
from basic_model.support.folder_lock import lock_folder
from basic_model.sweeps.time_limit import SweepClock
from basic_model.tools.results.ranking import SWEEP_SCORE
from basic_model.training import run_folder
from basic_model.training.config import RunConfig
from basic_model.training.continuing import has_moved

DESCRIPTION = "sweep.json"
# These settings of `train` may differ from one start of a sweep to the next.
_OF_ONE_START = ("time_limit", "trackers", "device")
# These settings hold the path of another run, which may move with the project.
_NAMING_A_RUN = (".train.init_from", ".env.opponents", ".train.eval_env.opponents")
# What comes before the file's name in a reference such as `/home/me/envs.py:Maze`.
_FOLDER_OF_CODE = re.compile(r"^.*[/\\](?=[^/\\]+\.py:[^/\\]+$)")

_log = logging.getLogger(__name__)


@contextmanager
def sweep_folder(
    run_dir: StrPath | None, name: str, description: Mapping[str, object], keys: Iterable[str], count: int
) -> Iterator[Path]:
    """Hold `run_dir`, or a new folder that is called `name`, for a sweep of `count` trials that varies `keys`.

    To go on in a folder, the `description` must be the same as before. It may have more entries, so a grid may grow.
    """
    folder = run_folder.next_free(name) if run_dir is None else user_path(run_dir)
    lock = lock_folder(folder)
    try:
        _claim(folder, json.dumps(_lasting(as_comparable(description)), indent=1, sort_keys=True) + "\n")
        _write_board_columns(folder, keys)
        _log.info("Sweeping %d trials. If it is stopped, repeat it with --run-dir %s", count, folder)
        yield folder.absolute()
    finally:
        lock.release()


def run_in_folder(
    folder: Path, tasks: Mapping[str, Task], address: str | None, clock: SweepClock, configs: Sequence[RunConfig]
) -> dict[str, Outcome]:
    """Run each trial's task on Ray, and give the outcomes under the same names. `configs` tell what they need.

    Raises:
        OutOfTimeError: The time limit has left some of them unfinished.
    """
    on_nodes: dict[str, Task] = {}
    for name, task in tasks.items():
        # The first always starts, so that each start of the sweep gets further.
        own_clock = clock if on_nodes else None
        on_nodes[name] = functools.partial(_run_on_node, task, folder, Path.cwd(), own_clock)
    outcomes = run_tasks(on_nodes, address, configs)

    late = [outcome for outcome in outcomes.values() if str(outcome.error).startswith(OutOfTimeError.__name__)]
    if late:
        raise OutOfTimeError(f"Out of time, with {len(late)} of the trials to go. Repeat it with --run-dir {folder}")
    return outcomes


def _run_on_node(task: Task, folder: Path, working_directory: Path, clock: SweepClock | None) -> float:
    if clock:
        clock.check_start()
    if not (folder / DESCRIPTION).exists():
        raise InputError(f"This node can't see {folder}. Put the sweep on a disk that all nodes share.")
    local_modules.make_importable(working_directory)
    return task()


def _lasting(description: dict[str, Any]) -> dict[str, Any]:
    """Remove the settings that may differ between starts. Each entry is a config's sections, or a search's grid."""
    for entry in description.values():
        for name in _OF_ONE_START:
            entry.get("train", {}).pop(name, None)
            entry.pop(f"train.{name}", None)
    return description


def _claim(folder: Path, description: str) -> None:
    """Write the sweep's description, unless the folder holds a run or another sweep."""
    if (folder / run_folder.RECORD).exists():
        raise InputError(f"{folder} holds a run. Choose another folder.")
    file = folder / DESCRIPTION
    if file.exists():
        new = migrations.sweep_description(json.loads(description))
        try:
            old = migrations.sweep_description(json.loads(file.read_bytes()))
            changes = [change for name, value in old.items() for change in _changes(name, value, new.get(name))]
        except (ValueError, AttributeError):
            changes = [f"{DESCRIPTION} is damaged"]
        if changes:
            advice = "Repeat that one's arguments, or choose another folder."
            raise InputError(f"{folder} holds another sweep: {changes[0]}. {advice}")
    replace_text(file, description)


def _changes(key: str, old: object, new: object) -> Iterator[str]:
    """Describe each difference between the stored and the new value of a dotted key."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _changes(f"{key}.{name}", old.get(name), new.get(name))
        for name in sorted(old.keys() ^ new.keys()):
            yield f"only one of the two has {key}.{name}"
    elif new is None and old is not None:
        yield f"this one lacks its {key}"
    elif _without_folders(old) != _without_folders(new):
        is_moved_run = key.endswith(_NAMING_A_RUN) and has_moved(old, new)
        if not is_moved_run:
            yield f"{key} was {old!r:.200}, and is {new!r:.200}"


def _without_folders(data: Any) -> str:
    """`data` as a text that names each file of code without its folder, and so stays the same if a project moves."""
    return json.dumps(
        map_leaves(lambda value: _FOLDER_OF_CODE.sub("", value) if isinstance(value, str) else value, data)
    )


def _write_board_columns(folder: Path, keys: Iterable[str]) -> None:
    from basic_model.storage import summaries

    # TensorBoard has a column for each whole setting, such as `env.kwargs`.
    settings = dict.fromkeys(".".join(key.split(".")[:2]) for key in keys)
    with closing(summaries.open_writer(folder)) as writer:
        summaries.write_experiment(writer, list(settings), [SWEEP_SCORE, "episode/return"])
