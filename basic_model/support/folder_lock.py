"""One writing process a folder."""

import errno
import warnings
from pathlib import Path

import filelock

from basic_model.support.errors import InputError
from basic_model.support.files import writing

LOCK_FILE = ".lock"


def lock_folder(folder: Path) -> filelock.BaseFileLock:
    """Become the folder's only writing process, until `release()` or until the process ends, however it ends."""
    try:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(folder.resolve() / LOCK_FILE, thread_local=False, is_singleton=True)
            lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another process is writing to {folder}. Stop it, or use another folder.") from None
    except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
        raise InputError(f"{folder} can't be written to: {error.strerror}. Choose another folder.") from None
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.ENOTSUP):  # as NFS says without its lock service
            raise
        warnings.warn(f"{folder} can't be locked: {error.strerror}. Let no second process write to it.", stacklevel=1)
    return lock
