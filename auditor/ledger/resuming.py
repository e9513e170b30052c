"""What a resumed loader gave, against what the uninterrupted one went on to give."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from loadaudit.auditor.ledger.overlap import is_unique
from loadaudit.runtime.events.resume import Drawn, Resumed, Uninterrupted
from loadaudit.runtime.events.samples import Sample

Batches = Sequence[Sequence[Sample]]


class Difference(NamedTuple):
    lost: int = 0
    repeated: int = 0
    due: int = 0
    in_next_epoch: bool = False
    is_known: bool = True
    """False where chance, and not the resume, may have made it."""


class Comparison:
    """`control` is a second uninterrupted run. Only what it has in common with the first is owed exactly."""

    def __init__(self, reference: Uninterrupted, control: Uninterrupted, noise: int) -> None:
        self._reference, self._control, self._noise = reference, control, noise
        first = reference.epochs[0].batches
        by_strings = is_unique([each.strings for batch in first for each in batch])
        self._view = 1 if by_strings else 0
        ours, theirs = self._count(first), self._count(control.epochs[0].batches)
        is_readable = all(ours) and len(ours) > 1
        is_drawn = ours != theirs and len(ours) < 0.9 * ours.total()
        self._has_identity = (
            is_readable and not is_drawn and (by_strings or (ours & theirs).total() >= ours.total() / 2)
        )

    def _count(self, batches: Batches) -> Counter[str]:
        return Counter(each[self._view] for batch in batches for each in batch)

    def difference(self, resumed: Resumed) -> Difference:
        epochs = self._reference.epochs
        own = epochs[resumed.epoch]
        if not own.complete:
            return self._of_long_epoch(own, resumed)
        if rest := own.batches[resumed.batch :]:
            found = self._between(rest, resumed.epochs[0].batches, exact=self._has_identity)
            later = self._of_next(resumed.epoch + 1, resumed.epochs[1]) if len(resumed.epochs) > 1 else Difference()
            return found if found.lost or found.repeated or not (later.lost or later.repeated) else later
        # After a last batch, a loader may give one empty pass, or go straight on under the number that it was told.
        if not resumed.epochs[0].batches:
            return self._of_next(1, resumed.epochs[1])
        numbers = (1, 0) if self._reference.has_set_epoch else (1,)
        return min((self._of_next(number, resumed.epochs[0]) for number in numbers), key=lambda each: each[:2])

    def _of_next(self, number: int, drawn: Drawn) -> Difference:
        due, control = self._reference.epochs[number].batches, self._control.epochs[number].batches
        chance = self._between(due, control, exact=True)
        if self._has_identity and not (chance.lost or chance.repeated):
            return self._between(due, drawn.batches, exact=True)._replace(in_next_epoch=True)
        same_length = self._count(due).total() == self._count(control).total()
        found = self._between(due, drawn.batches, exact=False) if same_length else Difference()
        return found._replace(in_next_epoch=True, is_known=True)

    def _between(self, due: Batches, given: Batches, exact: bool) -> Difference:
        ours, theirs = self._count(due), self._count(given)
        lost, repeated = (ours - theirs).total(), (theirs - ours).total()
        if lost == repeated <= (self._noise if self._is_noisy else 0) and all(ours):
            return Difference(due=ours.total())
        if exact:
            return Difference(lost, repeated, ours.total())
        shortfall = ours.total() - theirs.total()
        return Difference(max(shortfall, 0), max(-shortfall, 0), ours.total(), is_known=bool(shortfall))

    @property
    def _is_noisy(self) -> bool:
        """The first sample of each reader of a stream is fetched unpinned."""
        return self._count(self._reference.epochs[0].batches) != self._count(self._control.epochs[0].batches)

    def _of_long_epoch(self, own: Drawn, resumed: Resumed) -> Difference:
        given = self._count(resumed.epochs[0].batches)
        before, after = self._count(own.batches[: resumed.batch]), self._count(own.batches[resumed.batch :])
        # Workers may take their turns in another order, so only the first half of what follows the cut is due.
        due = self._count(own.batches[resumed.batch : resumed.batch + max(len(resumed.epochs[0].batches) // 2, 1)])
        follows = (given & (before + after)).total() >= 0.8 * given.total()
        if not all(given) or not is_unique(list((before + after).elements())) or not follows:
            return Difference(is_known=not (due - given) and all(given))
        lost, repeated = (due - given).total(), ((given & before) - after).total()
        return Difference(lost if lost > self._noise or not self._is_noisy else 0, repeated, due.total())
