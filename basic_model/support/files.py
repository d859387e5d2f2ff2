"""Writing files so that a crash leaves either the old content or the new."""

import errno
import os
import re
import sys
import sysconfig
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, chdir, contextmanager, nullcontext
from pathlib import Path

from basic_model.support.errors import InputError, SaveError

StrPath = str | os.PathLike[str]

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS)
# What network shares say when they are asked to sync a folder.
_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF, errno.ENOTTY)
_CANNOT_MOVE_OPEN_FILES = os.name == "nt"
_SECONDS_FOR_READERS = 10


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full or faulty disk in this block into a SaveError that names `path`."""
    try:
        yield
    except OSError as error:
        if isinstance(error, SaveError) or error.errno not in DISK_FAULTS:
            raise
        raise SaveError(
            error.errno, f"{path} can't be written: {error.strerror}. Make room, or mend the disk."
        ) from error


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    # Windows can't open a folder.
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
        # On macOS, fsync leaves the data in the drive's cache.
        if sys.platform == "darwin":
            import fcntl

            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise
    finally:
        os.close(descriptor)


def user_path(path: StrPath) -> Path:
    """A path from the user, with a leading `~` expanded unless it is nobody's home. A URL is refused."""
    if re.match(r"\w{2,}://", os.fspath(path)):
        raise InputError(f"{path} isn't a local path, and only those can be used. Mount that storage, or copy to it.")
    return Path(os.path.expanduser(path))  # noqa: PTH111


def working_in(folder: Path | None) -> AbstractContextManager[None]:
    """Make `folder` the working directory within a block. None leaves it as it is."""
    return chdir(folder) if folder else nullcontext()


def is_installed(path: Path) -> bool:
    """Whether a resolved path is part of the standard library, or of an installed package."""
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or path.is_relative_to(_STANDARD_LIBRARY)


def move(source: Path, target: Path) -> None:
    """`source.replace(target)`. On Windows it waits for whoever has either open, such as a plot or a virus scanner."""
    deadline = time.monotonic() + _SECONDS_FOR_READERS
    while True:
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if not _CANNOT_MOVE_OPEN_FILES:
                raise
            if time.monotonic() > deadline:
                advice = "Close the program that has it open."
                raise SaveError(error.errno, f"{target} can't be replaced: {error.strerror}. {advice}") from error
        time.sleep(0.05)


def replace_text(path: Path, text: str) -> None:
    """Replace the content of `path` in one step, as UTF-8."""
    with replacing(path) as draft:
        draft.write_bytes(text.encode("utf-8", "backslashreplace"))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a file to write, which takes the place of `path` if the block ends well."""
    # Keep a symbolic link, and write what it points to.
    path = path.resolve()
    # The name is shortened, as the file's own may be the longest allowed.
    draft = path.with_name(f".{path.name[:50]}.{uuid.uuid4().hex[:8]}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            sync(draft)
            move(draft, path)
        finally:
            draft.unlink(missing_ok=True)
        sync(path.parent)
