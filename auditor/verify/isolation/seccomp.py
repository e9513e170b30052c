"""Stop a process at each system call that changes a file, starts a program, names a server or sends a signal.

A plain open for reading is never stopped, nor a read or write on a connected socket. If the keeper is gone, a stopped
call fails.
"""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import struct
from typing import NamedTuple

from loadaudit.auditor.verify.isolation import linux
from loadaudit.auditor.verify.isolation.calls import CALLS, CONNECT, EXECUTE, MACHINE, NAMES, SEND, SIGNAL
from loadaudit.runtime.isolation.writes import OPEN, OPEN_FLAGS, RENAME

HAND_OVER_FLAGS = socket.MSG_DONTROUTE | socket.MSG_EOR | socket.MSG_WAITALL
"""Make no sense together. A `sendmsg` with just these is not stopped, since one must give the keeper its listener."""

_ALWAYS_STOPPED = (OPEN, RENAME, EXECUTE, CONNECT, SEND, SIGNAL)
_ATTRIBUTE_IOCTLS = (0x40086602, 0x401C5820)  # What `chattr` uses.
_IO_URING_SETUP = 425
"""A ring connects and sends without a system call. Programs do without it, as they must in Docker."""
_ARCHITECTURE, _SECCOMP = {"x86_64": (0xC000003E, 317), "aarch64": (0xC00000B7, 277)}.get(MACHINE, (0, -1))

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _NOTIFY, _TRACE, _UNKNOWN = 0x7FFF0000, 0x7FC00000, 0x7FF00000, 0x50000 | errno.ENOSYS
_SET_FILTER = 1
_KEEP_SPECULATION, _NEW_LISTENER, _ONLY_FATAL_SIGNALS = 4, 8, 32
_X32_CALLS = 0x40000000

_Instruction = tuple[int, int, int, int]
"""The operation, how many to skip if its test holds and if it does not, and the operand."""


class Watched(NamedTuple):
    """Which of the calls on files a view needs to see."""

    every_write: bool
    """Without it, new files and removals go unseen."""
    open_flags: int = OPEN_FLAGS


def install_with_listener(watched: Watched | None) -> int:
    """Returns the descriptor to listen on. With None, nothing is stopped."""
    program = _filter(watched, _NOTIFY) if watched else [(_RETURN, 0, 0, _ALLOW)]
    flags = _KEEP_SPECULATION | _NEW_LISTENER
    return _install(program, flags | _ONLY_FATAL_SIGNALS, older_flags=flags)  # Before Linux 5.19.


def install_for_tracer(watched: Watched) -> None:
    _install(_filter(watched, _TRACE), _KEEP_SPECULATION, older_flags=0)


def _install(program: list[_Instruction], flags: int, older_flags: int) -> int:
    if not _ARCHITECTURE:
        raise OSError(errno.ENOTSUP, f"isolation needs x86-64 or ARM64, and this machine is {MACHINE}")
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    with linux.needed("seccomp filters are not available"):
        linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
        try:
            return linux.call("syscall", _SECCOMP, _SET_FILTER, flags, header)
        except OSError:
            return linux.call("syscall", _SECCOMP, _SET_FILTER, older_flags, header)


def _filter(watched: Watched, action: int) -> list[_Instruction]:
    unknown = (_RETURN, 0, 0, _UNKNOWN)
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _ARCHITECTURE), unknown]
    program += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32_CALLS), unknown]
    program += [(_IF_EQUAL, 0, 1, _IO_URING_SETUP), unknown]
    for number, name in NAMES.items():
        if watched.every_write or CALLS[name].kind in _ALWAYS_STOPPED:
            test = _test(name, watched, stop=(_RETURN, 0, 0, action))
            program += [(_IF_EQUAL, 0, len(test), number), *test]
    return [*program, (_RETURN, 0, 0, _ALLOW)]


def _test(name: str, watched: Watched, stop: _Instruction) -> list[_Instruction]:
    """What decides, by its arguments, whether a call is stopped."""
    signature, allow = CALLS[name].signature, (_RETURN, 0, 0, _ALLOW)

    def load(position: int, upper_half: bool = False) -> _Instruction:
        return (_LOAD, 0, 0, 16 + 8 * position + 4 * upper_half)

    if name in ("open", "openat"):
        unless_new = [] if watched.every_write else [(_IF_ANY_BIT, 2, 0, os.O_EXCL)]
        return [load(signature.index("f")), *unless_new, (_IF_ANY_BIT, 0, 1, watched.open_flags), stop, allow]
    if name == "ioctl":
        first, second = _ATTRIBUTE_IOCTLS
        return [load(1), (_IF_EQUAL, 1, 0, first), (_IF_EQUAL, 0, 1, second), stop, allow]
    if name == "sendto":
        address = signature.index("a")
        return [load(address), (_IF_EQUAL, 0, 2, 0), load(address, upper_half=True), (_IF_EQUAL, 1, 0, 0), stop, allow]
    if name == "sendmsg":
        return [load(signature.index("f")), (_IF_EQUAL, 1, 0, HAND_OVER_FLAGS), stop, allow]
    if "s" in signature:  # Signal 0 only asks whether the process lives.
        return [load(signature.index("s")), (_IF_EQUAL, 1, 0, 0), stop, allow]
    return [stop]
