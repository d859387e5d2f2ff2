"""Where a `Model` writes its checkpoints, and which one it restores."""

import hashlib
import warnings
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path

import tensorflow.compat.v1 as tf

from basic_model.graph.private_api import is_closed
from basic_model.graph.variables import read_values
from basic_model.storage.checkpoint import Checkpoint, CheckpointError, Snapshot, read_first_whole
from basic_model.storage.checkpoint_folder import CheckpointFolder, best_first
from basic_model.storage.contents import Contents
from basic_model.storage.finding import find_checkpoints

# Gives the checkpoints that a path stands for, newest first.
Finder = Callable[[Path], list[Checkpoint]]


class ModelFolders:
    """The folders that one model has saved to. It holds their locks until `release`."""

    def __init__(self, model_name: str, keep: int) -> None:
        self._model_name = model_name
        self._keep = keep
        # There may be several, as a program can change `model_file` between saves.
        self._folders: dict[Path, CheckpointFolder] = {}

    def save(self, prefix: Path, contents: Contents, score: float | None) -> Checkpoint:
        if prefix not in self._folders:
            self._folders[prefix] = CheckpointFolder(prefix, self._keep)
        if score is not None:
            score = float(score)
        return self._folders[prefix].save(contents, score)

    def check_first_start(self, prefix: Path, will_train: bool) -> None:
        """Refuse to go on without a checkpoint, unless the model is about to write its first."""
        folder = prefix.parent.absolute()
        if self._folders:
            raise CheckpointError(f"The checkpoints that {self._model_name!r} has saved are gone from {folder}.")
        if not will_train:
            raise CheckpointError(
                f"There is no checkpoint in {folder}, so {self._model_name!r} would keep its untrained weights. Check "
                "model_root_dir and the working directory; or, if this is the start of its training, pass save=True."
            )
        if others := find_checkpoints(folder):
            raise CheckpointError(
                f"{folder} has no checkpoint called {prefix.name}, but it has {others[0].prefix.name}. To load that, "
                "give its path to restore(). To start afresh, leave restore() out."
            )

    def release(self) -> None:
        for folder in self._folders.values():
            folder.release()


def read_checkpoint(find: Finder, path: Path, best: bool, contents: Contents) -> Snapshot:
    """Read the newest intact checkpoint at `path`, or with `best` the one of the highest score."""

    def candidates() -> list[Checkpoint]:
        checkpoints = find(path)
        if not checkpoints:
            raise CheckpointError(f"There is no checkpoint at {path}. Give its folder, or its path without `.index`.")
        if best:
            checkpoints = best_first(checkpoints)
        if not checkpoints:
            raise CheckpointError(f"No checkpoint at {path} has a score. Save with score=, or restore the newest.")
        return checkpoints

    lacks_replay = candidates()[0].lacks_bulk()
    snapshot = read_first_whole(candidates, contents.wanted_names(), not lacks_replay)
    if lacks_replay:
        warnings.warn(
            f"{snapshot.prefix} is restored with an empty replay buffer, as only the newest two keep theirs.",
            stacklevel=3,
        )
    return snapshot


def has_trained_since(
    session: tf.Session, weights: Sequence[tf.Variable], averages: Sequence[tf.Variable]
) -> Callable[[], bool]:
    """Make a function that tells whether the weights have changed since this call.

    Swapping them for their moving averages doesn't count. The function keeps nothing of the model alive.
    """
    known = _digests(session, [*weights, *averages])
    session_reference = weakref.ref(session)
    references = [weakref.ref(variable) for variable in weights]

    def has_trained() -> bool:
        session = session_reference()
        if session is None or is_closed(session):
            return False
        return not _digests(session, [reference() for reference in references]) <= known

    return has_trained


def _digests(session: tf.Session, variables: Sequence[tf.Variable]) -> set[bytes]:
    numbers = [variable for variable in variables if variable.dtype.base_dtype != tf.string]
    return {hashlib.sha256(value.tobytes()).digest() for value in read_values(session, numbers)}


def accept_bare_prefix(saver: tf.train.Saver) -> None:
    """Let `saver.restore` take a prefix without a number, such as `model_file`, and load its newest checkpoint."""
    restore = saver.restore

    def restore_newest(sess: tf.Session, save_path: str) -> None:
        if save_path and not Checkpoint(Path(save_path)).exists():
            found = find_checkpoints(Path(save_path))
            if found:
                save_path = str(found[0].prefix)
        restore(sess, save_path)

    saver.restore = restore_newest
