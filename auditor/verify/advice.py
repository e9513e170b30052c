"""The one next step that a loader's figures support."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from dataclasses import dataclass

from loadaudit.auditor.report.model import Loader, Timing
from loadaudit.auditor.report.phrases import milliseconds
from loadaudit.auditor.verify.safety import Move, Obstacle, moves_of
from loadaudit.auditor.verify.stage_times import Saving
from loadaudit.runtime.events.run import LoaderFacts
from loadaudit.runtime.families.accelerate import Accelerate
from loadaudit.runtime.origins import installed_package
from loadaudit.runtime.timing.stages import SENDING

_FULL = 0.85
_FEW_TENSORS = 4
_LARGE_BATCH = 2**20
"""Below so many bytes, a batch's size hardly matters to the cost of sending it."""
_DOMINATES = 0.5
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
    obstacle_to: Callable[[set[Move]], Obstacle | None] = lambda moves: None
    """What must change first. It is asked only where the advice depends on it, since it reads the source."""
    replays: bool = True
    tune_command: str = ""
    shards: int = 0
    """That a stream deals out to its workers, where that is known."""
    copy_share: float = 0.0
    """The share of the wait that is a copy to the device."""
    is_machine_busy: bool = False
    batch_tensors: int | None = None
    batch_bytes: int = 0
    savings: tuple[Saving, ...] = ()
    is_tuned: bool = False
    """`tune` has tried the settings, and offers none."""

    def measure_it(self, any_order: bool = False) -> str:
        command = self.tune_command.replace(" tune ", " tune --any-order ", 1) if any_order else self.tune_command
        return f"; `{command}` measures it" if command else ""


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
        if first := situation.obstacle_to({Move.PERSISTENCE}):
            return f"{why}; before you set `persistent_workers`, {first.words}"
        if situation.is_tuned:
            return f"make the workers start faster: {why}"
        return f"set `persistent_workers=True`: {why}{situation.measure_it()}"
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


def _saving(loader: Loader, situation: Situation) -> str:
    """What it would gain to do less of the stage that dominates. The step cannot get faster than its replay."""
    timing = loader.timing
    best = max(situation.savings, key=lambda each: each.share, default=None)
    if best is None or best.share < _DOMINATES or not (timing.log_ms and timing.replay_ms):
        return ""
    # Workers set the pace of the whole step. Without them, only the wait is loading.
    loading = timing.log_ms if loader.workers or not timing.wait_ms else min(timing.wait_ms.mean, timing.log_ms)
    gain = timing.log_ms / max(timing.log_ms - best.saved_share * loading, timing.replay_ms)
    return f"{best.action} would make training up to {gain:.1f}x faster ({best.share:.0%} of the loading time)"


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


def _for_sending(loader: Loader, situation: Situation) -> str:
    if situation.batch_tensors is not None and situation.batch_tensors > _FEW_TENSORS:
        why = "the main process receives each one by itself, however many workers there are"
        return f"put fewer, larger tensors in a batch: {why}{_costliest(loader)}"
    if situation.batch_bytes >= _LARGE_BATCH:
        how = "as with a smaller dtype that the loop converts"
        return f"send smaller batches from the workers, {how}{_costliest(loader)}"
    if situation.is_machine_busy:
        return "measure again on a quiet machine: other programs were using the cores, which slows sending from workers"
    return f"use larger batches, or no workers: even a small batch has a fixed cost to send{_costliest(loader)}"


def _for_input_bound(loader: Loader, situation: Situation) -> str:
    if situation.copy_share >= MOSTLY_COPYING:
        return _for_blocking_copy(situation)
    stage = next(iter(loader.stages), None)
    if loader.workers is not None and stage and stage.name == SENDING.name and stage.share >= _DOMINATES:
        return _for_sending(loader, situation)
    advice = _cheaper(loader) if loader.workers is None else _for_workers(loader, situation)
    saving = _saving(loader, situation)
    return f"{advice}; {saving}" if saving else advice


def _for_workers(loader: Loader, situation: Situation) -> str:
    workers, cheaper = loader.workers or 0, _cheaper(loader)
    on_cpu = sum(hot.cpu_share for hot in loader.hot_lines) / (sum(hot.share for hot in loader.hot_lines) or 1)
    if on_cpu > 0.5 and situation.main_cpu + workers * on_cpu >= _FULL * situation.cores:
        return f"not more workers, since the CPUs are full: {cheaper}"
    needed = math.ceil(workers_to_hide(loader.timing, workers, situation.copy_share))
    room = int(situation.cores / on_cpu) if on_cpu > 0.25 else max(int(4 * situation.cores), 8)
    count = max(min(needed, room, situation.shards or room), workers + 1)
    first = situation.obstacle_to(moves_of(workers, count))
    if first and (situation.is_tuned or not first.needs_consent):
        return f"{cheaper}; before you add workers, {first.words}"
    if situation.is_tuned:
        return cheaper
    measure_it = situation.measure_it(any_order=first is not None)
    if needed > 2 * max(room, workers + 1) and loader.hot_lines and loader.hot_lines[0].share >= 0.5:
        return f"{cheaper}; it would take about {needed} workers to hide it{measure_it}"
    why = "loading mostly waits"
    if on_cpu > 0.5:
        why = "CPUs are idle"
        if situation.is_machine_busy:
            why = "this program leaves CPUs unused, though others were using them"
    condition = ", if the samples may come in another order" if first else ""
    return f"use more workers, about {count} instead of {workers}{condition}: {why}{_costliest(loader)}{measure_it}"
