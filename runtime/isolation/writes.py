"""A change that a process is about to make."""

from __future__ import annotations

import errno
import os
from typing import NamedTuple

OPEN, CREATE, REMOVE, RENAME, LINK = "open", "create", "remove", "rename", "link"
ALTER = "alter"
"""Its size, mode, owner, times or attributes."""
ENTER = "enter"
"""Changes nothing, but decides where relative paths will lead."""
OPEN_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

PROCEED, DONE = None, 0
Answer = int | None
"""`PROCEED`, `DONE` if the change has been made in the process's stead, or an error number."""


class Write(NamedTuple):
    kind: str
    path: str
    """Absolute, but not resolved."""
    follow: bool = False
    flags: int = 0
    """Of an open or a rename. For a removal, whether it is of a folder."""
    target: str = ""
    """The new name, for a rename or a link."""
    process: int = 0
    by_descriptor: bool = False
    """Whether the path is relative to an open file or folder."""


def natural_error(kind: str, place: str, flags: int = 0) -> Answer:
    """The error that a write would meet without isolation too. Programs expect these, and carry on."""
    exists, folder = os.path.lexists(place), os.path.dirname(place)
    if exists and (kind == CREATE or (kind == OPEN and flags & os.O_CREAT and flags & os.O_EXCL)):
        return errno.EEXIST
    if not exists and not (os.path.isdir(folder) and (kind == CREATE or (kind == OPEN and flags & os.O_CREAT))):
        return errno.ENOENT if os.access(folder, os.X_OK) or not os.path.isdir(folder) else errno.EACCES
    if kind == OPEN and os.path.isdir(place):
        return errno.EISDIR
    changed = place if exists and kind in (OPEN, ALTER) else folder
    if os.access(changed, os.W_OK) or (kind == ALTER and os.lstat(place).st_uid == os.geteuid()):
        return PROCEED
    return errno.EROFS if os.statvfs(changed).f_flag & os.ST_RDONLY else errno.EACCES


def is_system(place: str) -> bool:
    """A device, or one of the kernel's own files."""
    return place.startswith(("/dev/", "/proc/")) and not place.startswith("/dev/shm/")


def is_optional(place: str) -> bool:
    """Where writers do without, such as a cache, or a GPU driver that tidies its device files."""
    is_cache = "/__pycache__/" in place + "/" or place.startswith("/var/cache/") or place.endswith(".git/index.lock")
    return is_cache or is_system(place) or place.startswith("/sys/")
