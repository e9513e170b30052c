"""Build a new root in which every folder is a copy-on-write overlay of the real one, or else read-only."""

from __future__ import annotations

import contextlib
import itertools
import os
import stat
from collections.abc import Sequence

from loadaudit.auditor.system import mounts
from loadaudit.auditor.verify.isolation import linux, sockets
from loadaudit.auditor.verify.isolation.scratch import SHARED_MEMORY
from loadaudit.runtime.isolation.copying import copy_file
from loadaudit.runtime.isolation.paths import is_within
from loadaudit.runtime.isolation.working_copy import SCRATCH_PREFIX

_PASSED_THROUGH = ("/proc", "/dev/pts", "/dev/mqueue", "/dev/hugepages")
_MOST_ENTRIES_TO_SPLIT = 256
_LARGEST_COPIED, _LARGEST_COPIED_IN_MEMORY = 2**20, 2**16


class Layers:
    def __init__(
        self,
        root: str,
        folder: str,
        memory_folder: str | None,
        options: str,
        needed: Sequence[str],
        hung_mounts: Sequence[str],
    ) -> None:
        """Changes go to `folder`, and those in /dev/shm to `memory_folder`; without that, /dev/shm is the real one."""
        self._root, self._folder, self._memory_folder = root, folder, memory_folder
        self._options, self._needed, self.hung_mounts = options, needed, hung_mounts
        self._mounts = mounts.table()
        self._numbers = itertools.count()
        self.uppers: dict[str, str] = {}
        """For each overlaid folder, where its changes go."""
        self.stand_ins: dict[str, str] = {}
        """The same for each folder that was split."""
        self.bound: set[str] = set()
        """The entries of those that are only there to be mounted on."""
        self.copied: dict[str, tuple[int, int]] = {}
        """The entries of those that were copied, each with the size and time that its copy began with."""
        self.has_gaps = False
        """Whether something that can really be written is read-only here."""

    def build(self, allowed_sockets: Sequence[str]) -> None:
        """`allowed_sockets` are the paths that the user has named, each a socket or a folder of them."""
        linux.bind(self._root, self._root, read_only=False)
        self._place("/")
        self._pass_sockets(allowed_sockets)

    def upper_of(self, path: str) -> tuple[str, str] | None:
        """The overlaid folder that holds `path`, and where a private `path` is stored."""
        folder = max((each for each in self.uppers if is_within(path, each)), key=len, default=None)
        return None if folder is None else (folder, self.uppers[folder] + path[len(folder.rstrip("/")) :])

    def is_mount(self, path: str) -> bool:
        """In reality."""
        return path in self._mounts

    def unbind(self, path: str) -> None:
        """In the keeper. What is left of the entry is an empty file or folder."""
        linux.unmount(self._root + path)
        self.bound.remove(path)
        self.uppers.pop(path, None)

    def _place(self, path: str) -> None:
        target = self._root + path
        beneath = [each for each in self._mounts if each != path and is_within(each, path)]
        if path in self._mounts and self._mounts[path].kind == "autofs" and not beneath:
            return  # To touch it would ask for a mount that cannot arrive here.
        if path in self.hung_mounts:
            self.has_gaps = True
            with contextlib.suppress(OSError):  # To bind it asks nothing of its server, unless it is stale.
                linux.bind(path, target, read_only=True)
            return
        if path in _PASSED_THROUGH or (path == SHARED_MEMORY and not self._memory_folder):
            linux.bind(path, target, read_only=False)
            return
        if path == SHARED_MEMORY and self._split(path):
            return  # Before 2.34, glibc takes it for its semaphores only if it is a tmpfs, which an overlay is not.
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
            is_outermost = not any(other != each and is_within(each, other) for other in beneath)
            if is_outermost and (each in self.hung_mounts or os.path.exists(each)):
                self._place(each)

    def _new_folder(self, path: str) -> str:
        parent = self._memory_folder if path == SHARED_MEMORY and self._memory_folder else self._folder
        os.mkdir(folder := os.path.join(parent, str(next(self._numbers))))
        return folder

    def _overlay(self, path: str) -> bool:
        mount = mounts.holding(path, self._mounts)
        if mount and mount.kind in mounts.PARALLEL:
            return False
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
        found = entries_to_split(path)
        if found is None:
            return False
        self.stand_ins[path] = self._new_folder(path)
        linux.bind(self.stand_ins[path], self._root + path, read_only=False)
        largest_copied = _LARGEST_COPIED
        if path == SHARED_MEMORY:
            os.chmod(self.stand_ins[path], 0o1777)
            largest_copied = _LARGEST_COPIED_IN_MEMORY
        for entry in found:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                self._mirror(entry, largest_copied)
        return True

    def _mirror(self, entry: os.DirEntry[str], largest_copied: int) -> None:
        target = self._root + entry.path
        is_small = entry.path not in self.hung_mounts and not entry.is_symlink() and entry.is_file()
        is_small = is_small and entry.stat().st_size < largest_copied
        if entry.is_symlink():
            os.symlink(os.readlink(entry), target)
        elif is_small and os.access(entry, os.R_OK):
            copy_file(entry.path, target)
            status = os.stat(target)
            self.copied[entry.path] = status.st_size, status.st_mtime_ns
        else:
            (os.mkdir if entry.is_dir() else os.mknod)(target)
            self.bound.add(entry.path)
            self._place(entry.path)

    def _pass_sockets(self, allowed: Sequence[str]) -> None:
        """Seen through an overlay, a socket's file no longer leads to its server. The broker decides who gets there."""
        names = [each for each in sockets.bound_unix_names() if each.startswith("/")]
        # The kernel does not list the socket of a server in another container.
        for path in allowed:
            if not is_within(path, *self.hung_mounts):
                names.append(path)
                with contextlib.suppress(OSError):
                    names += [os.path.join(path, name) for name in os.listdir(path)]
        for path in {os.path.realpath(each) for each in names if not is_within(each, *self.hung_mounts)}:
            with contextlib.suppress(OSError):
                if stat.S_ISSOCK(os.stat(path).st_mode):
                    linux.bind(path, self._root + path, read_only=True)


def entries_to_split(folder: str) -> list[os.DirEntry[str]] | None:
    """None if there are too many to give each a mount, or if they cannot be listed."""
    if not os.access(folder, os.R_OK):
        return None
    with os.scandir(folder) as listing:
        wanted = (each for each in listing if not each.name.startswith(SCRATCH_PREFIX))
        found = list(itertools.islice(wanted, _MOST_ENTRIES_TO_SPLIT + 1))
    return found if len(found) <= _MOST_ENTRIES_TO_SPLIT else None


def mount_overlay(lower: str, upper: str, work: str, target: str, options: str) -> None:
    """By descriptors, since a comma or colon in a path would end the option."""
    descriptors = [os.open(each, os.O_PATH) for each in (lower, upper, work)]
    layers = "lowerdir=/proc/self/fd/{},upperdir=/proc/self/fd/{},workdir=/proc/self/fd/{}".format(*descriptors)
    try:
        linux.mount("overlay", target, "overlay", options=f"{layers},{options}".rstrip(","))
    finally:
        for each in descriptors:
            os.close(each)


def _is_read_only(path: str) -> bool:
    return bool(os.statvfs(path).f_flag & os.ST_RDONLY)
