"""File systems that refuse what a local disk does."""

import errno
import fcntl
import os
import stat

import pytest

from basic_model import SaveError
from basic_model.support.files import replace_text
from basic_model.support.folder_lock import lock_folder


def refusing(number, only_folders=False):
    def refuse(descriptor, *_):
        if not only_folders or stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(number, os.strerror(number))

    return refuse


def test_a_folder_that_cannot_be_synced_is_no_fault_but_a_full_disk_is(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", refusing(errno.EINVAL, only_folders=True))
    replace_text(tmp_path / "file", "old")
    monkeypatch.setattr(os, "fsync", refusing(errno.ENOSPC))
    with pytest.raises(SaveError, match="file can't be written: No space left"):
        replace_text(tmp_path / "file", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOTSUP])
def test_a_share_without_locks_is_pointed_out(number, tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", refusing(number))
    with pytest.warns(UserWarning, match="can't be locked"):
        lock_folder(tmp_path).release()
