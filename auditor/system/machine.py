"""The cores that this process may use."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

_QUOTAS = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def allowed_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def core_count() -> int:
    return len(allowed_cores())


def usable_cores() -> float:
    """Within a container's quota too."""
    cores: float = core_count()
    for names in _QUOTAS:
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names).split())
            cores = min(cores, quota / period) if quota > 0 else cores
    return cores
