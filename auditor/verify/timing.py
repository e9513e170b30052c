"""From one rank's windows to its figures and its verdict."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from loadaudit.auditor.report.model import Interval, Timing, Wait
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.timing import FirstBatch, ReplayImpossible, Step, TimingRestarted, Window
from loadaudit.runtime.timing import speedup

_FEWEST_PAIRS = 4


def rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _scaled(interval: Interval, factor: float) -> Interval:
    return rounded(interval[0] * factor), rounded(interval[1] * factor)


@dataclass
class RankTiming:
    loader: LoaderRecord
    pid: int

    @cached_property
    def _windows(self) -> list[Window]:
        loader, run = self.loader, self.loader.recording.timed
        since = max((each.time for each in loader.of(TimingRestarted, run) if each.pid == self.pid), default=0)
        modes = ("log",) if loader.of(ReplayImpossible, run) else ("log", "replay")
        return [e for e in loader.of(Window, run) if e.pid == self.pid and e.time > since and e.mode in modes]

    def windows(self, mode: str) -> list[Window]:
        return [each for each in self._windows if each.mode == mode]

    def _workers_in(self, mode: str) -> int:
        return (self.loader.facts.workers or 0) if mode == "log" else 0

    def steps(self, mode: str) -> list[Step]:
        steps = speedup.steps_of(self.windows(mode), self._workers_in(mode))
        # A step that draws far more batches than the others has skipped or evaluated them.
        usual = statistics.median(each.batches for each in steps) if steps else 0
        return [each for each in steps if each.batches <= 4 * usual]

    def per_batch(self, mode: str) -> list[float]:
        return [each.seconds / each.batches for each in self.steps(mode)]

    @property
    def waits(self) -> list[float]:
        return [each.wait / each.batches for each in self.steps("log")]

    @property
    def batches(self) -> int:
        return sum(each.batches for each in self.windows("log"))

    def mean_of(self, mode: str, figure: str) -> float:
        return statistics.fmean([getattr(each, figure) for each in self.windows(mode)] or [0])

    @cached_property
    def timing(self) -> Timing:
        starts = [each for each in self.loader.of(FirstBatch, self.loader.recording.timed) if each.pid == self.pid]
        later = [each.seconds * 1000 for each in starts[1:] if not each.traced]
        timing = Timing(
            first_batch_ms=rounded(starts[0].seconds * 1000) if starts else None,
            epoch_start_ms=rounded(statistics.fmean(later)) if later else None,
        )
        if len(steps := self.per_batch("log")) < speedup.MIN_STEPS:
            return timing
        real = speedup.mean_step(steps, self._workers_in("log"))
        timing.log_ms, timing.log_interval = rounded(real.value * 1000), _scaled(real.interval, 1000)
        waits = sorted(each * 1000 for each in self.waits)
        figures = statistics.fmean(waits), statistics.median(waits), waits[int(len(waits) * 0.95)], waits[-1]
        timing.wait_ms, timing.batches_per_s = Wait(*map(rounded, figures)), rounded(1 / real.value)
        if batch_size := self.windows("log")[-1].batch_size:
            timing.samples_per_s = rounded(batch_size / real.value)
        if len(replayed := self.per_batch("replay")) >= speedup.MIN_STEPS:
            ideal = speedup.mean_step(replayed)
            ratio = self._ratio(real, ideal)
            timing.replay_ms, timing.speedup = rounded(ideal.value * 1000), rounded(ratio.value)
            timing.speedup_interval, timing.verdict = _scaled(ratio.interval, 1), speedup.verdict(ratio)
        return timing

    def _means_by_cycle(self, mode: str) -> dict[int, float]:
        windows = [each for each in self.windows(mode) if each.steps]
        return {each.cycle: _mean(speedup.whole_rounds(each.steps, self._workers_in(mode))) for each in windows}

    def _ratio(self, real: speedup.Estimate, ideal: speedup.Estimate) -> speedup.Estimate:
        ratio = speedup.speedup(real, ideal)
        log, replay = self._means_by_cycle("log"), self._means_by_cycle("replay")
        pairs = [(log[cycle], replay[cycle]) for cycle in log if cycle in replay]
        if len(pairs) < _FEWEST_PAIRS:
            return ratio
        paired = sum(first for first, _ in pairs) / sum(second for _, second in pairs)
        error = speedup.paired_error(pairs)
        return speedup.Estimate(paired, error) if error < ratio.error else ratio


def _mean(steps: Sequence[Step]) -> float:
    return sum(each.seconds for each in steps) / sum(each.batches for each in steps)


def explain_gain(own: RankTiming, ranks: Sequence[RankTiming], cpu_share: float) -> None:
    """A gain that the measured wait does not account for needs a reason. `cpu_share` is of the loading time."""
    timing = own.timing
    if timing.verdict != "input-bound" or not (timing.log_ms and timing.replay_ms and timing.wait_ms):
        return
    gain, wait = timing.log_ms - timing.replay_ms, timing.wait_ms.mean
    if gain <= 2 * wait:
        return
    starved = (own.mean_of("log", "starved") - own.mean_of("replay", "starved")) * timing.log_ms
    in_background = own.loader.facts.workers != 0
    if gain <= 2 * sum(each.timing.wait_ms.mean for each in ranks if each.timing.wait_ms):
        timing.caveat = "the gain is more than this rank's wait, since the ranks also wait for each other's data"
    elif in_background and (cpu_share > 0.5 or starved > 0.3 * (gain - wait)):
        timing.caveat = "the gain is more than the wait, since the workers compete with the step for CPU"
    else:
        timing.caveat = "the gain is far more than the wait, and nothing in the loader explains it"
        timing.verdict = "inconclusive"
