"""The speed-up that a perfect loader would give, with its 95% interval."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..events.timing import Step, Window

THRESHOLD = 1.2
_MOST_SLOWDOWN = 2
"""Replayed steps that take longer than this many real ones did other work, such as compiling."""
MIN_STEPS = 3
_BLOCKS = 10
_STUDENT_T = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26)
# Two runs differ by more than the steps within one do.
_SMALLEST_ERROR = 0.02


class Estimate(NamedTuple):
    value: float
    error: float
    """Relative."""

    @property
    def interval(self) -> tuple[float, float]:
        return self.value / (1 + self.error), self.value * (1 + self.error)


def usable(steady: Sequence[Step], early: Sequence[Step]) -> list[Step]:
    """Epochs too short to have a steady state are taken whole."""
    return list(steady) if len(steady) >= MIN_STEPS else [*early, *steady]


def whole_rounds(steps: Sequence[Step], workers: int) -> list[Step]:
    """Workers deliver in rounds of one long wait and several short ones, so a part of a round would skew the mean."""
    left_over = len(steps) % workers if 0 < workers <= len(steps) else 0
    return list(steps[left_over:])


def steps_of(windows: Sequence[Window], workers: int) -> list[Step]:
    steady = [step for window in windows for step in whole_rounds(window.steps, workers)]
    return usable(steady, [step for window in windows for step in window.early_steps])


def error_of_mean(deviations: Sequence[float]) -> float:
    """Half the width of the 95% interval, from at least two independent deviations from the mean."""
    count = len(deviations)
    spread = math.sqrt(sum(each**2 for each in deviations) / (count - 1) / count)
    return _STUDENT_T[min(count, _BLOCKS) - 2] * spread


def mean_step(steps: Sequence[float], workers: int = 1) -> Estimate:
    """Steps are not independent (workers deliver in rounds), so the error comes from the means of whole blocks."""
    period = workers if 1 < workers <= len(steps) // MIN_STEPS else 1
    rounds = len(steps) // period
    count = min(_BLOCKS, rounds)
    edges = [rounds * index // count * period for index in range(count + 1)]
    means = [sum(steps[start:end]) / (end - start) for start, end in itertools.pairwise(edges)]
    mean = max(sum(steps[: edges[-1]]) / edges[-1], 1e-9)
    return Estimate(mean, max(error_of_mean([each - mean for each in means]) / mean, _SMALLEST_ERROR))


def speedup(log: Estimate, replay: Estimate) -> Estimate:
    return Estimate(log.value / replay.value, math.hypot(log.error, replay.error))


def paired_error(pairs: Sequence[tuple[float, float]]) -> float:
    """The relative error of a ratio whose two sides were measured by turns. A drift that both share cancels."""
    ratio = sum(first for first, _ in pairs) / sum(second for _, second in pairs)
    mean = sum(first for first, _ in pairs) / len(pairs)
    error = error_of_mean([first - ratio * second for first, second in pairs]) / mean
    return max(error, math.hypot(_SMALLEST_ERROR, _SMALLEST_ERROR))


def verdict(ratio: Estimate) -> str:
    low, high = ratio.interval
    if high < 1 / _MOST_SLOWDOWN:
        return "inconclusive"
    return "input-bound" if low > THRESHOLD else "not-input-bound" if high <= THRESHOLD else "inconclusive"
