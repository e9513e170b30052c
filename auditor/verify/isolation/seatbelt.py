"""macOS's fence: the sandbox that `sandbox-exec` applies, entered directly so that a fork of a test can have it too."""

from __future__ import annotations

import ctypes
import errno
import os
from collections.abc import Sequence


def profile(writable: Sequence[str]) -> str:
    """The last rule that matches wins. `file-write*` covers modes, times and attributes; a hard link is apart."""
    allowed = " ".join(f"(subpath {_quoted(each)})" for each in writable)
    return (
        "(version 1) (allow default) (deny file-write* file-link) "
        f'(allow file-write* file-link {allowed}) (allow file-write-data (subpath "/dev")) '
        "(deny signal) (allow signal (target same-sandbox))"
    )


def _quoted(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'


def restrict(writable: Sequence[str]) -> None:
    problem = ctypes.c_char_p()
    if ctypes.CDLL(None).sandbox_init(os.fsencode(profile(writable)), ctypes.c_uint64(0), ctypes.byref(problem)):
        raise OSError(errno.EPERM, f"the sandbox was refused ({os.fsdecode(problem.value or b'no reason given')})")
