"""Write a file so that a reader, or a crash, sees the old content or the new."""

from __future__ import annotations

import contextlib
import os
import shutil


def write_atomically(path: str, data: bytes) -> None:
    """Keeps the file's mode, owner, group and hard links. Where only writing in place keeps them, it does that."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:  # A pipe or /dev/stdout cannot be replaced.
            device.write(data)
        return
    path = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(path), f".loadaudit-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            file.write(data)
        if _can_stand_in(draft, path):
            os.replace(draft, path)
        else:
            _overwrite(path, data)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


def _can_stand_in(draft: str, path: str) -> bool:
    """Give the draft all that the file has besides its content."""
    try:
        old, new = os.stat(path), os.stat(draft)
        if old.st_nlink > 1:
            return False
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            os.chown(draft, old.st_uid, old.st_gid)
        shutil.copystat(path, draft)
        os.utime(draft)
    except FileNotFoundError:
        return True
    except OSError:
        return False
    return True


def _overwrite(path: str, data: bytes) -> None:
    with open(path, "r+b") as file:
        before = file.read()
    try:
        _put(path, data)
    except BaseException:
        _put(path, before)  # Its blocks are still allocated, so this works on a full disk.
        raise


def _put(path: str, data: bytes) -> None:
    with open(path, "r+b") as file:
        file.write(data)
        file.truncate()
