"""What the run's first process has inherited open. It would reach the real files and servers past any view."""

from __future__ import annotations

import contextlib
import fcntl
import mmap
import os
import socket
import stat
import sys
from collections.abc import Iterator, Mapping

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.system.hosts import parse_address
from loadaudit.auditor.verify.isolation.confinement import Confinement
from loadaudit.auditor.verify.isolation.servers import Servers
from loadaudit.auditor.verify.isolation.sockets import Destination, Endpoint
from loadaudit.runtime.isolation.memmaps import PRIVATE, remap

_LARGEST_COPIED = 2**26
_F_GETPATH = 50


def _descriptors(will_execute: bool) -> Iterator[tuple[int, os.stat_result]]:
    """Only what is marked inheritable outlives the start of a command."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        try:
            status = os.fstat(descriptor)
        except OSError:
            continue  # The listing's own.
        if descriptor > 2 and (not will_execute or os.get_inheritable(descriptor)):
            yield descriptor, status


def dead_ends_for_connections(servers: Servers, will_execute: bool) -> dict[int, socket.socket]:
    """In the keeper. By descriptor, what is to replace each connection to a server that the run must not reach."""
    sockets = [descriptor for descriptor, status in _descriptors(will_execute) if stat.S_ISSOCK(status.st_mode)]
    found = {}
    for descriptor in sockets:
        if str(descriptor) == os.environ.get("PMI_FD"):
            continue  # The line to the job's launcher.
        with contextlib.suppress(OSError), _borrowed(descriptor) as connection:
            peer = _peer_of(connection)
            if peer and (target := servers.closed_target(peer, connection.type == socket.SOCK_DGRAM)):
                found[descriptor] = servers.dead_ends.for_stream(target)
    return found


@contextlib.contextmanager
def _borrowed(descriptor: int) -> Iterator[socket.socket]:
    connection = socket.socket(fileno=descriptor)
    try:
        yield connection
    finally:
        connection.detach()


def _peer_of(connection: socket.socket) -> Destination | None:
    """Raises `OSError` if it has none."""
    peer = connection.getpeername()
    if connection.family in (socket.AF_INET, socket.AF_INET6):
        return Endpoint(parse_address(peer[0]), peer[1])
    if connection.family != socket.AF_UNIX or not peer:
        return None
    name = os.fsdecode(peer).replace("\0", "@")
    return name if name.startswith("@") else os.path.abspath(name)


def cut_connections(dead_ends: Mapping[int, socket.socket]) -> None:
    """In the run's first process."""
    for descriptor, dead_end in dead_ends.items():
        os.set_blocking(dead_end.fileno(), os.get_blocking(descriptor))
        os.dup2(dead_end.fileno(), descriptor, os.get_inheritable(descriptor))
        dead_end.close()


def reopen(confinement: Confinement, will_execute: bool) -> None:
    """Once inside the view."""
    for descriptor, status in _descriptors(will_execute):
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
