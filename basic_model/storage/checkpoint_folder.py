"""A folder of numbered checkpoints, each whole or absent, with one process writing to it."""

import math
import os
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path

import tensorflow.compat.v1 as tf

from basic_model.storage.checkpoint import BULK, INDEX, MANIFEST, PART, Checkpoint, Label
from basic_model.storage.contents import Contents
from basic_model.storage.finding import LISTING, listed_names, series_of
from basic_model.support import files
from basic_model.support.errors import SaveError
from basic_model.support.folder_lock import FolderLock, lock_folder

# So many of a line's newest checkpoints keep their bulk arrays.
_KEEP_BULK = 2
# The Models of one process share a folder's lock, so it doesn't keep them apart.
_one_save_at_a_time = threading.Lock()


def best_first(checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    """The checkpoints whose scores count, from the highest. Of equal ones, the newer comes first."""
    scores: dict[Checkpoint, float] = {}
    for checkpoint in sorted(checkpoints, key=lambda item: item.number, reverse=True):
        label = checkpoint.label()
        if label and label.score is not None:
            scores[checkpoint] = label.score
        if label and label.outranks_earlier:
            break
    return sorted(scores, key=lambda checkpoint: -scores[checkpoint])


class CheckpointFolder:
    """Saves `prefix-1`, `prefix-2`, …. Of the model's line of training it keeps the `keep` newest and the best."""

    def __init__(self, prefix: Path, keep: int) -> None:
        self._prefix = prefix.absolute()
        self._folder = self._prefix.parent
        self._drafts = self._folder / ".draft"
        self._keep = keep
        self._lock: FolderLock | None = None

    def save(self, contents: Contents, score: float | None = None, outranks_earlier: bool = False) -> Checkpoint:
        """Add a checkpoint, and retire old ones. With `outranks_earlier`, the scores of those before stop counting."""
        state = contents.state()
        if score is not None and not math.isfinite(score):
            score = None
        with _one_save_at_a_time:
            self._lock = self._lock or lock_folder(self._folder, shared=True)
            try:
                earlier = series_of(self._prefix)
                self._clear_leftovers(earlier)
                line = contents.lineage.line_after(earlier)
                draft = self._new_draft(earlier)
                draft.write(contents.save_variables, state, Label(line, score, outranks_earlier))
                contents.lineage.follow(draft.label())
                saved = self._publish(draft)
                self._retire_old([saved, *earlier], line)
            except (OSError, tf.errors.OpError) as error:
                cause = getattr(error, "strerror", None) or last_cause(error)
                raise SaveError(
                    f"Saving to {self._folder} failed: {cause}. The checkpoint before is kept; make room, or mend "
                    "the folder, and go on from there."
                ) from error
            finally:
                shutil.rmtree(self._drafts, ignore_errors=True)
            return saved

    def release(self) -> None:
        """Let other processes write to the folder."""
        if self._lock:
            self._lock.release()
            self._lock = None

    def _new_draft(self, earlier: list[Checkpoint]) -> Checkpoint:
        number = max([0, *(item.number for item in earlier)]) + 1
        self._drafts.mkdir(parents=True)
        return Checkpoint(self._drafts / f"{self._prefix.name}-{number}")

    def _publish(self, draft: Checkpoint) -> Checkpoint:
        """Move a draft into the folder.

        The manifest moves first, to mark the files as ours to clear, and the index last, to make them count.
        """
        manifest, index = draft.file(MANIFEST), draft.file(INDEX)
        others = [path for path in draft.files() if path not in (manifest, index)]
        for path in [manifest, *others, index]:
            files.sync(path)
        for group in [manifest, *others], [index]:
            for path in group:
                files.move(path, self._folder / path.name)
            files.sync(self._folder)
        return Checkpoint(self._folder / draft.prefix.name)

    def _retire_old(self, series: list[Checkpoint], line: str) -> None:
        """Remove what this line no longer needs. `series` starts with the newest."""
        with_bulk = [item for item in series if item.file(BULK).exists()]
        for checkpoint in _of_line(with_bulk, line)[_KEEP_BULK:]:
            _remove_unless_open(checkpoint.file(BULK))
        own = []
        # Manifests are read only if something may have to go.
        if len(series) > self._keep:
            own = _of_line(series, line)
        wanted = {*own[: self._keep], *best_first(own)[:1]}
        retired = [item for item in reversed(own) if item not in wanted]
        self._write_listing(series, retired)
        self._remove(retired)

    def _write_listing(self, series: list[Checkpoint], retired: list[Checkpoint]) -> None:
        """Write TensorFlow's file `checkpoint`. It goes on listing the checkpoints of other Savers."""
        in_series = dict.fromkeys(item.prefix.name for item in series)
        others = [name for name in listed_names(self._folder) if name not in in_series]
        others = [name for name in others if Checkpoint(self._folder / name).exists()]
        gone = {item.prefix.name for item in retired}
        names = [name for name in reversed([*in_series, *others]) if name not in gone]
        # Relative names, so that `tf.train.latest_checkpoint` still works after the folder has moved.
        listing = tf.train.generate_checkpoint_state_proto("/", names[-1], names)
        files.replace_text(self._folder / LISTING, str(listing))

    def _clear_leftovers(self, series: list[Checkpoint]) -> None:
        """Remove what a crash has left of a save or a removal."""
        shutil.rmtree(self._drafts, ignore_errors=True)
        published = {item.prefix.name for item in series}
        unpublished = []
        # Making a Path for each of many thousands of files is slow.
        for name in os.listdir(self._folder):  # noqa: PTH208
            stem = name.removesuffix(MANIFEST)
            is_of_series = stem != name and stem.rpartition("-")[0] == self._prefix.name
            if name.startswith(f".{LISTING}.") and name.endswith(".tmp"):
                _remove_unless_open(self._folder / name)
            elif is_of_series and stem not in published and not (self._folder / (stem + INDEX)).exists():
                unpublished.append(Checkpoint(self._folder / stem))
        self._remove(unpublished)

    def _remove(self, checkpoints: Sequence[Checkpoint]) -> None:
        """Delete their files in the reverse order of `_publish`, so that a crash leaves only leftovers."""
        if not checkpoints:
            return
        prefixes = {item.prefix.name for item in checkpoints if _remove_unless_open(item.file(INDEX))}
        names = [name for name in os.listdir(self._folder) if PART.search(name)]  # noqa: PTH208
        for name in sorted(names, key=lambda name: name.endswith(MANIFEST)):
            prefix = PART.sub("", name)
            if prefix in prefixes and not _remove_unless_open(self._folder / name):
                # Its manifest stays too, which tells a later save that the leftovers are ours.
                prefixes.remove(prefix)


def _remove_unless_open(path: Path) -> bool:
    """Whether it is gone. Windows can't remove a file that is being read, as by an evaluation. A later save will."""
    try:
        path.unlink(missing_ok=True)
    except PermissionError:
        return False
    return True


def _of_line(checkpoints: list[Checkpoint], line: str) -> list[Checkpoint]:
    return [item for item in checkpoints if (label := item.label()) and label.line == line]


def last_cause(error: Exception) -> str:
    """The line of an error that tells its cause. TensorFlow puts a stack before that, and a node's name after it."""
    lines = [line.strip() for line in str(error).splitlines()]
    return next((line for line in reversed(lines) if line and not line.startswith(("[[", "File "))), repr(error))
