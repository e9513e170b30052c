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
from loadaudit.runtime.plan import RUN_VARIABLE

SHARED_MEMORY = "/dev/shm"
VIEW = "view"
"""The only folder of a scratch folder beneath which real files are ever mounted."""
_PREFIX = "loadaudit-"
# Names the machine, because a lock on a network file system may not reach the others.
_MARKER = f"scratch-of-{os.uname().nodename}"


class Scratch:
    """Locked for as long as loadaudit or the run's keeper lives."""

    def __init__(self, parent: str) -> None:
        if RUN_VARIABLE not in os.environ:  # From inside a view, the locks of other runs cannot be seen.
            _clear_abandoned(parent)
        try:
            self.path = os.path.realpath(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
            self._lock = os.open(self.path, os.O_RDONLY)
            with contextlib.suppress(OSError):  # Without locks, nothing here is ever taken for abandoned.
                fcntl.flock(self._lock, fcntl.LOCK_EX)
                os.mkdir(os.path.join(self.path, _MARKER))
        except OSError as error:
            raise Refusal(
                f"cannot make a scratch folder in {parent}: {error.strerror}; set TMPDIR to another"
            ) from error

    def folder(self, name: str) -> str:
        os.makedirs(path := os.path.join(self.path, name), exist_ok=True)
        return path

    def remove(self) -> None:
        _remove(self.path)
        os.close(self._lock)


def _clear_abandoned(parent: str) -> None:
    for marker in glob.glob(os.path.join(glob.escape(parent), f"{_PREFIX}*", glob.escape(_MARKER))):
        with contextlib.suppress(OSError):
            lock = os.open(folder := os.path.dirname(marker), os.O_RDONLY | os.O_NOFOLLOW)
            try:
                if os.fstat(lock).st_uid == os.geteuid():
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


def entries(folder: str) -> Iterator[os.DirEntry[str]]:
    """All that lies beneath, each folder before it is read."""
    waiting = [folder]
    while waiting:
        with contextlib.suppress(OSError), os.scandir(waiting.pop()) as listing:
            for entry in listing:
                yield entry
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
