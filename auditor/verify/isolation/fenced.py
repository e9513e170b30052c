"""A working copy, inside a fence that denies every other write. It needs no namespace."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from loadaudit.auditor.system.hosts import AllowedHost
from loadaudit.auditor.verify.isolation import landlock, seatbelt
from loadaudit.auditor.verify.isolation.confinement import Change, Confinement
from loadaudit.auditor.verify.isolation.environment import Environment, find_through_links
from loadaudit.auditor.verify.isolation.scratch import SHARED_MEMORY, Scratch, entries
from loadaudit.auditor.verify.isolation.seccomp import Watched
from loadaudit.auditor.verify.isolation.shared_memory import SharedMemory, is_plain_entry
from loadaudit.runtime.isolation.fence import Fence
from loadaudit.runtime.isolation.paths import is_within, resolve
from loadaudit.runtime.isolation.state import Denied
from loadaudit.runtime.isolation.working_copy import LARGE_FOLDER, WorkingCopy, drafts_of
from loadaudit.runtime.isolation.writes import DONE, OPEN_FLAGS, PROCEED, REMOVE, Answer, Write

# multiprocessing puts sockets in the temporary folder, and a socket's path holds 104 bytes.
_LONGEST_TEMPORARY = 68
_LOCKS = (".lock", "/lock.mdb", ".mdb-lock")
_NAMELESS = 0o20000000
"""The bit of `O_TMPFILE`."""


class Fenced(Confinement):
    isolates = True
    answer_if_unknown = errno.EACCES
    watched = Watched(every_write=True, open_flags=OPEN_FLAGS | os.O_NOFOLLOW) if sys.platform == "linux" else None

    def __init__(self, scratch: Scratch, writable: Sequence[str], hosts: Sequence[AllowedHost]) -> None:
        super().__init__(scratch, writable, hosts)
        self.private_prefix = os.path.join(scratch.path, "copy")
        self._copy = WorkingCopy(self.private_prefix, self.writable, scratch.room)
        self._temporary = os.path.realpath(tempfile.gettempdir())
        self._shortcut: Scratch | None = None
        self._locks: dict[str, str] = {}
        if not self.is_writable(self.project) and not _is_large(self.project):
            self.cwd = self.private_prefix + self.project.rstrip("/")
        self._environment = Environment(self.project, self.cwd)

    def variables(self) -> dict[str, str]:
        temporary = self._inside(self._temporary)
        if len(temporary) > _LONGEST_TEMPORARY:
            self._shortcut = Scratch(SHARED_MEMORY if os.access(SHARED_MEMORY, os.W_OK) else "/tmp")
            os.symlink(temporary, temporary := os.path.join(self._shortcut.path, "tmp"))
        # Where some writes are real, `find` must not reach further than the script meant it to.
        finding = find_through_links(self.scratch.folder("bin")) if self.writable == (self.run_folder,) else {}
        return super().variables() | self._environment.variables(self._inside) | finding | {"TMPDIR": temporary}

    def _inside(self, path: str) -> str:
        return path if self.is_writable(path) else self.private_prefix + path

    def command(self, words: Sequence[str]) -> Sequence[str]:
        return self._environment.command(words)

    def prepare(self) -> None:
        self._memory = SharedMemory()
        self._fence = Fence(self._copy, self._is_open)
        if self.is_trial:
            os.makedirs(self.cwd, exist_ok=True)
            return
        self._copy.start([self.project, self._temporary], list(self._environment.caches.values()))
        if self.cwd != self.project:
            self._copy.copy_ahead(self.project)
        if self._temporary != self.project:
            self._copy.expand_partly(self.private_prefix + self._temporary)
        self._save_state()
        if sys.platform == "linux" and landlock.version() > 1:
            # The keeper writes in the run's stead, so it is fenced in too. It must be able to move between folders.
            scratch = [each.path for each in (self.scratch, self._shortcut) if each]
            landlock.restrict([*scratch, *self.writable, SHARED_MEMORY], removable=list(map(os.path.dirname, scratch)))

    def enter(self) -> None:
        os.chdir(self.cwd)
        allowed = [self.private_prefix, drafts_of(self.private_prefix), *self.writable]
        if sys.platform == "darwin":
            seatbelt.restrict(allowed)
        else:
            landlock.restrict([*allowed, SHARED_MEMORY])
        self._prove_fence()

    def _prove_fence(self) -> None:
        trial = os.path.join(self.scratch.path, "trial")
        if not self.is_writable(trial) and not is_within(trial, SHARED_MEMORY):
            with contextlib.suppress(PermissionError), open(trial, "w"):
                raise OSError(errno.ENOTSUP, "the fence let a trial write through")

    def _is_open(self, kind: str, place: str, flags: int) -> bool:
        return self.is_writable(place) or self._memory.admits(kind, place, flags)

    def decide(self, write: Write) -> Answer:
        if is_plain_entry(write) and self._is_open(write.kind, write.path, write.flags):
            return PROCEED
        if write.kind == REMOVE and write.path in self._locks:
            os.unlink(self._locks[write.path])
            return DONE
        try:
            return self._fence.decide(write)
        except Denied as denied:
            if self.cwd == self.project and not self.is_writable(self.project):
                why = f"A working directory with over {LARGE_FOLDER:,} entries gets no working copy: run from another"
                raise Denied(f"{denied}. {why}") from None
            raise

    def before_execution(self, words: Sequence[str], cwd: str) -> None:
        """An interpreter looks for modules beside the file that its script's link leads to."""
        for script in (os.path.join(cwd, word) for word in words if word.endswith((".py", ".sh"))):
            if is_within(script, self.cwd) and os.path.isfile(script):
                self._copy.make_private(script, True, most_entries=LARGE_FOLDER)

    def stand_in_for(self, write: Write) -> str | None:
        """A file without a name, or one that only holds a lock, is as good in any folder.

        C's `tmpfile` ignores TMPDIR, and a reader of a cache or an LMDB by its absolute path takes a lock beside it.
        """
        is_lock = write.path.endswith(_LOCKS) and write.flags & os.O_ACCMODE == os.O_RDWR
        if not is_lock and not write.flags & _NAMELESS:
            return None
        place, drafts = resolve(write.path, True, write.process), drafts_of(self.private_prefix)
        if self.is_writable(place) or is_within(place, SHARED_MEMORY):
            return None
        if not is_lock:
            return drafts if os.path.isdir(place) and not is_within(place, self.private_prefix) else None
        if any(is_within(each, self.private_prefix) for each in (write.path, place)):
            return None
        if write.path not in self._locks and os.path.isdir(os.path.dirname(place)):
            self._locks[write.path] = f"{drafts}/lock-{len(self._locks)}"
            if os.path.exists(place):
                Path(self._locks[write.path]).touch()
        return self._locks.get(write.path)

    def changes(self) -> Iterator[Change]:
        if os.path.islink(self.private_prefix):
            return  # Everything is writable.
        gone = {path for path in self._fence.removed if not os.path.lexists(self.private_prefix + path)}
        yield from (Change(path, None) for path in gone if os.path.dirname(path) not in gone)
        for entry in entries(self.private_prefix):
            if entry.is_file(follow_symlinks=False):
                status = entry.stat()
                if self._copy.copies.get(status.st_ino) != (status.st_size, status.st_mtime_ns):
                    yield Change(entry.path.removeprefix(self.private_prefix), status.st_size)

    def release(self) -> None:
        self._memory.remove_own()

    def remove(self) -> None:
        if self._shortcut:
            self._shortcut.remove()
        super().remove()


def _is_large(folder: str) -> bool:
    with os.scandir(folder) as listing:
        return any(itertools.islice(listing, LARGE_FOLDER, None))
