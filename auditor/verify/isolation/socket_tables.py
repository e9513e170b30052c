"""Read Linux's tables of sockets."""

from __future__ import annotations

import contextlib
import errno
import os
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

from loadaudit.auditor.system.hosts import Address, parse_address

_LISTENING = 0x0A
_SOCK_DIAG, _BY_FAMILY, _DUMP, _ERROR, _DONE = 4, 20, 0x301, 2, 3
_HEADER = struct.Struct("=IHHII")
_REQUEST = struct.Struct("=BBxxI48x")
_ENTRY = struct.Struct("=4x2s2x16s44xI")
"""Of an answer's fields: the port, the address and the inode."""


class Bound(NamedTuple):
    address: Address
    port: int
    inode: int


def listening_for_streams() -> list[Bound]:
    """/proc walks the table of all connections too, which takes milliseconds, so netlink is asked first."""
    with contextlib.suppress(OSError):
        return [*_ask_netlink(socket.AF_INET), *_ask_netlink(socket.AF_INET6)]
    rows = [*_rows("tcp"), *_rows("tcp6")]
    return [_bound(row) for row in rows if int(row[3], 16) == _LISTENING]


def for_datagrams(family: socket.AddressFamily) -> list[Bound]:
    return [_bound(row) for row in _rows("udp" if family == socket.AF_INET else "udp6")]


def unix_names() -> Iterator[tuple[str, int]]:
    """The name and inode of each Unix socket that has a name."""
    for row in _rows("unix", columns=8):
        if len(row) == 8:
            yield os.fsdecode(row[7]), int(row[6])


def _ask_netlink(family: socket.AddressFamily) -> Iterator[Bound]:
    """Raises `OSError` where the kernel does not answer that way."""
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, 1 << _LISTENING)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _DUMP, 0, 0) + request)
        while True:
            answers = kernel.recv(2**16)
            while answers:
                size, kind, *_ = _HEADER.unpack_from(answers)
                body, answers = answers[_HEADER.size : size], answers[size + -size % 4 :]
                if kind == _ERROR or (kind == _DONE and any(body)):
                    raise OSError(errno.ENOTSUP, "the kernel does not list its sockets")
                if kind == _DONE:
                    return
                port, address, inode = _ENTRY.unpack_from(body)
                packed = address[:4] if family == socket.AF_INET else address
                yield Bound(parse_address(packed), int.from_bytes(port, "big"), inode)


def _rows(table: str, columns: int = 11) -> list[list[bytes]]:
    try:
        with open(f"/proc/net/{table}", "rb") as file:
            return [line.rstrip(b"\n").split(maxsplit=columns - 1) for line in file][1:]
    except FileNotFoundError:
        return []  # As without IPv6.


def _bound(row: list[bytes]) -> Bound:
    """The kernel prints an address as 32-bit numbers in the machine's own order."""
    digits, _, port = row[1].partition(b":")
    numbers = [int(digits[start : start + 8], 16) for start in range(0, len(digits), 8)]
    return Bound(parse_address(struct.pack(f"={len(numbers)}I", *numbers)), int(port, 16), int(row[9]))
