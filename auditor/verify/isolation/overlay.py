"""A view in which the kernel keeps every write private, wherever it goes."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import tempfile
from collections.abc import Iterator, Sequence

from loadaudit.auditor.verify.isolation import linux, namespaces, stand_ins
from loadaudit.auditor.verify.isolation.confinement import Change, Confinement, Terms
from loadaudit.auditor.verify.isolation.environment import cache_folders
from loadaudit.auditor.verify.isolation.layers import Layers, entries_to_split, mount_overlay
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
# The later choices are for kernels that lack an option.
_PRIVILEGED = ("volatile,index=off,redirect_dir=on,metacopy=on", "index=off,redirect_dir=on", "")
_UNPRIVILEGED = ("volatile,userxattr", "userxattr", "")
_NO_REPLACE = 1
_ADOPTED_AHEAD = 200


class Overlay(Confinement):
    isolates = True

    def __init__(self, scratch: Scratch, terms: Terms) -> None:
        super().__init__(scratch, terms)
        self._root, self._store = scratch.folder(VIEW), scratch.folder("layers")
        must_share_memory = is_one_of_several_ranks() and not is_within(self.cwd, SHARED_MEMORY)
        can_be_split = os.access(SHARED_MEMORY, os.W_OK) and entries_to_split(SHARED_MEMORY) is not None
        self._memory_scratch = Scratch(SHARED_MEMORY) if can_be_split and not must_share_memory else None
        self._temporary = os.path.realpath(tempfile.gettempdir())
        self._stand_ins = stand_ins.StandIns(self.run_folder, scratch.room)
        self._last_large_copy = ""

    def prepare(self) -> None:
        self._in_user_namespace = namespaces.unshare()
        knows_every_owner = namespaces.knows_every_owner()
        options = self._choose_store(
            _PRIVILEGED if knows_every_owner and not self._in_user_namespace else _UNPRIVILEGED
        )
        caches = cache_folders(self.hung_mounts)
        needed = [self.cwd, self._temporary, caches.get("HOME", self.cwd)]
        memory_folder = self._memory_scratch.folder("layers") if self._memory_scratch else None
        self._layers = Layers(self._root, self._store, memory_folder, options, needed, self.hung_mounts)
        with linux.needed("the mounts for an overlay cannot be made"):
            self._layers.build([host.path for host in self.hosts if host.path.startswith("/")])
            self._mount_own_folders()
        self._repairs = Repairs(self._root, self._layers, self.scratch.room, knows_every_owner)
        self._memory = None if self._memory_scratch else SharedMemory()
        binds_memory = any(is_within(each, SHARED_MEMORY) for each in self._layers.bound)
        self._sees_every_write = not knows_every_owner or self._layers.has_gaps or bool(self._memory) or binds_memory
        for folder in needed:
            self._repairs.adopt_ahead(folder, most=_ADOPTED_AHEAD if folder == self.cwd and not self.is_trial else 1)
        if self.cwd in self._layers.stand_ins and self.cwd != "/" and self._needs_cover(self.cwd):
            raise OSError(errno.EINVAL, f"no overlay can cover {self.cwd}")
        for folder in (self.cwd, self._temporary, *caches.values()):
            self._require_cover(folder)
        self.watched = Watched(self._sees_every_write)
        self._save_state()

    def _choose_store(self, choices: Sequence[str]) -> str:
        """Returns the options that work.

        Changes cannot be kept on another overlay, as a container's /tmp is, or on NFS. Then they go to memory.
        """
        with linux.needed("no overlay can be mounted"):
            with contextlib.suppress(OSError):
                return _working_options(self._store, choices)
            linux.mount("tmpfs", self._store, "tmpfs")
            self.scratch.measure_in(self._store)
            return _working_options(self._store, choices)

    def _mount_own_folders(self) -> None:
        os.makedirs(self._root + self.scratch.path, exist_ok=True)
        linux.mount("tmpfs", self._root + self.scratch.path, "tmpfs")  # Walking into its own layers is an error.
        os.mkdir(self._root + self.run_folder)
        for path in self.writable:
            linux.bind(path, self._root + path, read_only=False)

    def _needs_cover(self, folder: str) -> bool:
        return not self.is_writable(folder) and os.access(folder, os.W_OK)

    def _require_cover(self, folder: str) -> None:
        """Even a reader writes to its project and its caches. If no overlay covers one, a working copy does better."""
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
        is_real_memory = bool(self._memory) and is_within(folder, SHARED_MEMORY) and folder != SHARED_MEMORY
        if self._needs_cover(folder) and (is_real_memory or not os.access(self._root + folder, os.W_OK)):
            raise OSError(errno.EINVAL, f"no overlay can cover {folder}")

    def enter(self) -> None:
        with linux.needed("the root folder cannot be changed"):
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

    def stand_in_for(self, write: Write) -> str | None:
        if self._memory and stand_ins.attaches_to_memory(write):
            if self.is_writable(write.path) or self._memory.admits(write.kind, write.path, write.flags):
                return None
            return self._stand_ins.for_memory(write.path)
        if self._layers.has_gaps and stand_ins.is_nameless(write):
            new_file = os.path.join(self.resolve(write.path, write.process), os.urandom(8).hex())
            if self._is_in_gap(CREATE, new_file, 0):
                return self._stand_ins.for_nameless_file()
        elif self._layers.has_gaps and stand_ins.is_lock(write):
            place = self.resolve(write.path, write.process)
            if self._is_in_gap(OPEN, place, write.flags):
                return self._stand_ins.for_lock(write.path, place)
        return None

    def _is_in_gap(self, kind: str, place: str, flags: int) -> bool:
        """Whether the write would work in reality, and meets a read-only mount in the view."""
        return natural_error(kind, self._root + place, flags) == errno.EROFS and not natural_error(kind, place, flags)

    def decide(self, write: Write) -> Answer:
        if write.kind == OPEN and not write.flags & OPEN_FLAGS:
            return PROCEED
        if is_plain_entry(write) and self._is_own_memory(write):
            return PROCEED
        if write.kind == REMOVE and self._stand_ins.remove(write.path):
            return DONE
        if not os.path.samefile(f"/proc/{write.process}/root", self._root):
            return PROCEED  # A container within the run has paths of its own.
        place = resolve(write.path, write.follow, write.process, self._root)
        if (
            self._repairs.is_bound(place)
            and not self.is_writable(place)
            and not natural_error(write.kind, place, write.flags)
        ):
            if write.kind == REMOVE:
                self._repairs.remove_bound(place, is_folder=bool(write.flags))
                return DONE
            if write.kind in (OPEN, ALTER, RENAME) and os.path.isfile(place):
                if write.kind == OPEN and _reads_large_database(write, place):
                    return errno.EROFS
                self._repairs.copy_bound(place, empty=write.kind == OPEN and bool(write.flags & os.O_TRUNC))
        if write.kind == ENTER:
            if os.path.isdir(self._root + place):
                self._repairs.adopt_folders(place)  # Once a process is in it, that is too late.
        elif write.kind in (RENAME, LINK):
            return self._rename_or_link(write, place)
        elif self._admit(write.kind, place, write.flags) and write.kind in (OPEN, ALTER):
            return self._before_copy(write, place)
        return PROCEED

    def _is_own_memory(self, write: Write) -> bool:
        if self._memory:
            return self._memory.admits(write.kind, write.path, write.flags)
        return write.path not in self._layers.bound

    def _admit(self, kind: str, place: str, flags: int = 0) -> bool:
        """Returns whether the write goes to an overlay."""
        is_shared_memory = is_within(place, SHARED_MEMORY)
        if self.is_writable(place) or is_system(place):
            return False
        if is_shared_memory and self._memory and self._memory.admits(kind, place, flags):
            return False
        inside = self._root + place
        code = natural_error(kind, inside, flags)
        is_in_gap = code == errno.EROFS and self._is_in_gap(kind, place, flags)
        if is_in_gap or (not code and is_shared_memory and self._memory):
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
            if write.kind == OPEN and _reads_large_database(write, self._root + place):
                return errno.EROFS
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
                elif stat.S_ISREG(status.st_mode) and self._was_written(path, status):
                    yield Change(path, status.st_size)

    def _was_written(self, path: str, private: os.stat_result) -> bool:
        if path in self._layers.bound:
            return False
        if path in self._layers.copied:  # Another program may have changed the real one since.
            return self._layers.copied[path] != (private.st_size, private.st_mtime_ns)
        return not _is_same(private, path)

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


def _reads_large_database(write: Write, file: str) -> bool:
    """SQLite asks for write access even to read, and makes do without."""
    updates = write.flags & os.O_RDWR and not write.flags & os.O_TRUNC
    return bool(updates) and space_of(os.stat(file)) > LARGE_DATABASE and is_sqlite(file)


def _working_options(folder: str, choices: Sequence[str]) -> str:
    for options in choices[:-1]:
        try:
            _try_overlay(tempfile.mkdtemp(dir=folder), options)
            return options
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise  # The options were understood.
    _try_overlay(tempfile.mkdtemp(dir=folder), choices[-1])
    return choices[-1]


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
