"""The accelerators that the process already uses. Asking must never start one."""

from __future__ import annotations

import sys
from typing import Any


def _initialised() -> list[tuple[str, Any]]:
    modules = ((name, getattr(sys.modules.get("torch"), name, None)) for name in ("cuda", "xpu"))
    return [(name, module) for name, module in modules if module and module.is_initialized()]


def uses_gpu() -> bool:
    return bool(_initialised())


def synchronize() -> None:
    torch: Any = sys.modules.get("torch")
    for name, module in _initialised():
        has_context = getattr(getattr(torch, "_C", None), f"_{name}_hasPrimaryContext", lambda index: True)
        for index in filter(has_context, range(module.device_count())):
            module.synchronize(index)
    if sys.platform == "darwin" and hasattr(torch, "mps") and torch.backends.mps.is_available():
        torch.mps.synchronize()


def is_pinned(tensor: Any) -> bool:
    """Up to torch 2.6, `is_pinned` initialises CUDA. Nothing can be pinned before that has happened."""
    is_plain = tensor.is_cpu and "strided" in str(tensor.layout) and not tensor.is_nested
    return bool(is_plain and _initialised() and tensor.is_pinned())
