"""Long waits that come now and then, which a deeper queue can hide."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from loadaudit.runtime.events.timing import Step
from loadaudit.runtime.timing import speedup

_LONG_WAIT = 2
"""In usual steps."""
_SHORTEST_PERIOD = 8
_SMALLEST_ERROR = 0.03


class Stalls(NamedTuple):
    longest: float
    """The wait, in usual steps."""
    period: float
    """The batches from one to the next, or all that were timed where there was only one."""
    step: speedup.Estimate | None
    """The mean over whole periods, which a mean over all the steps would miss by a part of one."""


def stalls_in(steps: Sequence[Step], workers: int) -> Stalls | None:
    """Workers that cannot keep up wait once in each round of theirs, which is no stall."""
    if not steps:
        return None
    usual = statistics.median(each.seconds for each in steps)
    places = [place for place, each in enumerate(steps) if each.wait > _LONG_WAIT * usual]
    # The waits of several workers that stall together count as one.
    firsts = places[:1] + [place for earlier, place in itertools.pairwise(places) if place - earlier > 2 * workers]
    if not places or len(places) * max(_SHORTEST_PERIOD, 2 * workers) > len(steps):
        return None
    longest = max(steps[place].wait for place in places) / usual
    periods = [steps[start:end] for start, end in itertools.pairwise(firsts)]
    if not periods:
        return Stalls(longest, len(steps), None)
    batches = [sum(each.batches for each in period) for period in periods]
    if len(periods) < speedup.MIN_STEPS:
        return Stalls(longest, statistics.fmean(batches), None)
    seconds = [sum(each.seconds for each in period) for period in periods]
    error = max(speedup.paired_error(list(zip(seconds, batches, strict=True))), _SMALLEST_ERROR)
    return Stalls(longest, statistics.fmean(batches), speedup.Estimate(sum(seconds) / sum(batches), error))
