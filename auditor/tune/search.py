"""Which settings to try next. The first run's figures steer it, and replay says where to stop."""

from __future__ import annotations

import math
import os
import shutil
from dataclasses import dataclass, field

from loadaudit.auditor.system.machine import available_memory
from loadaudit.auditor.tune.subject import THREADS, Settings, Subject
from loadaudit.auditor.tune.trials import Measured, Trials
from loadaudit.auditor.verify.advice import workers_to_hide
from loadaudit.auditor.verify.safety import Move, shards_dealt

WORTH_IT = 1.05
_NEAR_CEILING, _STILL_RISING = 0.93, 1.1
_SPARE_DEPTH = 1.25
_RARE = 5
"""A wait that is so many times as long as nearly all others is a stall."""
_MOST_WORKERS, _WAITING_WORKERS_PER_CORE = 64, 16


@dataclass
class Limits:
    """They tighten when a setting turns out to change the data, or to leave workers idle."""

    workers: int
    barred: set[Move] = field(default_factory=set)


def limits_for(subject: Subject) -> Limits:
    """Half of the memory that is free, shared between the ranks of this machine."""
    run, current = subject.record.recording, subject.current
    ranks = max(len(run.timed.consumers), 1)
    by_cores = math.ceil(run.cores * min(1 / max(subject.cpu_share, 0.01), _WAITING_WORKERS_PER_CORE)) + 1
    by_memory = available_memory() / 2 / ranks / 2**20 / max(subject.worker_megabytes / 2, 1)
    by_queue = _queued_batches(subject) // current["prefetch_factor"]
    by_data = filter(None, (subject.length, shards_dealt(subject.record)))
    most = min(_MOST_WORKERS, by_cores, current["num_workers"] + int(by_memory), by_queue, *by_data)
    return Limits(max(most, current["num_workers"]))


def _queued_batches(subject: Subject) -> int:
    free = shutil.disk_usage("/dev/shm").free if os.path.isdir("/dev/shm") else available_memory()
    return int(free / 2 / max(len(subject.record.recording.timed.consumers), 1) / max(subject.record.batch_bytes, 1))


class Search:
    def __init__(self, subject: Subject, trials: Trials, limits: Limits, oversubscribed: bool) -> None:
        self._subject, self._trials, self.limits, self._oversubscribed = subject, trials, limits, oversubscribed
        self._timing = subject.summary.timing
        self._hidden_by_queue = 1.0
        """The gain of a deeper queue, which the first run may have been too short to show."""

    @property
    def ceiling(self) -> float:
        """The gain if the step never waited, not even at the start of an epoch."""
        timing, length = self._timing, self._subject.length
        if not (timing.log_ms and timing.replay_ms):
            return math.inf
        start = self._epoch_start / length if length else 0
        return max((timing.log_ms + start) / timing.replay_ms, self._hidden_by_queue)

    @property
    def _epoch_start(self) -> float:
        return (self._timing.epoch_start_ms or 0) if self._subject.repeats else 0

    def bar(self, move: Move) -> None:
        self.limits.barred.add(move)
        if move is Move.OTHER_READERS:
            self.limits.workers = min(self.limits.workers, max(self._workers({}), 1))

    def is_allowed(self, settings: Settings) -> bool:
        is_barred = not self.limits.barred.isdisjoint(self._subject.moves(settings))
        return not is_barred and settings.get("num_workers", 0) <= self.limits.workers

    def best(self) -> Measured | None:
        """The cheapest that is within noise of the fastest."""
        trials = self._trials
        usable = [each for each in trials.tried if each.runs and not each.rejected and self.is_allowed(each.settings)]
        gains = [each for each in usable if trials.gain(each).value > WORTH_IT and trials.gain(each).interval[0] > 1]
        if not gains:
            return None
        fastest = min(each.seconds for each in gains)
        near = [
            each for each in gains if each.seconds.value <= fastest.value * (1 + min(max(fastest.error, 0.03), 0.06))
        ]
        return min(near, key=lambda each: (self._workers(each.settings), len(each.settings), each.seconds))

    def run(self) -> None:
        """Settings that have been measured cost nothing, so it can be run again under tighter limits."""
        wait = self._timing.wait_ms
        # More workers would hide rare stalls too, by their longer queue, but at a far higher price.
        own = self._hide_stalls({}) if wait and wait.max > _RARE * max(wait.p95, self._timing.replay_ms or 0) else {}
        if self.ceiling > WORTH_IT:
            own = self._hide_steady_waits(own)
        if "prefetch_factor" not in own:
            self._hide_stalls(own)

    def _hide_steady_waits(self, own: Settings) -> Settings:
        starts_slowly = self._epoch_start > 0.03 * (self._subject.length or 0) * (self._timing.replay_ms or 0) > 0
        if starts_slowly and self._workers({}):
            own = self._try(own, persistent_workers=True)
        if self._oversubscribed:
            own = self._try(own, **{THREADS: 1})
        own = self._tune_workers(own)
        is_short = (self._subject.length or math.inf) * (self._timing.replay_ms or 0) < 20 * (
            self._timing.first_batch_ms or 0
        ) + 2000
        if self._workers(own) and is_short and self._subject.repeats:
            own = self._try(own, persistent_workers=True)
        if self._subject.uses_gpu:
            own = self._try(own, pin_memory=True)
        return own

    def _hide_stalls(self, own: Settings) -> Settings:
        """The queue must hold as many batches as the loop takes during the longest stall."""
        workers, present = self._workers(own), self._subject.current["prefetch_factor"]
        may_deepen = workers and Move.FURTHER_AHEAD not in self.limits.barred
        stalls = self._trials.stalls_under(own) if may_deepen else None
        if stalls is None:
            return own
        needed = math.ceil(present + _SPARE_DEPTH * stalls.longest / workers)
        deeper = own | {"prefetch_factor": min(needed, _queued_batches(self._subject) // workers)}
        if deeper["prefetch_factor"] <= present or self._gain(deeper) <= WORTH_IT * self._gain(own):
            return own
        self._hidden_by_queue = max(self._hidden_by_queue, self._gain(deeper))
        return deeper

    def _workers(self, settings: Settings) -> int:
        return (self._subject.current | settings)["num_workers"]

    def _gain(self, settings: Settings) -> float:
        own = self._trials.measure(settings) if settings else None
        return 1 if own is None else self._trials.gain(own).value if own.runs and self._trials.baseline.runs else 0

    def _changed(self, own: Settings, changes: Settings) -> Settings:
        return {name: value for name, value in (own | changes).items() if self._subject.current.get(name) != value}

    def _try(self, own: Settings, **changes: int | bool) -> Settings:
        other = self._changed(own, changes)
        if other == own or not self.is_allowed(other) or self._gain(own) >= _NEAR_CEILING * self.ceiling:
            return own
        return other if self._gain(other) > 1.03 * self._gain(own) else own

    def _tune_workers(self, own: Settings) -> Settings:
        present, ratio = self._workers({}), self._timing.speedup or 2
        if ratio <= WORTH_IT:
            return own
        # Enough to hide the loading behind the step, with a little to spare.
        enough = math.ceil(1.1 * workers_to_hide(self._timing, present, self._subject.copy_share))
        count = min(max(enough, present + 1), self.limits.workers)
        cores = math.ceil(self._subject.record.recording.cores)
        if self._subject.cpu_share > 0.5:
            count = min(count, cores) if present < cores else cores if present > cores + 1 else count
        while (better := self._try(own, num_workers=count)) != own:
            levels_off = self._workers(own) != present and self._gain(better) < _STILL_RISING * self._gain(own)
            is_fed = self._trials.measure(better).waiting < 1 - 1 / _STILL_RISING
            fills_cores = count * self._subject.cpu_share > 0.8 * cores
            own, count = better, min(math.ceil(1.5 * count), self.limits.workers)
            if levels_off or fills_cores or is_fed:
                break
        fewer = (self._workers(own) + present) // 2 if self._workers(own) > present else (count + present) // 2
        if present < fewer < max(self._workers(own), count) and self._subject.cpu_share > 0.25:
            self._gain(self._changed(own, {"num_workers": fewer}))
        return own
