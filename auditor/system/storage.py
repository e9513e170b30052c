"""Write a file so that a reader, or a crash, sees the old content or the new."""

from __future__ import annotations

import contextlib
import os
import shutil


def write_atomically(path: str, data: bytes) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:  # A pipe or /dev/stdout cannot be replaced.
            device.write(data)
        return
    path = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(path), f".loadaudit-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            file.write(data)
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
