"""libcst, imported at first use: the import costs more than checking a few files that hold no candidate."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["cst"]

if TYPE_CHECKING:
    import libcst as cst
else:

    class _Libcst:
        def __getattr__(self, name):
            value = getattr(importlib.import_module("libcst"), name)
            setattr(self, name, value)
            return value

    cst = _Libcst()
