"""Show Python each placeholder of the working copy as the file or folder that it stands for.

Otherwise `os.walk` and `rglob` would pass over a dataset, `rmtree` would refuse a folder, and `Path.resolve` would
lead out of the working copy.
"""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterator
from typing import Any

from .working_copy import original_of

_HOLDERS = (("pathlib", "_NormalAccessor"), ("glob", "_Globber"), ("glob", "_StringGlobber"))


def hide_placeholders() -> None:
    for stand_in in (_Stat(os.stat), _LinkStat(os.lstat), _ScanDir(os.scandir)):
        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if stand_in.__wrapped__ in supported:
                supported.add(stand_in)
        # In some releases these classes hold the built-in, if they were imported before us.
        for holder in (os, *(getattr(sys.modules.get(module), name, None) for module, name in _HOLDERS)):
            if getattr(holder, stand_in.__name__, None) is stand_in.__wrapped__:
                setattr(holder, stand_in.__name__, stand_in)


class _StandIn:
    """No function, because a class that holds it would then bind it, which does not happen to a built-in."""

    def __init__(self, original: Any) -> None:
        self.__wrapped__, self.__module__ = original, "os"
        self.__name__ = self.__qualname__ = str(original.__name__)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        raise NotImplementedError

    def __reduce__(self) -> str:
        return self.__name__


class _Stat(_StandIn):
    def __call__(self, path: Any, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> Any:
        status = self.__wrapped__(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks)
        return status if follow_symlinks else _seen_through(status, path, dir_fd)


class _LinkStat(_StandIn):
    def __call__(self, path: Any, *, dir_fd: int | None = None) -> Any:
        return _seen_through(self.__wrapped__(path, dir_fd=dir_fd), path, dir_fd)


def _seen_through(status: os.stat_result, path: Any, dir_fd: int | None) -> os.stat_result:
    original = stat.S_ISLNK(status.st_mode) and original_of(os.fsdecode(path), dir_fd)
    return os.stat(original) if original else status


class _ScanDir(_StandIn):
    def __call__(self, path: Any = None) -> Any:
        return _Listing(self.__wrapped__(path), path if isinstance(path, int) else None)


class _Listing:
    def __init__(self, entries: Any, dir_fd: int | None) -> None:
        self._entries, self._dir_fd, self.close = entries, dir_fd, entries.close

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        entry = next(self._entries)
        return _Entry(entry) if entry.is_symlink() and original_of(os.fsdecode(entry.path), self._dir_fd) else entry

    def __enter__(self) -> _Listing:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class _Entry:
    def __init__(self, entry: os.DirEntry[Any]) -> None:
        self._entry = entry

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return os.DirEntry

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)

    def __fspath__(self) -> Any:
        return self._entry.path

    def is_symlink(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._entry.is_dir()

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._entry.is_file()

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return self._entry.stat()
