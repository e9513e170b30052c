"""What is mounted where. Nothing here touches a mounted file system, which may have stopped answering."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from loadaudit.runtime.isolation.paths import is_within

_TABLE = "/proc/self/mountinfo"

PARALLEL = frozenset({"lustre", "gpfs", "panfs"})
"""These refuse to be an overlay's lower layer, or accept and then fail reads."""
_ON_A_NETWORK = PARALLEL | {"nfs", "nfs4", "cifs", "smb3", "ceph", "afs", "beegfs", "wekafs", "9p", "virtiofs", "dvs"}


class Mount(NamedTuple):
    point: str
    kind: str
    options: tuple[str, ...] = ()
    root: str = "/"
    """The folder of the file system that is mounted."""
    kind_options: tuple[str, ...] = ()

    @property
    def has_server(self) -> bool:
        """Whether another machine or a daemon answers for it."""
        return self.kind in _ON_A_NETWORK or self.kind.partition(".")[0] in ("fuse", "fuseblk")


def table() -> dict[str, Mount]:
    """By mount point. Of several on one point, the one on top. Empty where the system has no such table."""
    found = {}
    try:
        with open(_TABLE, "rb") as file:
            rows = [line.split() for line in file]
    except OSError:
        return {}
    for row in rows:
        kind = row[row.index(b"-") + 1]
        point, root = _unescaped(row[4]), _unescaped(row[3])
        found[point] = Mount(point, kind.decode(), _options(row[5]), root, _options(row[-1]))
    return found


def holding(path: str, mounts: dict[str, Mount]) -> Mount | None:
    """The mount on which a resolved path lies."""
    points = [point for point in mounts if is_within(path, point)]
    return mounts[max(points, key=len)] if points else None


def _options(field: bytes) -> tuple[str, ...]:
    return tuple(os.fsdecode(field).split(","))


def _unescaped(field: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), field))
