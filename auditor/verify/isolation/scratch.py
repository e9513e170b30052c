"""The folder that holds all that one run writes."""

from __future__ import annotations

import contextlib
import fcntl
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.system import mounts
from loadaudit.runtime.isolation.state import shown_size
from loadaudit.runtime.isolation.working_copy import SCRATCH_PREFIX
from loadaudit.runtime.plan import RUN_VARIABLE

SHARED_MEMORY = "/dev/shm"
VIEW = "view"
"""The only folder of a scratch folder beneath which real files are ever mounted."""
_OTHER_PARENTS = ("/tmp", "/var/tmp", SHARED_MEMORY)
_LEAST_FREE = 2**22
_WAYS_ON = "Set TMPDIR to a local folder with more space, lower --batches, or allow real writes with --writable"
# Names the machine, because a lock on a network file system may not reach the others.
_MARKER = f"in-use-on-{os.uname().nodename}"


def choose_parent() -> str:
    """The temporary folder, unless another is more fit.

    The run's processes lock and map the same files, which a network file system does badly, and a working copy holds
    programs.
    """
    table, temporary = mounts.table(), tempfile.gettempdir()
    for folder in (temporary, *_OTHER_PARENTS):
        mount = mounts.holding(os.path.realpath(folder), table)
        if (mount is None or _is_fit(mount)) and os.access(folder, os.W_OK | os.X_OK):
            return folder
    return temporary


def _is_fit(mount: mounts.Mount) -> bool:
    is_sandbox_root = mount.point == "/" and mount.kind in ("9p", "virtiofs")  # Its server is the sandbox's own host.
    return "noexec" not in mount.options and (is_sandbox_root or not mount.has_server)


class Scratch:
    """Locked for as long as loadaudit or the run's keeper lives."""

    def __init__(self, parent: str) -> None:
        if RUN_VARIABLE not in os.environ:  # From inside a view, the locks of other runs cannot be seen.
            _clear_abandoned(parent)
        try:
            self.path = os.path.realpath(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=parent))
            lock = os.path.join(self.path, "lock")
            self._lock = os.open(lock, os.O_RDWR | os.O_CREAT, 0o600)  # NFS locks only what is open for writing.
            with contextlib.suppress(OSError):  # Without locks, nothing here is ever taken for abandoned.
                fcntl.flock(self._lock, fcntl.LOCK_EX)
                os.rename(lock, os.path.join(self.path, _MARKER))
        except OSError as error:
            raise Refusal(
                f"cannot make a scratch folder in {parent}: {error.strerror}; set TMPDIR to another"
            ) from error
        self._parent = parent
        self.measure_in(self.path)

    def measure_in(self, folder: str) -> None:
        """The run may fill half of what is free there now."""
        self._measured = folder
        self._free_without_us = self._free()
        self._limit = self._free_without_us // 2

    def _free(self) -> int:
        return shutil.disk_usage(self._measured).free

    def room(self) -> int:
        """Never too much: what others have written to the disk counts as ours until `excess` finds out."""
        return max(0, self._limit - max(0, self._free_without_us - self._free()))

    def require_space(self) -> None:
        if self._free() < _LEAST_FREE:
            raise Refusal(f"the disk of {self._parent} is full, and a run needs scratch space; set TMPDIR to another")

    def excess(self) -> str | None:
        """Cheap enough to ask many times a second."""
        if self.room():
            return None
        used = _space_used(self._measured)
        self._free_without_us = self._free() + used
        return self._too_much() if used >= self._limit * 0.99 else None

    def fullness(self) -> str | None:
        """Once the run has ended. A trial write also finds a quota, or a lack of inodes."""
        try:
            with tempfile.TemporaryFile(dir=self._measured, buffering=0) as trial:
                if trial.write(bytes(2**16)) == 2**16:
                    return None
        except OSError:
            pass
        return f"the disk of {self._parent}, which holds what the run writes, is full. {_WAYS_ON}"

    def _too_much(self) -> str:
        where = f"on the disk of {self._parent}" if self._measured == self.path else "in memory"
        return (
            f"the run was stopped when its writes had filled the scratch space: {shown_size(self._limit)}, "
            f"half of what was free {where}. {_WAYS_ON}"
        )

    def folder(self, name: str) -> str:
        os.makedirs(path := os.path.join(self.path, name), exist_ok=True)
        return path

    def remove(self) -> None:
        _remove(self.path)
        os.close(self._lock)
        with contextlib.suppress(OSError):
            os.rmdir(self.path)  # NFS keeps a removed file in its folder until it is closed.


def _space_used(folder: str) -> int:
    used = 0
    for entry in entries(folder, skipping=os.path.join(folder, VIEW)):
        with contextlib.suppress(OSError):
            used += entry.stat(follow_symlinks=False).st_blocks * 512
    return used


def _clear_abandoned(parent: str) -> None:
    for marker in glob.glob(os.path.join(glob.escape(parent), f"{SCRATCH_PREFIX}*", glob.escape(_MARKER))):
        with contextlib.suppress(OSError):
            folder = os.path.dirname(marker)
            lock = os.open(marker, os.O_RDWR | os.O_NOFOLLOW)
            try:
                if os.lstat(folder).st_uid == os.geteuid() and not os.path.islink(folder):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove(folder)
            finally:
                os.close(lock)


def _remove(folder: str) -> None:
    """The marker goes last, so that the next run finishes a removal that was cut short."""
    with contextlib.suppress(OSError):
        with contextlib.suppress(FileNotFoundError):
            os.rmdir(os.path.join(folder, VIEW))  # Fails while mounted: real files may lie beneath it then.
        for name in sorted(os.listdir(folder), key=lambda name: name == _MARKER):
            remove_tree(os.path.join(folder, name))
        os.rmdir(folder)


def remove_tree(path: str) -> None:
    """Also what the run has made read-only. Links are never followed."""
    if os.path.islink(path) or not os.path.isdir(path):
        os.unlink(path)
        return
    shutil.rmtree(path, ignore_errors=True)
    if os.path.exists(path):
        os.chmod(path, 0o700)
        for entry in entries(path):
            if entry.is_dir(follow_symlinks=False):
                os.chmod(entry.path, 0o700)
        shutil.rmtree(path)


def entries(folder: str, skipping: str = "") -> Iterator[os.DirEntry[str]]:
    """All that lies beneath, each folder before it is read."""
    waiting = [folder]
    while waiting:
        with contextlib.suppress(OSError), os.scandir(waiting.pop()) as listing:
            for entry in listing:
                yield entry
                if entry.is_dir(follow_symlinks=False) and entry.path != skipping:
                    waiting.append(entry.path)
