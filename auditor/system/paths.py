"""Paths as reports show them, and the fingerprints built on them."""

from __future__ import annotations

import hashlib
import os
from functools import cache


def shown(path: str) -> str:
    """Relative to the working directory, with `/`."""
    if os.path.splitdrive(path)[0] != os.path.splitdrive(os.getcwd())[0]:
        return path.replace(os.sep, "/")
    return os.path.relpath(path).replace(os.sep, "/")


def shown_data(path: str) -> str:
    """A data file in a sentence: a path outside the working directory reads better whole."""
    return path if shown(path).startswith("../") else shown(path)


@cache
def project_root(folder: str) -> str | None:
    if any(os.path.exists(os.path.join(folder, marker)) for marker in ("pyproject.toml", ".git")):
        return folder
    if os.path.basename(folder) in ("site-packages", "dist-packages"):
        return folder
    parent = os.path.dirname(folder)
    return project_root(parent) if parent != folder else None


def fingerprint(code: str, path: str, identity: str, occurrence: int = 0) -> str:
    """The same in any checkout and from any working directory of the project. No line number goes into it."""
    root = project_root(os.path.dirname(path))
    place = os.path.relpath(path, root).replace(os.sep, "/") if root else shown(path)
    return hashlib.sha256(ascii((code, place, identity, occurrence)).encode()).hexdigest()[:32]
