"""Copy a real file for the run, and tell when not to."""

from __future__ import annotations

import errno
import functools
import os
import stat
import sys
from typing import Any

from .state import too_large

LARGE_DATABASE = 2**30
"""Databases open their files for writing even to read them. Above this size they get them read-only, and no copy."""
_CHUNK = 2**22
_FICLONE = 0x40049409


@functools.cache
def c_library() -> Any:
    import ctypes

    return ctypes.CDLL(None)


def space_of(status: os.stat_result) -> int:
    """Holes take none."""
    return min(status.st_size, status.st_blocks * 512)


def require_room(path: str, size: int, room: int) -> None:
    if size > room:
        raise too_large(path, size, "more than is left of the scratch space (TMPDIR chooses its disk)")


def is_sqlite(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def copy_file(source: str, target: str, *, empty: bool = False) -> None:
    """With its mode, times and holes."""
    status = os.stat(source)
    with open(target, "xb", buffering=0) as copy:
        if not empty:
            with open(source, "rb", buffering=0) as original:
                _copy_data(original.fileno(), copy.fileno(), status.st_size)
        os.chmod(copy.fileno(), stat.S_IMODE(status.st_mode) & 0o777 | (0o200 if os.access(source, os.W_OK) else 0))
        os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))


def _copy_data(source: int, target: int, size: int) -> None:
    if size > _CHUNK and _share_blocks(source, target):
        return
    position = 0
    while position < size:
        try:
            position = os.lseek(source, position, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                break
        if not (data := os.pread(source, min(_CHUNK, size - position), position)):
            break
        position += os.pwrite(target, data, position)
    os.ftruncate(target, size)


def _share_blocks(source: int, target: int) -> bool:
    """XFS and Btrfs copy at no cost."""
    import fcntl

    try:
        return sys.platform == "linux" and fcntl.ioctl(target, _FICLONE, source) == 0
    except OSError:
        return False
