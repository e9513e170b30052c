"""A working copy, inside a fence that denies every other write.

The fence is Landlock, mounts, seccomp or a sandbox.
"""

from __future__ import annotations

import errno
import itertools
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence

from loadaudit.auditor.verify.isolation import landlock, read_only, seatbelt, stand_ins
from loadaudit.auditor.verify.isolation.confinement import Change, Confinement, Terms
from loadaudit.auditor.verify.isolation.environment import Environment, cache_folders, find_through_links
from loadaudit.auditor.verify.isolation.scratch import SHARED_MEMORY, Scratch, entries
from loadaudit.auditor.verify.isolation.seccomp import Watched
from loadaudit.auditor.verify.isolation.shared_memory import SharedMemory, is_plain_entry
from loadaudit.runtime.isolation.fence import Fence
from loadaudit.runtime.isolation.paths import is_within, resolve
from loadaudit.runtime.isolation.state import Denied
from loadaudit.runtime.isolation.working_copy import LARGE_FOLDER, WorkingCopy, drafts_of
from loadaudit.runtime.isolation.writes import DONE, OPEN, OPEN_FLAGS, PROCEED, REMOVE, Answer, Write, is_system

# multiprocessing puts sockets in the temporary folder, and a socket's path holds 104 bytes.
_LONGEST_TEMPORARY = 68


class Fenced(Confinement):
    isolates = True
    answer_if_unknown = errno.EACCES
    watched = Watched(every_write=True, open_flags=OPEN_FLAGS | os.O_NOFOLLOW) if sys.platform == "linux" else None

    def __init__(self, scratch: Scratch, terms: Terms) -> None:
        super().__init__(scratch, terms)
        self.private_prefix = os.path.join(scratch.path, "copy")
        self._copy = WorkingCopy(self.private_prefix, self.writable, scratch.room)
        self._temporary = os.path.realpath(tempfile.gettempdir())
        self._shortcut: Scratch | None = None
        self._stand_ins = stand_ins.StandIns(self.run_folder, scratch.room)
        if not self.is_writable(self.project) and not _is_large(self.project):
            self.cwd = self.private_prefix + self.project.rstrip("/")
        self._environment = Environment(self.project, self.cwd, cache_folders(self.hung_mounts))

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
            self._copy.copy_ahead(self.project, leaving=self.hung_mounts)
        if self._temporary != self.project:
            self._copy.expand_partly(self.private_prefix + self._temporary)
        self._save_state()
        self._fence_keeper()

    def _fence_keeper(self) -> None:
        """It writes in the run's stead, so it is fenced in too, where it can then still move between folders."""
        if sys.platform == "linux" and landlock.version() > 1:
            scratch = [each.path for each in (self.scratch, self._shortcut) if each]
            landlock.restrict([*scratch, *self.writable, SHARED_MEMORY], removable=list(map(os.path.dirname, scratch)))

    def enter(self) -> None:
        self._fence_run([self.private_prefix, drafts_of(self.private_prefix), *self.writable])
        os.chdir(self.cwd)
        self._prove_fence()

    def _fence_run(self, allowed: Sequence[str]) -> None:
        if sys.platform == "darwin":
            seatbelt.restrict(allowed)
        else:
            landlock.restrict([*allowed, SHARED_MEMORY])

    def _prove_fence(self) -> None:
        trial = os.path.join(self.scratch.path, "trial")
        if not self.is_writable(trial) and not is_within(trial, SHARED_MEMORY):
            try:
                os.mkdir(trial)
            except OSError as error:
                if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
                    return
                raise
            raise OSError(errno.ENOTSUP, "the fence let a trial write through")

    def _is_open(self, kind: str, place: str, flags: int) -> bool:
        return self.is_writable(place) or self._memory.admits(kind, place, flags)

    def decide(self, write: Write) -> Answer:
        if is_plain_entry(write) and self._is_open(write.kind, write.path, write.flags):
            return PROCEED
        if write.kind == REMOVE and self._stand_ins.remove(write.path):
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
        if stand_ins.attaches_to_memory(write) and not self._is_open(write.kind, write.path, write.flags):
            return self._stand_ins.for_memory(write.path)
        if not stand_ins.is_lock(write) and not stand_ins.is_nameless(write):
            return None
        place = resolve(write.path, True, write.process)
        if self.is_writable(place) or is_within(place, SHARED_MEMORY, self.private_prefix):
            return None
        if stand_ins.is_nameless(write):
            return self._stand_ins.for_nameless_file() if os.path.isdir(place) else None
        if is_within(write.path, self.private_prefix):
            return None
        return self._stand_ins.for_lock(write.path, place)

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


class FencedByMounts(Fenced):
    """For a kernel that has user namespaces and no Landlock."""

    def _fence_keeper(self) -> None:
        """It stays outside the namespace, from where alone it can remove the scratch folder."""

    def _fence_run(self, allowed: Sequence[str]) -> None:
        read_only.restrict([*allowed, SHARED_MEMORY])


class FencedByBroker(Fenced):
    """For a system that has neither Landlock nor mount namespaces.

    seccomp stops every call that names a file to change, and only the broker can let it go on. Without the keeper it
    fails. Unlike the other fences, this one would miss a link that is swapped while a call is stopped.
    """

    def _fence_keeper(self) -> None:
        """Nothing could."""

    def enter(self) -> None:
        os.chdir(self.cwd)

    def decide(self, write: Write) -> Answer:
        if write.kind == OPEN and write.flags & os.O_CREAT:
            place = resolve(write.path, write.follow, write.process)
            # Devices may be written to, but their folder takes no new file.
            is_among_devices = is_within(place, "/dev") and is_system(place) and not self.is_writable(place)
            if is_among_devices and not os.path.exists(place):
                return errno.EACCES
        return super().decide(write)


def _is_large(folder: str) -> bool:
    with os.scandir(folder) as listing:
        return any(itertools.islice(listing, LARGE_FOLDER, None))
