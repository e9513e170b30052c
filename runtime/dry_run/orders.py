"""What the run tells its dry run as it lets it go."""

from __future__ import annotations

from typing import NamedTuple

from ..events.run import LoaderFacts
from ..passes.epoch import Epoch

_USUAL_BATCH = 64


class Orders(NamedTuple):
    """What the run has shown by its end, which says how far the dry run has to read."""

    epoch_seconds: float
    """What a whole epoch took, or 0 if none ended."""
    rows: float
    """About how many the longest epoch had."""
    compares: float
    """Whether its samples will be compared with those of other ranks."""
    has_splits: float = False
    """Whether they may be compared with those of another loader."""


def orders_after(epoch: Epoch, facts: LoaderFacts, compares: bool, has_splits: bool) -> Orders:
    """For the dry run, from the epoch that was read furthest."""
    rows = max(epoch.drawn * (facts.batch_size or _USUAL_BATCH), epoch.recorder.rows if epoch.recorder else 0)
    is_whole = epoch.ran_out or epoch.drawn == epoch.length
    return Orders(epoch.seconds if is_whole else 0, rows, compares, has_splits)
