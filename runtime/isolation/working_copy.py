"""A private mirror of the whole file tree, made only as far as it is written to.

`ROOT/a/b` mirrors `/a/b`. It starts as a placeholder: a symbolic link to the real thing. Before a write, a file's
placeholder becomes a copy, and a folder's becomes a folder of placeholders.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import stat
import sys
from collections import deque
from collections.abc import Callable, Sequence

from .copying import c_library, copy_file, require_room, space_of
from .paths import is_within, link_target, resolve

SCRATCH_PREFIX = ".loadaudit-"
_MARK = "/."
"""Starts a placeholder's target, which tells it from the user's own links wherever it is moved."""
LARGE_FOLDER = 20_000
"""Above this many entries, only a write into a folder is reason enough to list it."""
_MOST_SIBLINGS = 2_000
_AHEAD_ENTRIES, _AHEAD_FOLDER, _AHEAD_FILE, _AHEAD_BYTES = 500, 200, 2**18, 2**24
_NOT_AHEAD = (".git", ".hg", "__pycache__", "node_modules", "site-packages")


def original_of(path: str, dir_fd: int | None = None) -> str:
    """What a placeholder stands for. Empty for anything else."""
    target = link_target(path, dir_fd)
    return target[len(_MARK) :] if target.startswith(_MARK + "/") else ""


def make_placeholder(original: str, path: str) -> None:
    os.symlink(_MARK + original, path)


def drafts_of(root: str) -> str:
    """Where a copy is made before it takes its place."""
    return root + "-drafts"


class WorkingCopy:
    def __init__(self, root: str, writable: Sequence[str], room: Callable[[], int]) -> None:
        self.root, self._writable, self._room = root, writable, room
        self.copies: dict[int, tuple[int, int]] = {}
        """By inode, the size and time that each copy started with."""

    def start(self, folders: Sequence[str], reachable: Sequence[str]) -> None:
        """Mirrors the way to each of `folders`, and makes sure that `reachable` are in it."""
        os.makedirs(drafts_of(self.root))
        make_placeholder("/", self.root)
        self.expand_partly(self.root)
        for path in (*folders, *reachable):
            for folder, child in itertools.pairwise(_lineage(path)):
                place = self.root + folder.rstrip("/")
                if path in folders and original_of(place):
                    self.expand_partly(place)
                if os.path.islink(place):
                    break
                if os.path.exists(child) and not os.path.lexists(self.root + child):
                    make_placeholder(child, self.root + child)

    def expand_partly(self, place: str) -> None:
        """For a folder that is only passed through, however large it is."""
        if (original := original_of(place)) and not self._is_writable(original):
            entries = _listing(original, LARGE_FOLDER) if os.access(original, os.R_OK) else []
            self._expand(
                place, sorted(entries, key=lambda entry: not entry.is_dir(follow_symlinks=False))[:_MOST_SIBLINGS]
            )

    def copy_ahead(self, project: str, leaving: Sequence[str]) -> None:
        """The top of the project becomes plain folders and files, for programs that treat links differently.

        Nothing within `leaving` is touched.
        """
        self.materialize(self.root + project.rstrip("/"), most_entries=LARGE_FOLDER)
        waiting, entries, size = deque([self.root + project.rstrip("/")]), 0, 0
        while waiting and entries < _AHEAD_ENTRIES and not os.path.islink(folder := waiting.popleft()):
            names = os.listdir(folder)
            for place in (f"{folder}/{name}" for name in sorted(names) if name not in _NOT_AHEAD):
                with contextlib.suppress(OSError):
                    if entries >= _AHEAD_ENTRIES or not (original := original_of(place)):
                        continue
                    if is_within(original, *leaving):
                        continue
                    status = os.stat(original)
                    if stat.S_ISDIR(status.st_mode):
                        entries += 1
                        if not _is_environment(original) and self.materialize(place, most_entries=_AHEAD_FOLDER):
                            entries += len(os.listdir(place))
                            waiting.append(place)
                    elif len(names) <= _AHEAD_FOLDER and status.st_size <= min(_AHEAD_FILE, _AHEAD_BYTES - size):
                        entries, size = entries + 1, size + status.st_size
                        self.materialize(place)

    def make_private(
        self, path: str, follow: bool, process: int = 0, *, empty: bool = False, most_entries: int | None = None
    ) -> str:
        """Materializes each placeholder that `path` leads through, and returns where it then leads."""

        def replace(place: str, is_last: bool) -> bool:
            return is_within(place, self.root) and self.materialize(
                place, empty=empty and is_last, most_entries=most_entries
            )

        return resolve(path, follow, process, replace=replace)

    def materialize(self, place: str, *, empty: bool = False, most_entries: int | None = None) -> bool:
        original = original_of(place)
        if not original or self._is_writable(original):
            return False
        if os.path.isdir(original):
            entries = _listing(original, most_entries)
            if most_entries and len(entries) > most_entries:
                return False
            self._expand(place, entries)
            return True
        if not os.path.isfile(original):
            return False
        require_room(original, 0 if empty else space_of(os.stat(original)), self._room())
        copy_file(original, draft := self._draft(), empty=empty)
        if not empty:
            status = os.stat(draft)
            self.copies[status.st_ino] = status.st_size, status.st_mtime_ns
        os.replace(draft, place)
        return True

    def _expand(self, place: str, entries: Sequence[os.DirEntry[str]]) -> None:
        os.mkdir(draft := self._draft())
        for entry in entries:
            if entry.name.startswith(SCRATCH_PREFIX):
                continue
            if not entry.is_symlink():
                make_placeholder(entry.path, f"{draft}/{entry.name}")
            elif target := link_target(entry.path):
                os.symlink(self.root + target if target.startswith("/") else target, f"{draft}/{entry.name}")
        status = os.stat(place)
        os.chmod(draft, stat.S_IMODE(status.st_mode) | 0o700)
        os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
        _swap(draft, place)

    def _draft(self) -> str:
        return os.path.join(drafts_of(self.root), os.urandom(8).hex())

    def _is_writable(self, original: str) -> bool:
        return is_within(original, *self._writable)


def _is_environment(folder: str) -> bool:
    return os.path.exists(f"{folder}/pyvenv.cfg") or os.path.exists(f"{folder}/conda-meta")


def _lineage(path: str) -> list[str]:
    """`/a/b` gives `/`, `/a` and `/a/b`."""
    return ["/", *itertools.accumulate(f"/{name}" for name in path.split("/") if name)]


def _listing(folder: str, most: int | None) -> list[os.DirEntry[str]]:
    """Stops at one more than `most`."""
    with os.scandir(folder) as entries:
        return list(itertools.islice(entries, most and most + 1))


def _swap(folder: str, link: str) -> None:
    """In one step where the file system can, so that a reader in another process never finds the name missing."""
    libc, names, exchange, here = c_library(), (os.fsencode(folder), os.fsencode(link)), 2, -100
    if sys.platform == "darwin":
        failed = libc.renamex_np(*names, exchange)
    else:
        failed = not hasattr(libc, "renameat2") or libc.renameat2(here, names[0], here, names[1], exchange)
    os.unlink(link if failed else folder)
    if failed:
        os.rename(folder, link)
