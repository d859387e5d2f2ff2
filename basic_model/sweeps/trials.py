"""What a grid and a search have in common: the folder, and each trial as an ordinary run in it."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from basic_model import runs
from basic_model.configuration import neighbours, user_code
from basic_model.configuration.argument_forms import as_lists
from basic_model.configuration.config import ConfigSource, read_config
from basic_model.configuration.sections import TrainSettings
from basic_model.configuration.settings import parse_settings
from basic_model.support.errors import InputError
from basic_model.support.files import StrPath, replace_text, user_path
from basic_model.support.folder_lock import lock_folder
from basic_model.training import run_folder
from basic_model.training.callback import Callback
from basic_model.training.config import RunConfig

RECORD = "sweep.json"
_SCORE = "sweep/return"

_log = logging.getLogger(__name__)


def checked_config(source: ConfigSource, settings: Mapping[str, Any]) -> RunConfig:
    config = read_config(source, {"train.threads": 1, **settings})
    neighbours.make_importable(Path.cwd())
    user_code.forget_edited_files(config.data)
    return RunConfig.checked(config)


@contextmanager
def sweep_folder(run_dir: StrPath | None, name: str, record: Any, keys: Iterable[str], count: int) -> Iterator[Path]:
    """Hold a folder that is new, or has the sweep that `record` describes."""
    folder = run_folder.next_free(name) if run_dir is None else user_path(run_dir)
    lock = lock_folder(folder)
    try:
        _claim(folder, record)
        _write_board_columns(folder, keys)
        _log.info("Sweeping %d trials. If it is stopped, repeat it with --run-dir %s", count, folder)
        yield folder.absolute()
    finally:
        lock.release()


def enter_node(folder: Path, working_directory: Path) -> None:
    if not (folder / RECORD).exists():
        raise InputError(f"This node can't see {folder}. Put the sweep on a disk that all nodes share.")
    neighbours.make_importable(working_directory)


def scored_run(sections: Mapping[str, Any], run_dir: Path, callbacks: Sequence[Callback] = ()) -> float:
    """Train or resume it, and return the mean greedy return of its last checkpoint."""
    objects = user_code.objects_as_overrides(sections)
    if (run_dir / run_folder.CONFIG).exists():
        result = runs.resume(run_dir, objects, callbacks=callbacks)
    else:
        run_folder.clear_unstarted(run_dir)
        result = runs.train(sections, run_dir=run_dir, callbacks=callbacks)
    settings = parse_settings(TrainSettings, run_folder.stored_config(run_dir).data["train"])
    score = runs.evaluate(run_dir, objects, episodes=settings.eval_episodes).mean_return
    from basic_model.storage import summaries

    with closing(summaries.open_writer(run_dir)) as writer:
        summaries.write_scalars(writer, {_SCORE: score}, min(result.step, settings.steps))
    return score


def _claim(folder: Path, record: Any) -> None:
    """A grid's record has an entry for each trial, so a grid may grow."""
    text = json.dumps(as_lists(record), indent=1, sort_keys=True) + "\n"
    if (folder / run_folder.RECORD).exists():
        raise InputError(f"{folder} holds a run. Choose another folder.")
    try:
        then, now = json.loads((folder / RECORD).read_bytes()) if (folder / RECORD).exists() else {}, json.loads(text)
        changes = [change for name, value in then.items() for change in _changes(name, value, now.get(name))]
    except (ValueError, AttributeError):
        changes = [f"{RECORD} is damaged"]
    if changes:
        advice = "Repeat that one's arguments, or choose another folder."
        raise InputError(f"{folder} holds another sweep: {changes[0]}. {advice}")
    replace_text(folder / RECORD, text)


def _changes(key: str, then: Any, now: Any) -> Iterator[str]:
    if isinstance(then, dict) and isinstance(now, dict):
        for name in then | now:
            yield from _changes(f"{key}.{name}", then.get(name), now.get(name))
        yield from (f"only one of the two has {key}.{name}" for name in sorted(then.keys() ^ now.keys()))
    elif json.dumps(then) != json.dumps(now):
        yield f"this one lacks its {key}" if now is None else f"{key} was {then!r:.200}, and is {now!r:.200}"


def _write_board_columns(folder: Path, keys: Iterable[str]) -> None:
    from basic_model.storage import summaries

    with closing(summaries.open_writer(folder)) as writer:
        settings = dict.fromkeys(".".join(key.split(".")[:2]) for key in keys)
        summaries.write_experiment(writer, list(settings), [_SCORE, "episode/return"])
