"""What the run's first process has inherited open. It would reach the real files past any view."""

from __future__ import annotations

import contextlib
import fcntl
import mmap
import os
import stat
import sys

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.verify.isolation.confinement import Confinement
from loadaudit.runtime.isolation.memmaps import PRIVATE, remap

_LARGEST_COPIED = 2**26
_F_GETPATH = 50


def reopen(confinement: Confinement, will_execute: bool) -> None:
    """Once inside the view. Only what is marked inheritable outlives the start of a command."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        try:
            status = os.fstat(descriptor)
        except OSError:
            continue  # The listing's own.
        if descriptor > 2 and (not will_execute or os.get_inheritable(descriptor)):
            _reopen(descriptor, status, confinement)
    if not will_execute and sys.platform == "linux":
        _remap_shared(confinement)


def _reopen(descriptor: int, status: os.stat_result, confinement: Confinement) -> None:
    if not status.st_nlink or not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        return
    path, flags = _path_of(descriptor), fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
    if confinement.is_writable(path):
        return
    if status.st_size > _LARGEST_COPIED:
        path, flags = (os.devnull, flags) if flags & os.O_WRONLY else (path, os.O_RDONLY)
    try:
        fresh = os.open(confinement.private_prefix + path, flags)
        with contextlib.suppress(OSError):
            os.lseek(fresh, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
    except OSError:
        if flags == os.O_RDONLY and stat.S_ISREG(status.st_mode):
            return
        fresh = os.open(os.devnull, flags)
    os.dup2(fresh, descriptor, os.get_inheritable(descriptor))
    os.close(fresh)


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(descriptor, _F_GETPATH, bytes(1024)).partition(b"\0")[0])
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _remap_shared(confinement: Confinement) -> None:
    """Such as a `numpy.memmap` that the test made."""
    with open("/proc/self/maps", "rb") as table:
        rows = [os.fsdecode(line).rstrip("\n").split(maxsplit=5) for line in table]
    for span, access, offset, _, _, path in (row for row in rows if len(row) == 6):
        if access[1::2] != "ws" or not os.path.isfile(path):
            continue
        if confinement.is_writable(path):
            continue
        start, end = (int(each, 16) for each in span.split("-"))
        is_small = os.path.getsize(path) <= _LARGEST_COPIED
        try:
            with open(confinement.private_prefix + path, "r+b" if is_small else "rb") as file:
                remap(start, end - start, mmap.MAP_SHARED if is_small else PRIVATE, file.fileno(), int(offset, 16))
        except OSError as error:
            raise Refusal(f"the test has {path} mapped for writing, and it cannot be made private: {error}") from error
