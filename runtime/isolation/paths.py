"""Between the paths that the run uses and the real ones."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Callable

from .state import WORKING_COPY_VARIABLE

_GENERATED = re.compile(r"/(torchinductor_[^/]*|\.triton|torch_extensions)/|/_remote_module_[^/]*\.py$")
_GENERATED_FOLDERS = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR")
_MOST_LINKS = 40


def is_within(path: str, *folders: str) -> bool:
    """Within any of them."""
    return any(path == folder or path.startswith(folder.rstrip("/") + "/") for folder in folders)


def real_path(path: str) -> str:
    """As `os.path.realpath`, but a file of the working copy is named as the real one."""
    return os.path.realpath(path).removeprefix(os.environ.get(WORKING_COPY_VARIABLE, "")) or "/"


def source_file(path: str) -> tuple[str, bool]:
    """The real path of a file of code, and whether torch generated it."""
    real = real_path(path)
    folders = (real_path(os.environ[name]) for name in _GENERATED_FOLDERS if os.environ.get(name))
    return real, bool(_GENERATED.search(real)) or is_within(real, *folders)


def resolve(
    path: str, follow: bool, process: int = 0, root: str = "", replace: Callable[[str, bool], bool] | None = None
) -> str:
    """Where an absolute path leads for `process`, whose `/` is `root`. `follow` applies to its last part.

    `replace` is offered each link on the way, and whether it is the last. It says if it put something in its place.
    """
    names, place, links = _parts(path), "", 0
    while names:
        name = names.pop()
        if name == "..":
            place = place.rpartition("/")[0]
            continue
        folder, place = place, f"{place}/{name}"
        if process and place in ("/proc/self", "/proc/thread-self"):
            place = f"/proc/{process}"
        elif (names or follow) and (target := link_target(root + place)):
            if replace and replace(place, not names):
                continue
            if (links := links + 1) > _MOST_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            place = "" if target.startswith("/") else folder
            names += _parts(target)
    return place or "/"


def _parts(path: str) -> list[str]:
    return [name for name in reversed(path.split("/")) if name not in ("", ".")]


def link_target(path: str, dir_fd: int | None = None) -> str:
    """Empty for anything but a symbolic link."""
    try:
        return os.readlink(path, dir_fd=dir_fd)
    except OSError:
        return ""
