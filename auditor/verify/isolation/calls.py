"""The system calls that are stopped: their numbers, what each is about to do, and what can be replied."""

from __future__ import annotations

import ctypes
import os
import socket
import struct
from typing import NamedTuple

from loadaudit.auditor.system.hosts import parse_address
from loadaudit.auditor.verify.isolation import linux
from loadaudit.auditor.verify.isolation.sockets import Destination, Endpoint
from loadaudit.runtime.isolation.writes import (
    ALTER,
    CREATE,
    ENTER,
    LINK,
    OPEN,
    OPEN_FLAGS,
    REMOVE,
    RENAME,
    Answer,
    Write,
)

EXECUTE, CONNECT, SEND, SIGNAL = "execute", "connect", "send", "signal"
BEYOND_FILES = (CONNECT, SEND, SIGNAL)
_AT_SYMLINK_NOFOLLOW, _AT_REMOVEDIR, _AT_SYMLINK_FOLLOW = 0x100, 0x200, 0x400
_MOST_WORDS = 256
_LONGEST_ADDRESS = 128
_MOST_MESSAGES, _MESSAGE_SIZE = 1024, 64


class Call(NamedTuple):
    x86_64: int
    aarch64: int | None
    kind: str
    signature: str
    """A letter for each argument: `d` descriptor, `p` path, `f` flags, `v` list of words, `a` a socket's address and
    then its length, `m` messages, `n` their number, `t` target process, `s` signal, `-` anything else."""
    follow: bool = False
    flags: int = 0


CALLS = {
    "openat": Call(257, 56, OPEN, "dpf"),
    "open": Call(2, None, OPEN, "pf"),
    "openat2": Call(437, 437, OPEN, "dpf"),
    "creat": Call(85, None, OPEN, "p", flags=os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
    "mkdir": Call(83, None, CREATE, "p"),
    "mkdirat": Call(258, 34, CREATE, "dp"),
    "mknod": Call(133, None, CREATE, "p"),
    "mknodat": Call(259, 33, CREATE, "dp"),
    "symlink": Call(88, None, CREATE, "-p"),
    "symlinkat": Call(266, 36, CREATE, "-dp"),
    "bind": Call(49, 200, CREATE, "-a"),
    "unlink": Call(87, None, REMOVE, "p"),
    "unlinkat": Call(263, 35, REMOVE, "dpf"),
    "rmdir": Call(84, None, REMOVE, "p", flags=_AT_REMOVEDIR),
    "rename": Call(82, None, RENAME, "pp"),
    "renameat": Call(264, 38, RENAME, "dpdp"),
    "renameat2": Call(316, 276, RENAME, "dpdpf"),
    "link": Call(86, None, LINK, "pp"),
    "linkat": Call(265, 37, LINK, "dpdpf"),
    "truncate": Call(76, 45, ALTER, "p", follow=True),
    "chmod": Call(90, None, ALTER, "p", follow=True),
    "fchmod": Call(91, 52, ALTER, "d"),
    "fchmodat": Call(268, 53, ALTER, "dp", follow=True),
    "fchmodat2": Call(452, 452, ALTER, "dp-f", follow=True),
    "chown": Call(92, None, ALTER, "p", follow=True),
    "lchown": Call(94, None, ALTER, "p"),
    "fchown": Call(93, 55, ALTER, "d"),
    "fchownat": Call(260, 54, ALTER, "dp--f", follow=True),
    "utime": Call(132, None, ALTER, "p", follow=True),
    "utimes": Call(235, None, ALTER, "p", follow=True),
    "futimesat": Call(261, None, ALTER, "dp", follow=True),
    "utimensat": Call(280, 88, ALTER, "dp-f", follow=True),
    "setxattr": Call(188, 5, ALTER, "p", follow=True),
    "lsetxattr": Call(189, 6, ALTER, "p"),
    "fsetxattr": Call(190, 7, ALTER, "d"),
    "setxattrat": Call(463, 463, ALTER, "dpf", follow=True),
    "removexattr": Call(197, 14, ALTER, "p", follow=True),
    "lremovexattr": Call(198, 15, ALTER, "p"),
    "fremovexattr": Call(199, 16, ALTER, "d"),
    "removexattrat": Call(466, 466, ALTER, "dpf", follow=True),
    "file_setattr": Call(469, 469, ALTER, "dp--f", follow=True),
    "ioctl": Call(16, 29, ALTER, "d"),
    "chdir": Call(80, 49, ENTER, "p", follow=True),
    "execve": Call(59, 221, EXECUTE, "pv"),
    "execveat": Call(322, 281, EXECUTE, "dpv"),
    "connect": Call(42, 203, CONNECT, "da"),
    "sendto": Call(44, 206, SEND, "d---a"),
    "sendmsg": Call(46, 211, SEND, "dmf"),
    "sendmmsg": Call(307, 269, SEND, "dmn"),
    "kill": Call(62, 129, SIGNAL, "ts"),
    "tkill": Call(200, 130, SIGNAL, "ts"),
    "tgkill": Call(234, 131, SIGNAL, "t-s"),
    "rt_sigqueueinfo": Call(129, 138, SIGNAL, "ts"),
    "rt_tgsigqueueinfo": Call(297, 240, SIGNAL, "t-s"),
    "pidfd_send_signal": Call(424, 424, SIGNAL, "ds"),
}
MACHINE = os.uname().machine
NAMES: dict[int, str] = {getattr(call, MACHINE): name for name, call in CALLS.items() if getattr(call, MACHINE, None)}
BIND: int = getattr(CALLS["bind"], MACHINE, -1)


class Stop(NamedTuple):
    """A thread that waits for the keeper, before a system call."""

    thread: int
    number: int
    arguments: tuple[int, ...]

    @property
    def call(self) -> Call:
        return CALLS[NAMES[self.number]]

    def argument(self, letter: str) -> int:
        return self.arguments[self.call.signature.index(letter)]


class Execution(NamedTuple):
    path: str
    words: list[str]
    cwd: str


class Connection(NamedTuple):
    thread: int
    descriptor: int
    destination: Destination
    sends: bool
    """Whether this very call would send data, and not only connect."""


class Signal(NamedTuple):
    thread: int
    target: int
    """As `kill` takes it: a process or thread, or the negative of a group."""


class OpenInstead(NamedTuple):
    path: str
    flags: int


class ConnectInstead(NamedTuple):
    """For a datagram socket."""

    descriptor: int
    host: str
    port: int


Reply = Answer | OpenInstead | ConnectInstead


def decode_signal(stop: Stop) -> Signal:
    if "t" in stop.call.signature:
        return Signal(stop.thread, _signed(stop.argument("t")))
    descriptor = _signed(stop.argument("d"))
    if descriptor < 0:
        return Signal(stop.thread, stop.thread)  # One of the constants for the caller itself.
    opened = os.readlink(f"/proc/{stop.thread}/fd/{descriptor}")
    if opened.startswith("/proc/"):
        return Signal(stop.thread, int(opened.split("/")[2]))
    with open(f"/proc/{stop.thread}/fdinfo/{descriptor}", "rb") as file:
        words = file.read().split()
    target = int(words[words.index(b"Pid:") + 1]) if b"Pid:" in words else 0
    return Signal(stop.thread, max(target, 0))  # Once the process has ended, the call fails by itself.


def decode_connections(stop: Stop) -> list[Connection]:
    """One for each address that the call names. A send on a connected socket names none."""
    signature, memory = stop.call.signature, os.open(f"/proc/{stop.thread}/mem", os.O_RDONLY)
    try:
        if "a" in signature:
            places = [stop.arguments[signature.index("a") :][:2]]
        else:
            count = min(stop.argument("n") & 0xFFFFFFFF, _MOST_MESSAGES) if "n" in signature else 1
            starts = [stop.argument("m") + _MESSAGE_SIZE * index for index in range(count)]
            places = [struct.unpack("QI", os.pread(memory, 12, start)) for start in starts]
        addresses = [os.pread(memory, min(size & 0xFFFFFFFF, _LONGEST_ADDRESS), at) for at, size in places if at]
    finally:
        os.close(memory)
    found = []
    for address in dict.fromkeys(addresses):
        if destination := _destination(address, stop.thread):
            found.append(Connection(stop.thread, _signed(stop.argument("d")), destination, stop.call.kind == SEND))
    return found


def _destination(address: bytes, thread: int) -> Destination | None:
    """None for one that leads to the kernel itself, or that the kernel will reject."""
    family, port = int.from_bytes(address[:2], "little"), int.from_bytes(address[2:4], "big")
    if family == socket.AF_INET and len(address) >= 8:
        return Endpoint(parse_address(address[4:8]), port)
    if family == socket.AF_INET6 and len(address) >= 24:
        return Endpoint(parse_address(address[8:24]), port)
    if family != socket.AF_UNIX or len(address) < 3:
        return None
    if address[2] == 0:
        return os.fsdecode(address[2:].replace(b"\0", b"@"))  # As the kernel's table shows it.
    return _absolute(thread, linux.AT_FDCWD, _socket_file(address))


def _socket_file(address: bytes) -> str:
    """Empty unless it is the address of a Unix socket that has a path."""
    if int.from_bytes(address[:2], "little") != socket.AF_UNIX:
        return ""
    return os.fsdecode(address[2:].partition(b"\0")[0])


def pack_address(host: str, port: int, family: int) -> bytes:
    """As the kernel takes it, for a socket of `family`."""
    start = struct.pack("H", family) + struct.pack("!H", port)
    if family == socket.AF_INET:
        return start + socket.inet_aton(host) + bytes(8)
    address = host.partition("%")[0] if ":" in host else f"::ffff:{host}"
    return start + bytes(4) + socket.inet_pton(socket.AF_INET6, address) + bytes(4)


def _signed(value: int) -> int:
    return ctypes.c_int(value).value


def decode_file_call(stop: Stop) -> Write | Execution | None:
    """None if it changes no file that has a name."""
    process, number, arguments = stop
    call, memory = stop.call, os.open(f"/proc/{process}/mem", os.O_RDONLY)
    try:
        words: list[str] = []
        paths, flags, base = [], call.flags, linux.AT_FDCWD
        for letter, value in zip(call.signature, arguments, strict=False):
            if letter == "d":
                base = _signed(value)
            elif letter == "p":
                paths.append((base, _text(memory, value) if value else ""))
            elif letter == "a":
                size = min(arguments[2] & 0xFFFFFFFF, _LONGEST_ADDRESS)
                if not (name := _socket_file(os.pread(memory, size, value))):
                    return None
                paths.append((base, name))
            elif letter == "f":
                flags = _number(memory, value) if NAMES[number] == "openat2" else value & 0xFFFFFFFF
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


def _follows(call: Call, flags: int) -> bool:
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
