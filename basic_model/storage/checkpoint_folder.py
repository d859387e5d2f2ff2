"""A folder of numbered checkpoints, each whole or absent, with one process writing to it."""

import math
import shutil
import threading
from pathlib import Path

import filelock
import tensorflow.compat.v1 as tf

from basic_model.storage.checkpoint import BULK, INDEX, MANIFEST, Checkpoint, find_checkpoints
from basic_model.storage.contents import Contents
from basic_model.support import files
from basic_model.support.errors import SaveError
from basic_model.support.folder_lock import lock_folder

_KEEP_BULK = 2
_one_save_at_a_time = threading.Lock()  # the file lock is shared by the Models of one process


def best_first(checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    """Those that were saved with a score, from the highest; of equal ones, the newer first."""
    scored = [(score, item.number, item) for item in checkpoints if (score := item.score) is not None]
    return [item for _, _, item in sorted(scored, key=lambda entry: entry[:2], reverse=True)]


class CheckpointFolder:
    """Saves `prefix-1`, `prefix-2`, …, and keeps the `keep` newest and the best."""

    def __init__(self, prefix: Path, keep: int) -> None:
        self._prefix = prefix.absolute()
        self._folder = self._prefix.parent
        self._drafts = self._folder / ".draft"
        self._keep = keep
        self._lock: filelock.BaseFileLock | None = None

    def save(self, contents: Contents, score: float | None = None) -> Checkpoint:
        state = contents.state()
        with _one_save_at_a_time:
            self._lock = self._lock or lock_folder(self._folder)
            try:
                self._clear_leftovers()
                number = max([0, *(item.number for item in find_checkpoints(self._prefix))]) + 1
                self._drafts.mkdir(parents=True)
                draft = Checkpoint(self._drafts / f"{self._prefix.name}-{number}")
                draft.write(
                    contents.save_variables, state, score if score is not None and math.isfinite(score) else None
                )
                self._publish(draft)
                self._retire_old()
            except (OSError, tf.errors.OpError) as error:
                cause = getattr(error, "strerror", None) or last_cause(error)
                raise SaveError(
                    f"Saving to {self._folder} failed: {cause}. The checkpoint before is kept; make room, or mend "
                    "the folder, and go on from there."
                ) from error
            finally:
                shutil.rmtree(self._drafts, ignore_errors=True)
            return Checkpoint(self._folder / draft.prefix.name)

    def release(self) -> None:
        if self._lock:
            self._lock.release()
            self._lock = None

    def _publish(self, draft: Checkpoint) -> None:
        """The manifest moves first, to mark the files as ours to clear, and the index last, to make them count."""
        manifest, index = draft.file(MANIFEST), draft.file(INDEX)
        others = [path for path in draft.files() if path not in (manifest, index)]
        for path in [manifest, *others, index]:
            files.sync(path)
        for group in [manifest, *others], [index]:
            for path in group:
                path.replace(self._folder / path.name)
            files.sync(self._folder)

    def _retire_old(self) -> None:
        ours = [item for item in find_checkpoints(self._prefix) if item.is_ours]
        wanted = {*ours[: self._keep], *best_first(ours)[:1]}
        names = [item.prefix.name for item in reversed(ours) if item in wanted]
        # Relative names, so that `tf.train.latest_checkpoint` still works after the folder has moved.
        listing = tf.train.generate_checkpoint_state_proto("/", names[-1], names)
        files.replace_text(self._folder / "checkpoint", str(listing))
        for age, item in enumerate(ours):
            if item not in wanted:
                _remove(item)
            elif age >= _KEEP_BULK:
                item.file(BULK).unlink(missing_ok=True)

    def _clear_leftovers(self) -> None:
        shutil.rmtree(self._drafts, ignore_errors=True)
        published = find_checkpoints(self._prefix)
        for path in list(self._folder.iterdir()):
            if path.name.startswith(".checkpoint.") and path.suffix == ".tmp":
                path.unlink()
            elif path.name.startswith(f"{self._prefix.name}-") and path.name.endswith(MANIFEST):
                item = Checkpoint(self._folder / path.name.removesuffix(MANIFEST))
                if item not in published:
                    _remove(item)


def last_cause(error: Exception) -> str:
    """TensorFlow puts the Python stack of the op before the cause, and the node's name after it."""
    lines = [line.strip() for line in str(error).splitlines()]
    return next((line for line in reversed(lines) if line and not line.startswith(("[[", "File "))), repr(error))


def _remove(checkpoint: Checkpoint) -> None:
    """Publishing in reverse, so that a crash leaves only leftovers."""
    manifest = checkpoint.file(MANIFEST)
    for path in [checkpoint.file(INDEX), *(path for path in checkpoint.files() if path != manifest), manifest]:
        path.unlink(missing_ok=True)
