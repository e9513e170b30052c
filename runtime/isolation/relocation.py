"""Lead into the working copy what still knows the real paths, and keep the caches that are keyed by them."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from typing import Any

from .paths import is_within
from .state import ViewState


def move_search_path(state: ViewState, root: str) -> None:
    """An editable install names the real project, and its code may write beside `__file__`."""
    if is_within(os.getcwd(), root):
        for position, entry in enumerate(sys.path):
            if is_within(entry, state.project) and "/lib/python" not in entry and "-packages" not in entry:
                sys.path[position] = root + entry


def move_cache_constants(state: ViewState, root: str, module: Any) -> None:
    """A fork of a test has worked these out before there was a working copy."""
    for name, value in list(vars(module).items()):
        if (
            name.isupper()
            and isinstance(value, (str, os.PathLike))
            and ("CACHE" in name or name.endswith(("_HOME", "_PATH")))
        ):
            path = str(value)
            if path.startswith("/") and not is_within(path, root, *state.writable):
                setattr(module, name, type(value)(root + path))  # type: ignore[call-arg]


def keep_dataset_fingerprints(root: str, data_files: Any) -> None:
    """`datasets` keys its cache by the whole path of each data file."""
    original = data_files.resolve_pattern

    def real_if_unchanged(path: str) -> str:
        with contextlib.suppress(OSError):
            own, real = os.stat(path), os.stat(path.removeprefix(root))
            if (own.st_size, own.st_mtime_ns) == (real.st_size, real.st_mtime_ns):
                return path.removeprefix(root)
        return path

    @functools.wraps(original)
    def resolve_pattern(*arguments: Any, **options: Any) -> list[str]:
        return [real_if_unchanged(each) if is_within(each, root) else each for each in original(*arguments, **options)]

    data_files.resolve_pattern = resolve_pattern
