"""The accelerators that the process already uses. Asking must never start one."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

_KINDS = ("cuda", "xpu")


class Device(NamedTuple):
    module: Any
    """`torch.cuda`, or its like."""
    number: int


def _initialised() -> list[tuple[str, Any]]:
    modules = ((name, getattr(sys.modules.get("torch"), name, None)) for name in _KINDS)
    return [(name, module) for name, module in modules if module and module.is_initialized()]


def uses_gpu() -> bool:
    return bool(_initialised())


def devices_in_use() -> list[Device]:
    """Those on which the process has a context. Touching another would make one, which takes memory there."""
    native = getattr(sys.modules.get("torch"), "_C", None)
    found = []
    for name, module in _initialised():
        has_context = getattr(native, f"_{name}_hasPrimaryContext", lambda number: True)
        found += [Device(module, number) for number in range(module.device_count()) if has_context(number)]
    return found


def synchronize() -> None:
    torch: Any = sys.modules.get("torch")
    for device in devices_in_use():
        device.module.synchronize(device.number)
    if sys.platform == "darwin" and hasattr(torch, "mps") and torch.backends.mps.is_available():
        torch.mps.synchronize()


def is_pinned(tensor: Any) -> bool:
    """Up to torch 2.6, `is_pinned` initialises CUDA. Nothing can be pinned before that has happened."""
    is_plain = tensor.is_cpu and "strided" in str(tensor.layout) and not tensor.is_nested
    return bool(is_plain and _initialised() and tensor.is_pinned())


def is_on_gpu(tensor: Any) -> bool:
    return tensor.device.type in _KINDS


def spare_bytes(device: Any) -> int:
    """What a `torch.device` has left when the program is at its peak, or 0 if it cannot say."""
    module = getattr(sys.modules["torch"], device.type)
    try:
        free, total = module.mem_get_info(device.index)
        limit = free + module.memory_reserved(device.index)
        if hasattr(module, "get_per_process_memory_fraction"):
            limit = min(limit, total * module.get_per_process_memory_fraction(device.index))
        return max(int(limit - module.max_memory_reserved(device.index)), 0)
    except (AttributeError, RuntimeError):  # An older torch, or an allocator that keeps no statistics.
        return 0
