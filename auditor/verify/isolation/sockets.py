"""Ask the kernel about sockets: who listens at an address, and whether that is a process of the run."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
from collections.abc import Iterator
from typing import NamedTuple

import psutil

from loadaudit.auditor.system.hosts import Address, parse_address
from loadaudit.auditor.verify.isolation import socket_tables
from loadaudit.auditor.verify.isolation.members import Members
from loadaudit.runtime.isolation.gate import READING_MARK


class Endpoint(NamedTuple):
    address: Address
    port: int


Destination = Endpoint | str
"""A string is a Unix socket: an absolute path, or `@` and an abstract name."""


class Listener(NamedTuple):
    address: Address
    is_own: bool


def is_datagram(thread: int, descriptor: int) -> bool:
    return _protocol_of(thread, descriptor).startswith("UDP")


def family_of(thread: int, descriptor: int) -> socket.AddressFamily:
    """Of a datagram socket."""
    return socket.AF_INET6 if _protocol_of(thread, descriptor).endswith("v6") else socket.AF_INET


def _protocol_of(thread: int, descriptor: int) -> str:
    """Such as `TCP` or `UDPv6`. Empty where the kernel does not say."""
    try:
        return os.getxattr(f"/proc/{thread}/fd/{descriptor}", "system.sockprotoname").rstrip(b"\0").decode()
    except OSError:
        pass
    inode = _inode(f"/proc/{thread}/fd/{descriptor}")
    for family, protocol in ((socket.AF_INET, "UDP"), (socket.AF_INET6, "UDPv6")):  # gVisor lists unbound ones too.
        if any(each.inode == inode for each in socket_tables.for_datagrams(family)):
            return protocol
    return ""


def flags_of(thread: int, descriptor: int) -> int:
    """As `open` takes them."""
    with open(f"/proc/{thread}/fdinfo/{descriptor}", "rb") as file:
        words = file.read().split()
    return int(words[words.index(b"flags:") + 1], 8)


def is_marked_for_reading(thread: int, descriptor: int) -> bool:
    return bool(flags_of(thread, descriptor) & READING_MARK)


class Ownership:
    """In the keeper."""

    def __init__(self, members: Members) -> None:
        self._members = members
        self._own: set[int] = set()
        self._addresses: set[Address] | None = None
        # The run's first process inherits these from the test that it is a fork of.
        self._inherited = set(_sockets_of(os.getpid()))

    def is_local(self, address: Address) -> bool:
        if address.is_loopback or address.is_unspecified:
            return True
        if self._addresses is None:
            self._addresses = set()
            for addresses in psutil.net_if_addrs().values():
                on_internet = [each for each in addresses if each.family in (socket.AF_INET, socket.AF_INET6)]
                self._addresses.update(parse_address(each.address) for each in on_internet)
        return address in self._addresses

    def listener_at(self, endpoint: Endpoint, datagrams: bool) -> Listener | None:
        """Whoever would get what is sent to an address of this machine."""
        wanted = endpoint.address
        if wanted.is_unspecified:
            wanted = parse_address("127.0.0.1" if wanted.version == 4 else "::1")
        listeners = list(self._listeners(endpoint.port, datagrams))
        exact = [each for each in listeners if each.address == wanted]
        wide = [each for each in listeners if each.address.is_unspecified and each.address.version >= wanted.version]
        of_its_version = [each for each in wide if each.address.version == wanted.version]
        return min(exact or of_its_version or wide, key=lambda each: each.is_own, default=None)

    def _listeners(self, port: int, datagrams: bool) -> Iterator[Listener]:
        if sys.platform != "linux":
            yield from _listeners_by_psutil(self._members, port, datagrams)
            return
        if datagrams:
            table = socket_tables.for_datagrams(socket.AF_INET) + socket_tables.for_datagrams(socket.AF_INET6)
        else:
            table = socket_tables.listening_for_streams()
        for bound in table:
            if bound.port == port:
                yield Listener(bound.address, self._is_own(bound.inode))

    def unix_names(self) -> Iterator[tuple[str, int]]:
        """The names that the run's Unix sockets were bound to, each with the process that holds it."""
        if sys.platform != "linux":
            for process in self._members.all():
                with contextlib.suppress(psutil.Error):
                    yield from ((str(each.laddr), process.pid) for each in process.net_connections("unix"))
            return
        holders = self._holders()
        for name, inode in socket_tables.unix_names():
            if inode in holders:
                yield name, holders[inode]

    def _is_own(self, inode: int) -> bool:
        if inode not in self._own:
            self._own = set(self._holders())
        return inode in self._own

    def _holders(self) -> dict[int, int]:
        found = {}
        for process in self._members.all():
            for inode in _sockets_of(process.pid):
                if inode not in self._inherited:
                    found[inode] = process.pid
        return found


def bound_unix_names() -> set[str]:
    """Of every process on the machine."""
    return {name for name, _ in socket_tables.unix_names()}


def _listeners_by_psutil(members: Members, port: int, datagrams: bool) -> Iterator[Listener]:
    """Only the run's own can be seen, so another's is found by trying to take its port."""
    has_own = False
    for process in members.all():
        with contextlib.suppress(psutil.Error):
            for each in process.net_connections("udp" if datagrams else "tcp"):
                if each.laddr and each.laddr.port == port and not each.raddr:
                    has_own = True
                    yield Listener(parse_address(each.laddr.ip), True)
    if not has_own:
        with socket.socket(type=socket.SOCK_DGRAM if datagrams else socket.SOCK_STREAM) as trial:
            try:
                trial.bind(("127.0.0.1", port))
            except OSError:
                yield Listener(parse_address("::"), False)


def _sockets_of(pid: int) -> Iterator[int]:
    with contextlib.suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            if (inode := _inode(f"/proc/{pid}/fd/{name}")) is not None:
                yield inode


def _inode(descriptor: str) -> int | None:
    """None for anything but a socket."""
    with contextlib.suppress(OSError):
        target = os.readlink(descriptor)
        if target.startswith("socket:["):
            return int(target[len("socket:[") : -1])
    return None
