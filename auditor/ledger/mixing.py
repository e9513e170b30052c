"""How well the classes or sources of an epoch are mixed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from loadaudit.auditor.ledger.identity import tally
from loadaudit.auditor.ledger.table import Array

_MAX_ROWS = 2**20


@dataclass(frozen=True)
class Mixing:
    rows: int
    classes: int
    runs: int
    run_length: float
    """That of the run which a row lies in, on average."""
    batch_size: float
    carried_over: float
    """How much more often than by chance a row has the class of a row one batch later, from 0 to 1."""


def mixing_of(labels: Array, sizes: Array, population: Array | None = None) -> Mixing | None:
    """Takes one reader's labels in their order, and a fair sample of all labels. None where they are no classes."""
    labels = labels[:_MAX_ROWS]
    times = tally(labels if population is None else population)[1]
    if len(times) < 2 or len(sizes) < 2 or 2 * len(tally(labels)[0]) > len(labels):
        return None
    by_chance = float(((times / times.sum()) ** 2).sum())
    lengths = np.diff(np.flatnonzero(np.concatenate([[True], labels[1:] != labels[:-1], [True]])))
    batch_size = float(np.median(sizes))
    lag = max(round(batch_size), 1)
    alike = float((labels[lag:] == labels[:-lag]).mean()) if len(labels) > lag else by_chance
    return Mixing(
        rows=len(labels),
        classes=len(tally(labels)[0]),
        runs=len(lengths),
        run_length=float((lengths**2).sum() / lengths.sum()),
        batch_size=batch_size,
        carried_over=max((alike - by_chance) / (1 - by_chance), 0),
    )
