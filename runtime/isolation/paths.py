"""Between the paths that the run uses and the real ones."""

from __future__ import annotations

import os
import re

_GENERATED = re.compile(r"/(torchinductor_[^/]*|\.triton|torch_extensions)/|/_remote_module_[^/]*\.py$")
_GENERATED_FOLDERS = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR")


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def real_path(path: str) -> str:
    """As `os.path.realpath`, but a file of the working copy is named as the real one."""
    return os.path.realpath(path)


def source_file(path: str) -> tuple[str, bool]:
    """The real path of a file of code, and whether torch generated it."""
    real = real_path(path)
    folders = (real_path(os.environ[name]) for name in _GENERATED_FOLDERS if os.environ.get(name))
    return real, bool(_GENERATED.search(real)) or any(is_within(real, each) for each in folders)
