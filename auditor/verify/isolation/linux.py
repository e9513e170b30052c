"""The system calls that `os` lacks."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import struct
from collections.abc import Iterator

from loadaudit.auditor.system import mounts
from loadaudit.runtime.isolation.paths import is_within

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 0x20, 0x1000, 0x4000, 0x40000
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 36, 38
CAP_IPC_LOCK, CAP_SYS_ADMIN, CAP_SYS_RESOURCE = 14, 21, 24
AT_FDCWD = -100
_MS_RDONLY = 0x1
_KEPT_FLAGS = {"nosuid": 0x2, "nodev": 0x4, "noexec": 0x8, "nosymfollow": 0x100}
_AT_RECURSIVE, _MNT_DETACH, _MOUNT_SETATTR = 0x8000, 2, 442
_CAPABILITY_HEADER = struct.pack("Ii", 0x20080522, 0)
_MISLEADING = (errno.ENOSYS, errno.EINVAL, errno.ENOSPC, errno.EOPNOTSUPP)
"""How a kernel says that it lacks something, or allows no more of it. Their own texts would tell a user nothing."""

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
        reason = "" if error.errno in _MISLEADING else f" ({os.strerror(error.errno or 0)})"
        raise OSError(error.errno, lack + reason) from None


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def mount(source: str | None, target: str, kind: str | None = None, flags: int = 0, options: str | None = None) -> None:
    call("mount", source, target, kind, flags, options)


def bind(source: str, target: str, *, read_only: bool) -> None:
    """With all that is mounted beneath `source`."""
    mount(source, target, flags=MS_BIND | MS_REC)
    if not read_only:
        return
    attributes = struct.pack("4Q", 1, 0, 0, 0)
    try:
        call("syscall", _MOUNT_SETATTR, AT_FDCWD, target, _AT_RECURSIVE, attributes, len(attributes))
    except OSError:  # Before Linux 5.12, or where a container's filter does not know the call.
        for each in mounts.table().values():
            if is_within(each.point, target):
                remount_read_only(each)


def remount_read_only(existing: mounts.Mount) -> None:
    """In a user namespace, the flags that it has must be repeated."""
    kept = sum(flag for option, flag in _KEPT_FLAGS.items() if option in existing.options)
    try:
        mount(None, existing.point, flags=MS_REMOUNT | MS_BIND | _MS_RDONLY | kept)
    except OSError as error:
        # It lies under another mount or in a folder that we cannot enter, so the run cannot reach it either.
        is_covered = error.errno == errno.EINVAL and not os.path.ismount(existing.point)
        if not is_covered and error.errno not in (errno.ENOENT, errno.EACCES, errno.ENOTDIR, errno.ESTALE):
            raise


def change_root(folder: str) -> None:
    """Unlike `chroot`, this leaves no way to the old root."""
    os.chdir(folder)
    call("syscall", {"x86_64": 155, "aarch64": 41, "ppc64le": 203}.get(os.uname().machine, -1), ".", ".")
    unmount(".")


def unmount(path: str) -> None:
    call("umount2", path, _MNT_DETACH)


def drop_capabilities() -> None:
    call("capset", ctypes.create_string_buffer(_CAPABILITY_HEADER), bytes(24))


def has_capability(number: int) -> bool:
    sets = ctypes.create_string_buffer(24)
    call("capget", ctypes.create_string_buffer(_CAPABILITY_HEADER), sets)
    return bool(int.from_bytes(sets.raw[:4], "little") >> number & 1)
