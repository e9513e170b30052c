"""The two loops that are compared: steps on real batches, and steps on batches that are already there."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..timing.replay import ReplayCache
from ..timing.stopwatch import Stopwatch


def warm_up_for(workers: int | None, length: int) -> int:
    """How many batches of an epoch to leave out: workers deliver their first, prefetched, batches in a burst."""
    return max(1, min(max(2 * (workers or 0) + 1, 3), length // 4))


def log_batch(stopwatch: Stopwatch, fetch: Callable[[], Any], starts_step: bool = True) -> Any:
    stopwatch.request(starts_step)
    try:
        batch = fetch()
    except BaseException:
        stopwatch.pause()
        raise
    stopwatch.deliver()
    return batch


def replay_batch(stopwatch: Stopwatch, cache: ReplayCache, still_wanted: int, starts_step: bool = True) -> Any:
    if not cache.has_copy():
        with stopwatch.stopped(starts_step):
            cache.make_copies(still_wanted)
    return log_batch(stopwatch, cache.take, starts_step)
