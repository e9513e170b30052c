"""The one next step that a loader's figures support."""

from __future__ import annotations

import contextlib
import math
from pathlib import Path

from loadaudit.auditor.report.model import Loader
from loadaudit.auditor.report.phrases import milliseconds
from loadaudit.auditor.system.machine import core_count
from loadaudit.auditor.verify.recording import Event

_FULL = 0.85


def usable_cores() -> float:
    cores: float = core_count()
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, int(quota) / int(period))
    return cores


def next_step(loader: Loader, facts: Event, main_cpu: float, cores: float | None = None) -> str:
    """`main_cpu` is the main process's CPU time for each second of the log pass."""
    timing, workers = loader.timing, loader.workers or 0
    if timing.log_ms is None:
        return ""
    stall, epoch = timing.epoch_start_ms or 0, timing.log_ms * (facts["length"] or loader.batches)
    lost_to_steps = epoch * (1 - 1 / timing.speedup) if timing.speedup and timing.verdict == "input-bound" else 0
    has_step = timing.speedup is not None or "training" in facts
    if (
        has_step
        and workers
        and not facts["persistent"]
        and stall > max(0.2 * epoch, lost_to_steps, 2 * workers * timing.log_ms)
    ):
        return (
            f"set `persistent_workers=True`: each epoch start stalls for {milliseconds(stall)}, "
            f"and its batches take {milliseconds(epoch)}"
        )
    if timing.verdict == "not-input-bound":
        return "leave the loader as it is: the step sets the pace"
    if timing.verdict == "inconclusive":
        return "run more --batches: the interval is too wide for a verdict"
    if timing.speedup is None:
        return (
            f"add {'--replay' if 'training' in facts else '--step FILE.py:NAME'} to see whether training waits "
            "for this loader"
        )
    return _for_input_bound(loader, timing.speedup, main_cpu, (cores or usable_cores()) / max(len(loader.ranks), 1))


def _for_input_bound(loader: Loader, speedup: float, main_cpu: float, cores: float) -> str:
    workers, top = loader.workers or 0, next(iter(loader.hot_lines), None)
    mend = (
        f"mend {top.path}:{top.line}, which takes {top.share:.0%} of the loading time"
        if top
        else "make each sample cheaper"
    )
    if loader.workers is None:
        return mend
    on_cpu = sum(hot.cpu_share for hot in loader.hot_lines) / (sum(hot.share for hot in loader.hot_lines) or 1)
    if on_cpu > 0.5 and main_cpu + workers * on_cpu >= _FULL * cores:
        return f"not more workers, since the CPUs are full: {mend}"
    needed = math.ceil(workers * speedup if workers else speedup - 1)
    room = max(int(cores / on_cpu), workers + 1) if on_cpu > 0.25 else max(int(4 * cores), 8, workers + 1)
    if needed > 2 * room and top and top.share >= 0.5:
        return f"{mend}; it would take about {needed} workers to hide it"
    why = "loading mostly waits" if on_cpu <= 0.5 else "CPUs are idle"
    return f"use more workers, about {min(max(needed, workers + 1), room)} instead of {workers}: {why}"
