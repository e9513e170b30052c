"""The speed-up that a perfect loader would give, with its 95% interval."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

THRESHOLD = 1.2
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


def mean_step(steps: Sequence[float], workers: int = 1) -> Estimate:
    """Steps are not independent (workers deliver in rounds), so the error comes from the means of whole blocks."""
    period = workers if 1 < workers <= len(steps) // MIN_STEPS else 1
    rounds = len(steps) // period
    count = min(_BLOCKS, rounds)
    edges = [rounds * index // count * period for index in range(count + 1)]
    means = [sum(steps[start:end]) / (end - start) for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007
    mean = max(sum(steps[: edges[-1]]) / edges[-1], 1e-9)
    spread = math.sqrt(sum((each - mean) ** 2 for each in means) / (count - 1) / count)
    return Estimate(mean, max(_STUDENT_T[count - 2] * spread / mean, _SMALLEST_ERROR))


def speedup(log: Estimate, replay: Estimate) -> Estimate:
    return Estimate(log.value / replay.value, math.hypot(log.error, replay.error))


def verdict(ratio: Estimate) -> str:
    low, high = ratio.interval
    return "input-bound" if low > THRESHOLD else "not-input-bound" if high <= THRESHOLD else "inconclusive"
