"""The words for what an account shows, shared by a run and by merged reports."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from loadaudit.auditor.report.model import Rank

OTHER_RANKS = "other ranks run elsewhere or read no loader; `loadaudit report` merges the nodes' reports"
REPEATS = "ranks train on the same samples, so more machines add less data than they should"
REPEATS_REMEDY = "give the loader a `DistributedSampler`, or shard the stream by rank"
LOSSES = "part of the data reaches no rank, and is never trained on"
LOSSES_REMEDY = "split the data once, by the global rank, after one shuffle that all ranks share"
UNEVEN = "ranks get different numbers of batches, so the others wait for ever when the first runs out"
UNEVEN_REMEDY = "filter before the split, or stop all ranks at the same step"


def describe_batches(batches: Mapping[int, int]) -> str:
    return "batches in an epoch, by rank: " + ", ".join(f"{count:,}" for _, count in sorted(batches.items())[:16])


def find_straggler(ranks: Sequence[Rank]) -> int | None:
    """The rank that waits clearly longest for data. The others wait for it in their collective calls."""
    waits = sorted(((rank.wait_ms, rank.rank) for rank in ranks if rank.wait_ms is not None), reverse=True)
    step = max((rank.timing.log_ms or 0 for rank in ranks), default=0)
    return waits[0][1] if len(waits) > 1 and waits[0][0] - waits[-1][0] > max(0.1 * step, 0.2 * waits[0][0]) else None
