"""Build a new root in which every folder is a copy-on-write overlay of the real one, or else read-only."""

from __future__ import annotations

import contextlib
import itertools
import os
import stat
from collections.abc import Sequence

from loadaudit.auditor.verify.isolation import linux
from loadaudit.auditor.verify.isolation.scratch import SHARED_MEMORY
from loadaudit.runtime.isolation.copying import copy_file
from loadaudit.runtime.isolation.paths import is_within

_PASSED_THROUGH = ("/proc", "/dev/pts", "/dev/mqueue", "/dev/hugepages")
_MOST_ENTRIES_TO_SPLIT = 256
_LARGEST_COPIED = 2**20


class Layers:
    def __init__(self, root: str, folder: str, memory_folder: str | None, options: str, needed: Sequence[str]) -> None:
        """Changes go to `folder`, and those in /dev/shm to `memory_folder`; without that, /dev/shm is the real one."""
        self._root, self._folder, self._memory_folder = root, folder, memory_folder
        self._options, self._needed = options, needed
        self._mounts = linux.mounts()
        self._numbers = itertools.count()
        self.uppers: dict[str, str] = {}
        """For each overlaid folder, where its changes go."""
        self.stand_ins: dict[str, str] = {}
        """The same for each folder that was split."""
        self.bound: set[str] = set()
        """The entries of those that are only there to be mounted on."""
        self.has_gaps = False
        """Whether something that can really be written is read-only here."""

    def build(self) -> None:
        linux.bind(self._root, self._root, read_only=False)
        self._place("/")
        self._pass_sockets()

    def upper_of(self, path: str) -> tuple[str, str] | None:
        """The overlaid folder that holds `path`, and where a private `path` is stored."""
        folder = max((each for each in self.uppers if is_within(path, each)), key=len, default=None)
        return None if folder is None else (folder, self.uppers[folder] + path[len(folder.rstrip("/")) :])

    def _place(self, path: str) -> None:
        target = self._root + path
        beneath = [each for each in self._mounts if each != path and is_within(each, path)]
        if self._mounts.get(path) == "autofs" and not beneath:
            return  # To touch it would ask for a mount that cannot arrive here.
        if path in _PASSED_THROUGH or (path == SHARED_MEMORY and not self._memory_folder):
            linux.bind(path, target, read_only=False)
            return
        if (
            path in ("/dev", "/sys")
            or not os.access(path, os.X_OK if os.path.isdir(path) else os.W_OK)
            or _is_read_only(path)
        ):
            linux.bind(path, target, read_only=True)
        elif not (os.path.isdir(path) and self._overlay(path)):
            if beneath and self._split(path):
                return
            linux.bind(path, target, read_only=True)
            self.has_gaps = True
            beneath += [each for each in self._needed if beneath and each != path and is_within(each, path)]
        for each in () if path == "/sys" else dict.fromkeys(beneath):
            if not any(other != each and is_within(each, other) for other in beneath) and os.path.exists(each):
                self._place(each)

    def _new_folder(self, path: str) -> str:
        parent = self._memory_folder if path == SHARED_MEMORY and self._memory_folder else self._folder
        os.mkdir(folder := os.path.join(parent, str(next(self._numbers))))
        return folder

    def _overlay(self, path: str) -> bool:
        upper = self._new_folder(path)
        os.chmod(upper, stat.S_IMODE(os.stat(path).st_mode) & 0o1777 | 0o700)
        try:
            mount_overlay(path, upper, self._new_folder(path), self._root + path, self._options)
        except OSError:
            return False
        self.uppers[path] = upper
        return True

    def _split(self, path: str) -> bool:
        """Without privilege, no overlay may cover a mount. So a private folder stands in, with one for each entry."""
        if not os.access(path, os.R_OK):
            return False
        with os.scandir(path) as listing:
            found = list(itertools.islice(listing, _MOST_ENTRIES_TO_SPLIT + 1))
        if len(found) > _MOST_ENTRIES_TO_SPLIT:
            return False
        self.stand_ins[path] = self._new_folder(path)
        linux.bind(self.stand_ins[path], self._root + path, read_only=False)
        for entry in found:
            target = self._root + entry.path
            with contextlib.suppress(FileNotFoundError, PermissionError):
                if entry.is_symlink():
                    os.symlink(os.readlink(entry), target)
                elif entry.is_file() and entry.stat().st_size < _LARGEST_COPIED and os.access(entry, os.R_OK):
                    copy_file(entry.path, target)
                else:
                    (os.mkdir if entry.is_dir() else os.mknod)(target)
                    self.bound.add(entry.path)
                    self._place(entry.path)
        return True

    def _pass_sockets(self) -> None:
        """Seen through an overlay, a socket's file no longer leads to its server."""
        with open("/proc/net/unix", "rb") as table:
            paths = {os.fsdecode(row[7]) for line in table if len(row := line.rstrip(b"\n").split(maxsplit=7)) == 8}
        for path in (os.path.realpath(each) for each in paths if each.startswith("/")):
            with contextlib.suppress(OSError):
                if stat.S_ISSOCK(os.stat(path).st_mode):
                    linux.bind(path, self._root + path, read_only=True)


def mount_overlay(lower: str, upper: str, work: str, target: str, options: str) -> None:
    """By descriptors, since a comma or colon in a path would end the option."""
    descriptors = [os.open(each, os.O_PATH) for each in (lower, upper, work)]
    layers = "lowerdir=/proc/self/fd/{},upperdir=/proc/self/fd/{},workdir=/proc/self/fd/{}".format(*descriptors)
    try:
        linux.mount("overlay", target, "overlay", options=f"{layers},{options}")
    finally:
        for each in descriptors:
            os.close(each)


def _is_read_only(path: str) -> bool:
    return bool(os.statvfs(path).f_flag & os.ST_RDONLY)
