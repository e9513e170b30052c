"""End a command's epoch early, and tell whether the program will then begin the epoch that it would have."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from .. import shared_flags
from ..events.run import LoaderFacts
from ..families.iterations import Iterations
from ..inspection.syntax import divides_in_outer_loop
from ..passes.epoch import Epoch
from ..session import Session

_READ_AHEAD = 16
"""The batches that a wrapper may hold beyond those of the workers."""


def has_an_end(session: Session, facts: LoaderFacts) -> bool:
    """Whether the program is ready for this loader to run out."""
    if facts.length is not None:
        return True
    return facts.is_stream and facts.may_end and not session.flags[shared_flags.ENDLESS]


def cut(session: Session, iterations: Iterations, epoch: Epoch, fetch: Callable[[], Any], facts: LoaderFacts) -> bool:
    """Returns whether the next epoch will be the true one. The caller then raises `StopIteration`.

    A DataLoader's sampler is run through with nothing loaded, so that it and its wrappers end by their own code.
    """
    # A loop that works its epoch out from the count of steps would begin the same one again.
    counts_epochs = not divides_in_outer_loop(sys._getframe())
    if epoch.ran_out:
        return counts_epochs
    epoch.abandon()
    endings = iterations.end_early(epoch.reader.loader)
    # Where one rank reads for all, the others have no iteration of their own, and must still take what it sends.
    for _ in range(facts.prefetched + _READ_AHEAD if endings or facts.dispatches else 0):
        try:
            session.pull(fetch)
        except StopIteration:
            return counts_epochs and all(ending.is_complete for ending in endings)
        finally:
            session.deliveries.clear()
    return False
