"""CI systems place findings by their path from the repository's root, wherever the command ran."""

from __future__ import annotations

import os
from functools import cache


@cache
def _root(folder: str) -> str | None:
    if os.path.exists(os.path.join(folder, ".git")):
        return folder
    return _root(os.path.dirname(folder)) if os.path.dirname(folder) != folder else None


def repository_path(path: str) -> str:
    here = os.path.realpath(os.getcwd())
    return os.path.relpath(os.path.realpath(path.replace("\0", "")), _root(here) or here).replace(os.sep, "/")
