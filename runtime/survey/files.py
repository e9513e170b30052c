"""The digest of a file's bytes, which finds a copy under any name."""

from __future__ import annotations

import os

from ..samples.digests import OF_UNREAD, Digested, digest_bytes

_WHOLE, _BLOCKS = 2**20, 16
"""Of a larger file, as many bytes are read in blocks that are spread over it."""

Stamp = tuple[int, int]


def digest_of_file(path: str) -> Digested:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return Digested(OF_UNREAD)
    try:
        size = os.fstat(descriptor).st_size
        if size <= _WHOLE:
            return Digested(digest_bytes(os.pread(descriptor, size, 0)))
        blocks = [os.pread(descriptor, _WHOLE // _BLOCKS, size * number // _BLOCKS) for number in range(_BLOCKS)]
        return Digested(digest_bytes(b"".join([hex(size).encode(), *blocks])))
    except OSError:
        return Digested(OF_UNREAD)
    finally:
        os.close(descriptor)


def stamp_of_file(path: str) -> Stamp | None:
    """It changes when the file is written or replaced. None if there is no such file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def size_of_file(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0
