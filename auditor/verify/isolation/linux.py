"""The system calls that `os` lacks."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import struct
from collections.abc import Iterator

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 0x20, 0x1000, 0x4000, 0x40000
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 36, 38
AT_FDCWD = -100
_AT_RECURSIVE, _MNT_DETACH, _MOUNT_SETATTR = 0x8000, 2, 442
_CAPABILITY_HEADER = struct.pack("Ii", 0x20080522, 0)

libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | str | bytes | ctypes.Array[ctypes.c_char] | None) -> int:
    passed = [
        ctypes.c_long(each) if isinstance(each, int) else os.fsencode(each) if isinstance(each, str) else each
        for each in arguments
    ]
    result: int = getattr(libc, function)(*passed)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


@contextlib.contextmanager
def needed(lack: str) -> Iterator[None]:
    """Says what is missing, in the user's terms, if a system call fails inside."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"{lack} ({os.strerror(error.errno or 0)})") from None


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def mount(source: str | None, target: str, kind: str | None = None, flags: int = 0, options: str | None = None) -> None:
    call("mount", source, target, kind, flags, options)


def bind(source: str, target: str, *, read_only: bool) -> None:
    """With all that is mounted beneath `source`."""
    mount(source, target, flags=MS_BIND | MS_REC)
    if read_only:
        attributes = struct.pack("4Q", 1, 0, 0, 0)
        call("syscall", _MOUNT_SETATTR, AT_FDCWD, target, _AT_RECURSIVE, attributes, len(attributes))


def change_root(folder: str) -> None:
    """Unlike `chroot`, this leaves no way to the old root."""
    os.chdir(folder)
    call("syscall", {"x86_64": 155, "aarch64": 41, "ppc64le": 203}.get(os.uname().machine, -1), ".", ".")
    unmount(".")


def unmount(path: str) -> None:
    call("umount2", path, _MNT_DETACH)


def drop_capabilities() -> None:
    call("capset", ctypes.create_string_buffer(_CAPABILITY_HEADER), bytes(24))


def mounts() -> dict[str, str]:
    """The kind of file system at each mount point. Of several on one point, the last is on top."""
    found = {}
    with open("/proc/self/mountinfo", "rb") as table:
        for row in map(bytes.split, table):
            point = os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), row[4]))
            found[point] = row[row.index(b"-") + 1].decode()
    return found
