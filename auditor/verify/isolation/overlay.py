"""A new root in a mount namespace, in which every folder is a copy-on-write overlay of the real one, or read-only."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence

from loadaudit.auditor.verify.isolation import linux
from loadaudit.auditor.verify.isolation.confinement import Change, Confinement
from loadaudit.auditor.verify.isolation.scratch import SHARED_MEMORY, VIEW, Scratch, entries
from loadaudit.runtime.isolation.paths import is_within

_KERNEL_FOLDERS = ("/proc", "/sys", "/dev/pts", "/dev/mqueue", "/dev/hugepages")
_MOST_ENTRIES_TO_SPLIT = 256
_LARGEST_COPIED = 2**20


class Overlay(Confinement):
    def __init__(self, scratch: Scratch, writable: Sequence[str]) -> None:
        super().__init__(scratch, writable)
        self._root, self._layers = scratch.folder(VIEW), scratch.folder("layers")
        self._uppers: dict[str, str] = {}
        """For each overlaid folder, where its changes go."""
        self._numbers = itertools.count()
        self._needed = [os.path.realpath(each) for each in (self.cwd, tempfile.gettempdir(), os.path.expanduser("~"))]

    def prepare(self) -> None:
        self._in_user_namespace = _unshare()
        linux.mount(None, "/", flags=linux.MS_REC | linux.MS_PRIVATE)
        self._mounts = linux.mounts()
        self._options = "volatile,userxattr"
        linux.bind(self._root, self._root, read_only=False)
        self._place("/")
        for path in self.writable:
            linux.bind(path, self._root + path, read_only=False)

    def enter(self) -> None:
        linux.call("unshare", linux.CLONE_NEWNS)
        linux.change_root(self._root)
        os.chdir(self.cwd)
        if self._in_user_namespace and os.geteuid():
            linux.drop_capabilities()

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            while True:  # Only in the keeper is anything mounted here.
                linux.unmount(self._root)
        super().remove()

    def _place(self, path: str) -> None:
        target = self._root + path
        beneath = [each for each in self._mounts if each != path and is_within(each, path)]
        if path in _KERNEL_FOLDERS:
            linux.bind(path, target, read_only=False)
            return
        if path == "/dev" or not os.path.isdir(path) or os.statvfs(path).f_flag & os.ST_RDONLY:
            linux.bind(path, target, read_only=True)
        elif not self._overlay(path):
            if beneath and self._split(path):
                return
            linux.bind(path, target, read_only=True)
        for each in beneath:
            if not any(other != each and is_within(each, other) for other in beneath) and os.path.exists(each):
                self._place(each)

    def _overlay(self, path: str) -> bool:
        layer = os.path.join(self._layers, str(next(self._numbers)))
        upper, work = f"{layer}/upper", f"{layer}/work"
        os.makedirs(upper)
        os.mkdir(work)
        for needed in self._needed:
            if is_within(needed, path):
                os.makedirs(os.path.join(upper, os.path.relpath(needed, path)), exist_ok=True)
        os.chmod(upper, stat.S_IMODE(os.stat(path).st_mode) | 0o700)
        descriptors = [os.open(each, os.O_PATH) for each in (path, upper, work)]
        layers = "lowerdir=/proc/self/fd/{},upperdir=/proc/self/fd/{},workdir=/proc/self/fd/{}".format(*descriptors)
        try:
            linux.mount("overlay", self._root + path, "overlay", options=f"{layers},{self._options}")
        except OSError:
            return False
        finally:
            for each in descriptors:
                os.close(each)
        self._uppers[path] = upper
        return True

    def _split(self, path: str) -> bool:
        names = os.listdir(path) if os.access(path, os.R_OK) else None
        if names is None or len(names) > _MOST_ENTRIES_TO_SPLIT:
            return False
        stand_in = os.path.join(self._layers, str(next(self._numbers)))
        os.mkdir(stand_in)
        linux.bind(stand_in, self._root + path, read_only=False)
        for name in names:
            real = os.path.join(path, name)
            with contextlib.suppress(FileNotFoundError, PermissionError):
                if os.path.islink(real):
                    os.symlink(os.readlink(real), self._root + real)
                elif os.path.isfile(real) and os.path.getsize(real) < _LARGEST_COPIED:
                    shutil.copy2(real, self._root + real)
                else:
                    os.mkdir(self._root + real) if os.path.isdir(real) else os.mknod(self._root + real)
                    self._place(real)
        return True

    def changes(self) -> Iterator[Change]:
        for folder, upper in self._uppers.items():
            for entry in () if folder == SHARED_MEMORY else entries(upper):
                status, path = entry.stat(follow_symlinks=False), folder.rstrip("/") + entry.path[len(upper) :]
                if not stat.S_ISDIR(status.st_mode):
                    yield Change(path, None if stat.S_ISCHR(status.st_mode) else status.st_size)


def _unshare() -> bool:
    with contextlib.suppress(OSError):
        linux.call("unshare", linux.CLONE_NEWNS)
        return False
    user, group = os.geteuid(), os.getegid()
    linux.call("unshare", linux.CLONE_NEWUSER | linux.CLONE_NEWNS)
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    return True
