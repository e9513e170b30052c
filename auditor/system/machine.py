"""The cores and the memory that this process may use."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from loadaudit.auditor.system import cgroups

# For each version of cgroups: the files that hold the quota and its period.
_CPU_QUOTAS = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
# The same for the limit, the use, and the entry of `memory.stat` for the cache that can be dropped.
_MEMORY_LIMITS = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.high", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def allowed_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def core_count() -> int:
    return len(allowed_cores())


def usable_cores() -> float:
    """Within the quota of a container, a pod or a scheduler's job too."""
    cores: float = core_count()
    for folder in cgroups.folders("cpu"):
        for names in _CPU_QUOTAS:
            with contextlib.suppress(OSError, ValueError):  # No such file, or no limit in it.
                words = " ".join((folder / name).read_text() for name in names).split()
                quota, period = map(int, words)
                if quota > 0:
                    cores = min(cores, quota / period)
    return cores


def available_memory() -> int:
    """The bytes that can still be taken, before the machine swaps or a cgroup's limit is met."""
    import psutil

    available: int = psutil.virtual_memory().available
    for folder in cgroups.folders("memory"):
        for limit_file, use_file, cache_entry in _MEMORY_LIMITS:
            with contextlib.suppress(OSError, ValueError):  # No such file, or no limit in it.
                limit = int((folder / limit_file).read_text())
                used = int((folder / use_file).read_text()) - _memory_statistic(folder, cache_entry)
                available = min(available, max(limit - used, 0))
    return available


def _memory_statistic(folder: Path, name: str) -> int:
    with contextlib.suppress(OSError):
        for line in (folder / "memory.stat").read_text().splitlines():
            entry, _, value = line.partition(" ")
            if entry == name:
                return int(value)
    return 0
