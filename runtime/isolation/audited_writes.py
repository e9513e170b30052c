"""Where no broker sees the system calls, as on macOS, Python's audit events stand in for them."""

from __future__ import annotations

import contextlib
import fcntl
import os
import threading
from typing import Any

from .fence import Fence
from .paths import is_within
from .state import Denied, ViewState
from .working_copy import WorkingCopy, drafts_of
from .writes import ALTER, CREATE, ENTER, OPEN, OPEN_FLAGS, REMOVE, RENAME, Write

_RENAME_BY_ITSELF = 1
"""With any flag, the fence leaves a rename to the process."""


class AuditedWrites:
    def __init__(self, state: ViewState, root: str) -> None:
        self._state, self._root = state, root
        copy = WorkingCopy(root, state.writable, lambda: state.room)
        self._fence = Fence(copy, lambda kind, place, flags: is_within(place, *state.writable))
        self._own_work = threading.local()
        self.handlers: dict[str, Any] = {
            "open": lambda path, mode, flags: self.see(OPEN, path, flags=flags) if flags & OPEN_FLAGS else None,
            "os.mkdir": lambda path, mode, dir_fd: self.see(CREATE, path, dir_fd),
            "os.symlink": lambda source, path, dir_fd: self.see(CREATE, path, dir_fd),
            "os.link": lambda source, path, source_fd, dir_fd: self.see(CREATE, path, dir_fd),
            "os.remove": lambda path, dir_fd: self.see(REMOVE, path, dir_fd),
            "os.rmdir": lambda path, dir_fd: self.see(REMOVE, path, dir_fd, flags=1),
            "os.rename": lambda path, new, dir_fd, new_fd: self.see(RENAME, path, dir_fd, _RENAME_BY_ITSELF, new),
            "os.truncate": lambda path, length: self.see(ALTER, path),
            "os.chmod": lambda path, mode, dir_fd: self.see(ALTER, path, dir_fd),
            "os.utime": lambda path, times, ns, dir_fd: self.see(ALTER, path, dir_fd),
            "os.chdir": lambda path: self.see(ENTER, path),
        }

    def see(self, kind: str, path: Any, dir_fd: int | None = None, flags: int = 0, target: Any = "") -> None:
        is_named = isinstance(path, (str, bytes, os.PathLike)) and dir_fd in (None, -1)
        if not is_named or getattr(self._own_work, "value", False):
            return
        self._own_work.value = True
        try:
            write = Write(kind, _absolute(path), kind in (OPEN, ALTER), flags, _absolute(target))
            with open(os.path.join(drafts_of(self._root), "turn"), "a") as turn:
                fcntl.flock(turn, fcntl.LOCK_EX)
                self._fence.decide(write)
        except Denied as denied:
            raise self._state.report(denied) from None
        except OSError:
            pass  # The write itself will meet it.
        finally:
            self._own_work.value = False

    def watch_torch_save(self, serialization: Any) -> None:
        """It opens its file in native code."""
        with contextlib.suppress(AttributeError):
            writer = serialization._open_zipfile_writer_file
            original = writer.__init__

            def __init__(instance: Any, name: Any) -> None:
                self.see(OPEN, name, flags=os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
                original(instance, name)

            writer.__init__ = __init__


def _absolute(path: Any) -> str:
    return os.path.join(os.getcwd(), os.fsdecode(path))
