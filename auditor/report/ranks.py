"""Comparing readers: workers and ranks, within a run or across merged reports."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from loadaudit.auditor.report.model import Finding, Loader, Rank
from loadaudit.auditor.system.paths import fingerprint

RANKS_MESSAGE = "ranks train on the same samples, so more machines add no data"
RANKS_REMEDY = "give the loader a `DistributedSampler`, or shard the stream by rank"
_FEWEST = 8


class Overlap(NamedTuple):
    readers: tuple[int, int]
    shared: int
    compared: int
    same_order: bool

    def describe(self, noun: str) -> str:
        order = ", in the same order" if self.same_order else ""
        return (
            f"{noun}s {self.readers[0]} and {self.readers[1]} both read {self.shared} of {self.compared} distinct "
            f"samples{order}"
        )


def find_overlap(readers: Mapping[int, Sequence[str]]) -> Overlap | None:
    """Constant samples and sampling with replacement repeat within one reader too; padding repeats only a few."""
    found = []
    for (a, first), (b, second) in itertools.combinations(sorted(readers.items())[:64], 2):
        common = min(len(first), len(second))
        ours, theirs = set(first) - {""}, set(second) - {""}
        same_order = first[:common] == second[:common] and len(set(first[:common])) >= _FEWEST
        unique = len(ours) >= 0.9 * len(first) and len(theirs) >= 0.9 * len(second)
        shared, compared = len(ours & theirs), min(len(ours), len(theirs))
        if same_order or (unique and shared >= max(_FEWEST, 0.2 * compared)):
            found.append(Overlap((a, b), shared, compared, same_order))
    return max(found, key=lambda each: (each.same_order, each.shared), default=None)


def find_straggler(ranks: Sequence[Rank]) -> int | None:
    """The rank that waits clearly longest for data. The others wait for it in their collective calls."""
    waits = sorted(((rank.wait_ms, rank.rank) for rank in ranks if rank.wait_ms is not None), reverse=True)
    step = max((rank.timing.log_ms or 0 for rank in ranks), default=0)
    return waits[0][1] if len(waits) > 1 and waits[0][0] - waits[-1][0] > max(0.1 * step, 0.2 * waits[0][0]) else None


def duplicate_ranks_finding(loader: Loader) -> Finding | None:
    """For ranks on different machines, which no one run sees together."""
    overlap = find_overlap({rank.rank: rank.samples for rank in loader.ranks}) if loader.training else None
    if overlap is None or not overlap.same_order:
        return None
    finding = Finding(
        "LA910", "duplicate-samples", "error", loader.path, loader.line, 1, RANKS_MESSAGE, remedy=RANKS_REMEDY
    )
    finding.verdict, finding.check, finding.evidence = "observed", finding.name, [overlap.describe("rank")]
    finding.fingerprint = fingerprint(finding.code, os.path.abspath(loader.path), "ranks")
    return finding
