"""Locks that give a folder only one writer at a time."""

import errno
import threading
import warnings
from pathlib import Path

import filelock

from basic_model.support.errors import InputError
from basic_model.support.files import writing

LOCK_FILE = ".lock"

# The folders that this process holds a lock on that isn't shared. The file lock can't tell its threads apart.
_held_alone: set[Path] = set()
# It is re-entrant, as the garbage collector may release a lock at any moment.
_guard = threading.RLock()


class FolderLock:
    """A lock that is held until `release()`, or until the process ends, however it ends."""

    def __init__(self, file_lock: filelock.BaseFileLock, held_alone: Path | None) -> None:
        self._file_lock: filelock.BaseFileLock | None = file_lock
        self._held_alone = held_alone

    def release(self) -> None:
        with _guard:
            if self._file_lock:
                self._file_lock.release()
                self._file_lock = None
                _held_alone.difference_update([self._held_alone])


def lock_folder(folder: Path, shared: bool = False, patience: float = 0) -> FolderLock:
    """Become the folder's only writer, waiting up to `patience` seconds for another process to let go.

    A `shared` lock only keeps other processes out, and joins any in this one.
    """
    with _guard:
        if shared:
            return FolderLock(_lock_file(folder, patience), None)
        if (resolved := folder.resolve()) in _held_alone:
            raise InputError(f"This process is already writing to {folder}. Let that finish, or use another folder.")
        lock = FolderLock(_lock_file(folder, patience), resolved)
        _held_alone.add(resolved)
        return lock


def _lock_file(folder: Path, patience: float) -> filelock.BaseFileLock:
    try:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(folder.resolve() / LOCK_FILE, thread_local=False, is_singleton=True)
            lock.acquire(timeout=patience)
    except filelock.Timeout:
        raise InputError(f"Another process is writing to {folder}. Stop it, or use another folder.") from None
    except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
        raise InputError(f"{folder} can't be written to: {error.strerror}. Choose another folder.") from None
    except OSError as error:
        # NFS gives these errors if its lock service isn't running.
        if error.errno not in (errno.ENOLCK, errno.ENOTSUP):
            raise
        warnings.warn(f"{folder} can't be locked: {error.strerror}. Let no second process write to it.", stacklevel=1)
    return lock
