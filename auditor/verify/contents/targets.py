"""A loader's targets, pooled over its batches."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from loadaudit.auditor.verify.contents.profiles import ENOUGH_ROWS
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.contents.targets import AGREEING, SHIFTS
from loadaudit.runtime.events.contents import TargetsSeen
from loadaudit.runtime.origins import Stack


class PooledTargets:
    """Of one loss."""

    def __init__(self, events: Sequence[TargetsSeen]) -> None:
        counts = [each.counts for each in events]
        self.stack, self.are_tokens, self.field = events[0].stack, events[0].are_tokens, events[0].field
        self.rows = sum(each.rows for each in counts)
        self.empty_rows = sum(each.empty_rows for each in counts)
        self.positions = sum(each.positions for each in counts)
        self.targets = sum(each.targets for each in counts)
        self.runs = sum(each.runs for each in counts)
        self.padding = sum(each.padding for each in counts)
        self.is_causal = next((each.is_causal for each in events if each.is_causal is not None), None)
        self.targeted = {token for each in counts for token in each.targeted}
        self.pad_tokens = {each.pad_token for each in counts} - {None}
        self.followers: Counter[int] = Counter()
        self.last_targets: Counter[int] = Counter()
        for each in counts:
            self.followers.update(dict(each.followers))
            self.last_targets.update(dict(each.last_targets))
        self.ends = sum(each.ends for each in counts)
        agreeing = [
            shift
            for shift in SHIFTS
            if sum(each.matches[shift] for each in counts)
            >= AGREEING * sum(each.compared[shift] for each in counts)
            > 0
        ]
        self.shift = agreeing[0] if len(agreeing) == 1 else None
        """How far ahead of its position each target stands among the inputs, where the targets are the inputs."""

    @property
    def share(self) -> float:
        return min((self.targets - self.padding) / max(self.positions, 1), 1)


def losses_of(loader: LoaderRecord) -> list[PooledTargets]:
    """The one that says most first: a loss over rows of tokens, then the convention, then any other loss."""
    return loader.derived(_pool)


def _pool(loader: LoaderRecord) -> list[PooledTargets]:
    by_call: dict[tuple[Stack, bool], list[TargetsSeen]] = defaultdict(list)
    events = loader.of(TargetsSeen)
    first_epoch = [each for each in events if each.reader.epoch <= 1]
    is_enough = sum(each.counts.rows for each in first_epoch) >= ENOUGH_ROWS
    for event in first_epoch if is_enough else events:
        by_call[event.stack, event.are_tokens].append(event)
    pooled = [PooledTargets(own) for own in by_call.values()]
    return sorted(pooled, key=lambda each: (not each.are_tokens, not each.stack, -each.targets))
