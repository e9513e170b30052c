"""The one next step that a loader's figures support."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass

from loadaudit.auditor.report.model import Loader, Timing
from loadaudit.auditor.report.phrases import milliseconds
from loadaudit.runtime.events.run import LoaderFacts
from loadaudit.runtime.families.accelerate import Accelerate
from loadaudit.runtime.origins import installed_package
from loadaudit.runtime.timing.stages import SENDING

_FULL = 0.85
MOSTLY_COPYING = 0.5
"""From this share of the wait, the copy to the device is the thing to mend."""


@dataclass(frozen=True)
class Situation:
    facts: LoaderFacts
    is_command: bool
    cores: float
    """For this rank."""
    main_cpu: float
    """The main process's CPU time for each second of real steps."""
    before_more_workers: str = ""
    """What must change first, unless the run showed it to be safe."""
    before_persistent_workers: str = ""
    replays: bool = True
    tune_command: str = ""
    shards: int = 0
    """That a stream deals out to its workers, where that is known."""
    copy_share: float = 0.0
    """The share of the wait that is a copy to the device."""

    @property
    def measure_it(self) -> str:
        return f"; `{self.tune_command}` measures it" if self.tune_command else ""


def next_step(loader: Loader, situation: Situation) -> str:
    timing, workers, facts = loader.timing, loader.workers or 0, situation.facts
    if timing.log_ms is None:
        return ""
    stall, epoch = timing.epoch_start_ms or 0, timing.log_ms * (facts.length or loader.batches)
    lost_to_steps = epoch * (1 - 1 / timing.speedup) if timing.speedup and timing.verdict == "input-bound" else 0
    has_step = timing.speedup is not None or situation.is_command
    stalls = stall > max(0.2 * epoch, lost_to_steps, 2 * workers * timing.log_ms)
    if has_step and workers and not facts.persistent and stalls:
        why = f"each epoch start stalls for {milliseconds(stall)}, and its batches take {milliseconds(epoch)}"
        if first := situation.before_persistent_workers:
            return f"{why}; before you set `persistent_workers`, {first}"
        return f"set `persistent_workers=True`: {why}{situation.measure_it}"
    if timing.verdict == "not-input-bound":
        return "leave the loader as it is: the step sets the pace"
    if timing.verdict == "inconclusive":
        return "run more --batches, on a quiet machine: the figures do not support a verdict"
    if timing.speedup is None:
        option = "--replay" if situation.is_command else "--step FILE.py:NAME"
        return "" if situation.replays else f"add {option} to see whether training waits for this loader"
    return _for_input_bound(loader, situation)


def workers_to_hide(timing: Timing, workers: int, copy_share: float) -> float:
    """How many workers would make batches as fast as the replayed steps take them."""
    if workers or not (timing.wait_ms and timing.replay_ms):
        return max(workers, 1) * (timing.speedup or 2)
    # With no workers, the wait is all of the loading. The speed-up shows less where loading overlaps a GPU's work.
    return timing.wait_ms.mean * (1 - copy_share) / timing.replay_ms


def _for_blocking_copy(situation: Situation) -> str:
    why = f"{situation.copy_share:.0%} of the wait is a blocking copy to the device"
    if situation.facts.family == Accelerate.name:
        setting = "`Accelerator(dataloader_config=DataLoaderConfiguration(non_blocking=True))`"
        return f"set {setting}, and `pin_memory=True` on the loader: {why}"
    return f"copy whole batches with `non_blocking=True`, from a loader with `pin_memory=True`: {why}"


def _costliest(loader: Loader) -> str:
    stage = next(iter(loader.stages), None)
    if stage is None:
        return ""
    place = f", at {stage.path}:{stage.line}" if stage.path else ""
    return f" (the costliest stage is {stage.name}{place}: {stage.share:.0%})"


def _cheaper(loader: Loader) -> str:
    """An installed package is not the user's to edit."""
    top = next(iter(loader.hot_lines), None)
    if top is None:
        return "make each sample cheaper"
    package = installed_package(os.path.abspath(top.path))
    if package and loader.stages:
        return f"make each sample cheaper{_costliest(loader)}"
    if package:
        return f"make each sample cheaper: `{top.function}` of {package} takes {top.share:.0%} of the loading time"
    return f"speed up {top.path}:{top.line}, which takes {top.share:.0%} of the loading time{_costliest(loader)}"


def _for_input_bound(loader: Loader, situation: Situation) -> str:
    workers, cores, cheaper = loader.workers or 0, situation.cores, _cheaper(loader)
    if situation.copy_share >= MOSTLY_COPYING:
        return _for_blocking_copy(situation)
    if loader.workers is None:
        return cheaper
    if (stage := next(iter(loader.stages), None)) and stage.name == SENDING.name and stage.share >= 0.5:
        why = "the main process receives each one by itself, however many workers there are"
        return f"put fewer, larger tensors in a batch: {why}{_costliest(loader)}"
    on_cpu = sum(hot.cpu_share for hot in loader.hot_lines) / (sum(hot.share for hot in loader.hot_lines) or 1)
    if on_cpu > 0.5 and situation.main_cpu + workers * on_cpu >= _FULL * cores:
        return f"not more workers, since the CPUs are full: {cheaper}"
    if first := situation.before_more_workers:
        return f"{cheaper}; before you add workers, {first}"
    needed = math.ceil(workers_to_hide(loader.timing, workers, situation.copy_share))
    room = max(int(cores / on_cpu), workers + 1) if on_cpu > 0.25 else max(int(4 * cores), 8, workers + 1)
    if needed > 2 * room and loader.hot_lines and loader.hot_lines[0].share >= 0.5:
        return f"{cheaper}; it would take about {needed} workers to hide it{situation.measure_it}"
    why = "loading mostly waits" if on_cpu <= 0.5 else "CPUs are idle"
    count = min(max(needed, workers + 1), room, max(situation.shards, workers + 1) if situation.shards else room)
    return f"use more workers, about {count} instead of {workers}: {why}{_costliest(loader)}{situation.measure_it}"
