"""Stop a process at each system call that changes a file or starts a program, and tell what it is about to do.

A plain open for reading is never stopped. If nobody listens any more, a stopped call fails.
"""

from __future__ import annotations

import ctypes
import errno
import os
import struct
from typing import NamedTuple

from loadaudit.auditor.verify.isolation import linux
from loadaudit.runtime.isolation.writes import ALTER, CREATE, ENTER, LINK, OPEN, OPEN_FLAGS, REMOVE, RENAME, Write

EXECUTE = "execute"
_AT_SYMLINK_NOFOLLOW, _AT_REMOVEDIR, _AT_SYMLINK_FOLLOW = 0x100, 0x200, 0x400


class _Call(NamedTuple):
    x86_64: int
    aarch64: int | None
    kind: str
    signature: str
    """A letter for each argument: `d` descriptor, `p` path, `f` flags, `v` list of words, `-` anything else."""
    follow: bool = False
    flags: int = 0


_CALLS = {
    "openat": _Call(257, 56, OPEN, "dpf"),
    "open": _Call(2, None, OPEN, "pf"),
    "openat2": _Call(437, 437, OPEN, "dpf"),
    "creat": _Call(85, None, OPEN, "p", flags=os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
    "mkdir": _Call(83, None, CREATE, "p"),
    "mkdirat": _Call(258, 34, CREATE, "dp"),
    "mknod": _Call(133, None, CREATE, "p"),
    "mknodat": _Call(259, 33, CREATE, "dp"),
    "symlink": _Call(88, None, CREATE, "-p"),
    "symlinkat": _Call(266, 36, CREATE, "-dp"),
    "unlink": _Call(87, None, REMOVE, "p"),
    "unlinkat": _Call(263, 35, REMOVE, "dpf"),
    "rmdir": _Call(84, None, REMOVE, "p", flags=_AT_REMOVEDIR),
    "rename": _Call(82, None, RENAME, "pp"),
    "renameat": _Call(264, 38, RENAME, "dpdp"),
    "renameat2": _Call(316, 276, RENAME, "dpdpf"),
    "link": _Call(86, None, LINK, "pp"),
    "linkat": _Call(265, 37, LINK, "dpdpf"),
    "truncate": _Call(76, 45, ALTER, "p", follow=True),
    "chmod": _Call(90, None, ALTER, "p", follow=True),
    "fchmod": _Call(91, 52, ALTER, "d"),
    "fchmodat": _Call(268, 53, ALTER, "dp", follow=True),
    "fchmodat2": _Call(452, 452, ALTER, "dp-f", follow=True),
    "chown": _Call(92, None, ALTER, "p", follow=True),
    "lchown": _Call(94, None, ALTER, "p"),
    "fchown": _Call(93, 55, ALTER, "d"),
    "fchownat": _Call(260, 54, ALTER, "dp--f", follow=True),
    "utime": _Call(132, None, ALTER, "p", follow=True),
    "utimes": _Call(235, None, ALTER, "p", follow=True),
    "futimesat": _Call(261, None, ALTER, "dp", follow=True),
    "utimensat": _Call(280, 88, ALTER, "dp-f", follow=True),
    "setxattr": _Call(188, 5, ALTER, "p", follow=True),
    "lsetxattr": _Call(189, 6, ALTER, "p"),
    "fsetxattr": _Call(190, 7, ALTER, "d"),
    "setxattrat": _Call(463, 463, ALTER, "dpf", follow=True),
    "removexattr": _Call(197, 14, ALTER, "p", follow=True),
    "lremovexattr": _Call(198, 15, ALTER, "p"),
    "fremovexattr": _Call(199, 16, ALTER, "d"),
    "removexattrat": _Call(466, 466, ALTER, "dpf", follow=True),
    "file_setattr": _Call(469, 469, ALTER, "dp--f", follow=True),
    "ioctl": _Call(16, 29, ALTER, "d"),
    "chdir": _Call(80, 49, ENTER, "p", follow=True),
    "execve": _Call(59, 221, EXECUTE, "pv"),
    "execveat": _Call(322, 281, EXECUTE, "dpv"),
}
_ATTRIBUTE_IOCTLS = (0x40086602, 0x401C5820)  # What `chattr` uses.
_MACHINE = os.uname().machine
_ARCHITECTURE, _SECCOMP = {"x86_64": (0xC000003E, 317), "aarch64": (0xC00000B7, 277)}.get(_MACHINE, (0, -1))
_NAMES: dict[int | None, str] = {getattr(call, _MACHINE, None): name for name, call in _CALLS.items()}

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _NOTIFY, _UNKNOWN = 0x7FFF0000, 0x7FC00000, 0x50000 | errno.ENOSYS
_KEEP_SPECULATION, _NEW_LISTENER, _ONLY_FATAL_SIGNALS = 4, 8, 32
_X32_CALLS = 0x40000000
_MOST_WORDS = 256


class Execution(NamedTuple):
    path: str
    words: list[str]
    cwd: str


def install(every_write: bool, open_flags: int = OPEN_FLAGS) -> int:
    """Returns the descriptor to listen on. Without `every_write`, new files and removals go unseen."""
    code = b"".join(struct.pack("HBBI", *each) for each in _filter(every_write, open_flags))
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
    flags = _KEEP_SPECULATION | _NEW_LISTENER
    try:
        return linux.call("syscall", _SECCOMP, 1, flags | _ONLY_FATAL_SIGNALS, program)
    except OSError:
        return linux.call("syscall", _SECCOMP, 1, flags, program)  # Before Linux 5.19.


def _filter(every_write: bool, open_flags: int) -> list[tuple[int, int, int, int]]:
    allow, notify, unknown = ((_RETURN, 0, 0, each) for each in (_ALLOW, _NOTIFY, _UNKNOWN))
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _ARCHITECTURE), unknown]
    program += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32_CALLS), unknown]
    for number, name in _NAMES.items():
        call = _CALLS[name]
        if number is None or not (every_write or call.kind in (OPEN, RENAME, EXECUTE)):
            continue
        if name in ("open", "openat"):
            test = [(_LOAD, 0, 0, 16 + 8 * call.signature.index("f"))]
            test += [] if every_write else [(_IF_ANY_BIT, 2, 0, os.O_EXCL)]
            test += [(_IF_ANY_BIT, 0, 1, open_flags), notify, allow]
        elif name == "ioctl":
            first, second = _ATTRIBUTE_IOCTLS
            test = [(_LOAD, 0, 0, 24), (_IF_EQUAL, 1, 0, first), (_IF_EQUAL, 0, 1, second), notify, allow]
        else:
            test = [notify]
        program += [(_IF_EQUAL, 0, len(test), number), *test]
    return [*program, allow]


def decode(process: int, number: int, arguments: tuple[int, ...]) -> Write | Execution | None:
    """None if it changes no file that has a name."""
    call, memory = _CALLS[_NAMES[number]], os.open(f"/proc/{process}/mem", os.O_RDONLY)
    try:
        words: list[str] = []
        paths, flags, base = [], call.flags, linux.AT_FDCWD
        for letter, value in zip(call.signature, arguments, strict=False):
            if letter == "d":
                base = ctypes.c_int(value).value
            elif letter == "p":
                paths.append((base, _text(memory, value) if value else ""))
            elif letter == "f":
                flags = _number(memory, value) if _NAMES[number] == "openat2" else value & 0xFFFFFFFF
            elif letter == "v" and value:
                while len(words) < _MOST_WORDS and (address := _number(memory, value + 8 * len(words))):
                    words.append(_text(memory, address))
    finally:
        os.close(memory)
    base, name = paths[0] if paths else (base, "")
    if not name and base != linux.AT_FDCWD and _has_no_name(f"/proc/{process}/fd/{base}") and call.kind == ALTER:
        return None
    path = _absolute(process, base, name)
    if call.kind == EXECUTE:
        return Execution(path, words, os.readlink(f"/proc/{process}/cwd"))
    if call.kind == OPEN and not flags & (OPEN_FLAGS | os.O_NOFOLLOW):
        return None
    target = _absolute(process, *paths[1]) if paths[1:] else ""
    follow = _follows(call, flags) or (call.kind == ALTER and name.endswith(("/", "/.")))
    by_descriptor = base != linux.AT_FDCWD and not name.startswith("/")
    return Write(call.kind, path, follow, flags, target, process, by_descriptor)


def _follows(call: _Call, flags: int) -> bool:
    if call.kind == OPEN:
        return not flags & os.O_NOFOLLOW and not (flags & os.O_CREAT and flags & os.O_EXCL)
    if call.kind == LINK:
        return bool(flags & _AT_SYMLINK_FOLLOW)
    return call.follow and not flags & _AT_SYMLINK_NOFOLLOW


def _has_no_name(descriptor: str) -> bool:
    return not os.readlink(descriptor).startswith("/") or not os.stat(descriptor).st_nlink


def _absolute(process: int, base: int, name: str) -> str:
    if name.startswith("/"):
        return name
    folder = os.readlink(f"/proc/{process}/cwd" if base == linux.AT_FDCWD else f"/proc/{process}/fd/{base}")
    return os.path.join(folder, name) if name else folder


def _text(memory: int, address: int) -> str:
    return os.fsdecode(os.pread(memory, 4096, address).partition(b"\0")[0])


def _number(memory: int, address: int) -> int:
    return int.from_bytes(os.pread(memory, 8, address), "little")
