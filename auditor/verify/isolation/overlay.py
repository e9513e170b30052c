"""A view in which the kernel keeps every write private, wherever it goes."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import tempfile
from collections.abc import Iterator, Sequence

from loadaudit.auditor.system.hosts import AllowedHost
from loadaudit.auditor.verify.isolation import linux, namespaces
from loadaudit.auditor.verify.isolation.confinement import Change, Confinement
from loadaudit.auditor.verify.isolation.layers import Layers, mount_overlay
from loadaudit.auditor.verify.isolation.overlay_repairs import Repairs
from loadaudit.auditor.verify.isolation.ranks import is_one_of_several_ranks
from loadaudit.auditor.verify.isolation.scratch import SHARED_MEMORY, VIEW, Scratch, entries
from loadaudit.auditor.verify.isolation.seccomp import Watched
from loadaudit.auditor.verify.isolation.shared_memory import SharedMemory, is_plain_entry
from loadaudit.runtime.isolation.copying import LARGE_DATABASE, is_sqlite, space_of
from loadaudit.runtime.isolation.paths import is_within, resolve
from loadaudit.runtime.isolation.state import cannot_be_private
from loadaudit.runtime.isolation.writes import (
    ALTER,
    CREATE,
    DONE,
    ENTER,
    LINK,
    OPEN,
    OPEN_FLAGS,
    PROCEED,
    REMOVE,
    RENAME,
    Answer,
    Write,
    is_optional,
    is_system,
    natural_error,
)

# With privilege, the kernel renames folders and changes modes without copying. `volatile` spares us every sync.
_PRIVILEGED, _UNPRIVILEGED = "volatile,index=off,redirect_dir=on,metacopy=on", "volatile,userxattr"
_NO_REPLACE = 1
_ADOPTED_AHEAD = 200


class Overlay(Confinement):
    isolates = True

    def __init__(self, scratch: Scratch, writable: Sequence[str], hosts: Sequence[AllowedHost]) -> None:
        super().__init__(scratch, writable, hosts)
        self._root, self._store = scratch.folder(VIEW), scratch.folder("layers")
        has_own_memory = not is_one_of_several_ranks() or is_within(self.cwd, SHARED_MEMORY)
        self._memory_scratch = Scratch(SHARED_MEMORY) if has_own_memory and os.access(SHARED_MEMORY, os.W_OK) else None
        self._temporary = os.path.realpath(tempfile.gettempdir())
        self._last_large_copy = ""

    def prepare(self) -> None:
        self._in_user_namespace = namespaces.unshare()
        knows_every_owner = namespaces.knows_every_owner()
        options = _PRIVILEGED if knows_every_owner and not self._in_user_namespace else _UNPRIVILEGED
        needed = [self.cwd, self._temporary, os.path.realpath(os.path.expanduser("~"))]
        memory_folder = self._memory_scratch.folder("layers") if self._memory_scratch else None
        self._layers = Layers(self._root, self._store, memory_folder, options, needed)
        self._choose_store(options)
        self._layers.build()
        self._repairs = Repairs(self._root, self._layers, self.scratch.room, knows_every_owner)
        self._memory = None if self._memory_scratch else SharedMemory()
        self._sees_every_write = not knows_every_owner or self._layers.has_gaps or bool(self._memory)
        for folder in needed:
            self._repairs.adopt_ahead(folder, most=_ADOPTED_AHEAD if folder == self.cwd and not self.is_trial else 1)
        for scratch in filter(None, (self.scratch, self._memory_scratch)):
            linux.mount("tmpfs", self._root + scratch.path, "tmpfs")  # Walking into its own layers is an error.
        os.mkdir(self._root + self.run_folder)
        for path in self.writable:
            linux.bind(path, self._root + path, read_only=False)
        self._require_overlay_on(self.cwd)
        self.watched = Watched(self._sees_every_write)
        self._save_state()

    def _choose_store(self, options: str) -> None:
        """Changes cannot be kept on another overlay, as a container's /tmp is, or on NFS. Then they go to memory."""
        for is_last in (False, True):
            try:
                _try_overlay(self._store, options)
                return
            except OSError as error:
                if is_last:
                    raise OSError(error.errno, f"no overlay can be mounted ({os.strerror(error.errno or 0)})") from None
            linux.mount("tmpfs", self._store, "tmpfs")
            self.scratch.measure_in(self._store)

    def _require_overlay_on(self, folder: str) -> None:
        if self.is_writable(folder) or not os.access(folder, os.W_OK):
            return
        if (folder in self._layers.stand_ins and folder != "/") or not os.access(self._root + folder, os.W_OK):
            raise OSError(errno.EINVAL, f"no overlay can cover {folder}")

    def enter(self) -> None:
        linux.call("unshare", linux.CLONE_NEWNS)
        linux.change_root(self._root)
        os.chdir(self.cwd)
        if self._in_user_namespace and os.geteuid():
            linux.drop_capabilities()

    def resolve(self, path: str, process: int) -> str:
        return resolve(path, True, process, self._root)

    def outside(self, path: str) -> str:
        return self._root + resolve(path, True, root=self._root)

    def before_execution(self, words: Sequence[str], cwd: str) -> None:
        for word in words[1:] if self._sees_every_write else ():
            with contextlib.suppress(OSError):
                place = resolve(os.path.join(cwd, word.rpartition("=")[2]), True, root=self._root)
                self._repairs.adopt_ahead(place, _ADOPTED_AHEAD)

    def decide(self, write: Write) -> Answer:
        if write.kind == OPEN and not write.flags & OPEN_FLAGS:
            return PROCEED
        if is_plain_entry(write) and (not self._memory or self._memory.admits(write.kind, write.path, write.flags)):
            return PROCEED
        if not os.path.samefile(f"/proc/{write.process}/root", self._root):
            return PROCEED  # A container within the run has paths of its own.
        place = resolve(write.path, write.follow, write.process, self._root)
        if write.kind == ENTER:
            if os.path.isdir(self._root + place):
                self._repairs.adopt_folders(place)  # Once a process is in it, that is too late.
        elif write.kind in (RENAME, LINK):
            return self._rename_or_link(write, place)
        elif self._admit(write.kind, place, write.flags) and write.kind in (OPEN, ALTER):
            return self._before_copy(write, place)
        return PROCEED

    def _admit(self, kind: str, place: str, flags: int = 0) -> bool:
        """Returns whether the write goes to an overlay."""
        is_shared_memory = is_within(place, SHARED_MEMORY)
        if self.is_writable(place) or is_system(place):
            return False
        if is_shared_memory and self._memory and self._memory.admits(kind, place, flags):
            return False
        inside = self._root + place
        code = natural_error(kind, inside, flags)
        if (code == errno.EROFS and not natural_error(kind, place, flags)) or (
            not code and is_shared_memory and self._memory
        ):
            if is_optional(place) or not (os.path.isfile(place) or os.path.isdir(place) or not os.path.exists(place)):
                return False
            raise cannot_be_private(place, "no overlay can be mounted there")
        if code:
            return False
        self._repairs.open_folder(place if kind == ALTER and os.path.isdir(inside) else os.path.dirname(place))
        return True

    def _before_copy(self, write: Write, place: str) -> Answer:
        if not os.path.isfile(self._root + place) or not self._repairs.is_real(place):
            return PROCEED
        empty = write.kind == OPEN and bool(write.flags & os.O_TRUNC)
        if not empty and space_of(os.stat(self._root + place)) > LARGE_DATABASE:
            if write.kind == OPEN and write.flags & os.O_RDWR and is_sqlite(self._root + place):
                return errno.EROFS  # SQLite asks for write access even to read, and makes do without.
            self._last_large_copy = place
        self._repairs.adopt_file(place, empty=empty)
        return PROCEED

    def _rename_or_link(self, write: Write, source: str) -> Answer:
        target = resolve(write.target, False, write.process, self._root)
        replaces = write.kind == RENAME and os.path.lexists(self._root + target)
        if write.kind == LINK and source.endswith(" (deleted)"):
            return PROCEED
        in_overlay = [
            write.kind == RENAME and self._admit(REMOVE, source),
            self._admit(REMOVE if replaces else CREATE, target),
        ]
        if not any(in_overlay) or (write.flags & ~_NO_REPLACE and write.kind == RENAME):
            return PROCEED
        if write.kind == RENAME:
            if replaces and write.flags:
                return errno.EEXIST
            self._repairs.rename(source, target)
            return DONE
        self._repairs.link(source, target)
        return DONE

    def held_up(self) -> str | None:
        return self._last_large_copy if self._last_large_copy and self._repairs.is_real(self._last_large_copy) else None

    def changes(self) -> Iterator[Change]:
        for folder, upper in (self._layers.uppers | self._layers.stand_ins).items():
            for entry in entries(upper):
                status, path = entry.stat(follow_symlinks=False), folder.rstrip("/") + entry.path[len(upper) :]
                if is_within(path, SHARED_MEMORY) and not is_within(path, self.project):
                    continue
                if stat.S_ISCHR(status.st_mode):
                    yield Change(path, None)
                elif stat.S_ISREG(status.st_mode) and path not in self._layers.bound and not _is_same(status, path):
                    yield Change(path, status.st_size)

    def release(self) -> None:
        if self._memory:
            self._memory.remove_own()

    def remove(self) -> None:
        for point in (self._root, self._store):
            with contextlib.suppress(OSError):
                while True:  # Only in the keeper is anything mounted here.
                    linux.unmount(point)
        if self._memory_scratch:
            self._memory_scratch.remove()
        super().remove()


def _try_overlay(folder: str, options: str) -> None:
    lower, upper, work, merged = (os.path.join(folder, name) for name in ("lower", "upper", "work", "merged"))
    for each in (f"{lower}/old", upper, work, merged):
        os.makedirs(each)
    mount_overlay(lower, upper, work, merged, options)
    try:
        os.rmdir(f"{merged}/old")
        os.mkdir(f"{merged}/old")  # This fails where the changes are kept without extended attributes.
    finally:
        linux.unmount(merged)


def _is_same(copy: os.stat_result, real: str) -> bool:
    with contextlib.suppress(OSError):
        status = os.stat(real)
        return (copy.st_size, copy.st_mtime_ns) == (status.st_size, status.st_mtime_ns)
    return False
