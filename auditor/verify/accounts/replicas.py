"""Which ranks are meant to get the same batches, as under tensor, context and pipeline parallelism."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.runtime.events.samples import RanksGrouped


def replicas_of(records: Sequence[RankRecord], world: int) -> dict[int, int]:
    """For each rank, the lowest one that shares its batches by design."""
    if not records:
        return {}
    events = records[0].run.of(RanksGrouped)
    groups = [each.ranks for each in events if each.share_batches]
    replicated = [set(each.ranks) for each in events if not each.share_batches]
    for group in _by_sampler(records, world):
        # Ranks that average their gradients are replicas, whatever their samplers were told.
        if not any(len(others.intersection(group)) > 1 for others in replicated):
            groups.append(group)
    lowest = {rank: rank for rank in range(world)} | {each.rank: each.rank for each in records}
    for group in groups:
        joined = {lowest.get(rank, rank) for rank in group}
        lowest = {rank: min(joined) if own in joined else own for rank, own in lowest.items()}
    return lowest


def _by_sampler(records: Sequence[RankRecord], world: int) -> list[list[int]]:
    """A sampler with fewer replicas than ranks gives its share to several."""
    replicas = records[0].sampler.replicas
    if not replicas or replicas >= world or world % replicas:
        return []
    if replicas == 1 and not records[0].run.plan.is_command:
        return []  # Each of a factory's ranks is a machine of its own, so this may be a local world size.
    groups: dict[int | None, list[int]] = defaultdict(list)
    for record in records:
        groups[record.sampler.rank].append(record.rank)
    return [group for group in groups.values() if len(group) <= world // replicas]
