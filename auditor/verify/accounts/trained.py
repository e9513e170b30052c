"""Which of the batches that a command drew it has trained on, step by step.

A loop may draw a batch ahead, or several for one step, and a resume may draw batches only to skip them. The number of
batches for each backward pass tells these apart.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from loadaudit.auditor.ledger.table import Selection
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.runtime.events.restart import DrawnAhead, Stepped, TrainerSeen
from loadaudit.runtime.events.run import EpochEnded


@dataclass(frozen=True, eq=False)
class TrainedPass:
    record: RankRecord
    received: Selection
    start: int
    """The batches of all passes before it."""
    is_drawn_ahead: bool
    """We drew its last batches, so the loop might have ended it sooner."""
    is_left_by_loop: bool
    """The loop went on to another pass before this one had run out."""
    asked: Selection | None
    """The keys of all of it, from its sampler."""
    batches_left: int | None
    """How many a trainer that counts them will take."""

    @property
    def end(self) -> int:
        return self.start + self.received.batches


class _Mark(NamedTuple):
    step: int
    backwards: int
    own: TrainedPass
    drawn: int

    @property
    def position(self) -> int:
        return self.own.start + self.drawn


class Trained:
    def __init__(self, records: Sequence[RankRecord]) -> None:
        """One rank's records of a loader, and of those that the program has made in its place."""
        self._records = {each.loader.key: each for each in records}
        run, rank = records[0].run, records[0].rank
        self._steps = [each for each in run.of(Stepped) if each.reader.rank == rank]
        self.is_drawn_in_thread = any(each.is_drawn_in_thread for each in self._steps)

    @cached_property
    def _passes(self) -> dict[tuple[str, int], TrainedPass]:
        names = [(at.loader, at.number) for each in self._steps for at in each.positions if at.loader in self._records]
        ours = [each for record in self._records.values() for each in record.of(DrawnAhead)]
        ahead = [(each.reader.loader, each.number) for each in sorted(ours, key=lambda each: each.time)]
        every, found, start = list(dict.fromkeys([*names, *ahead])), {}, 0
        for key, number in every:
            record = self._records[key]
            received = record.received_in(number)
            is_first = number == min(own for other, own in every if other == key)
            is_ahead = (key, number) in ahead
            is_left = not received.is_whole and not is_ahead and (key, number) != every[-1]
            asked = record.asked_keys(number) if record.is_indexed else None
            left = next((each.batches_left for each in record.of(TrainerSeen)), None) if is_first else None
            own = TrainedPass(record, received, start, is_ahead, is_left, asked, left)
            found[key, number], start = own, own.end
        return found

    @property
    def passes(self) -> list[TrainedPass]:
        return [each for each in self._passes.values() if each.received.rows]

    @property
    def has_later_empty_pass(self) -> bool:
        """A loader that is resumed at its last batch may rightly begin with one."""
        ended = [each for record in self._records.values() for each in record.of(EpochEnded) if each.complete]
        return any(not each.batches and each.time > self._steps[0].time for each in ended)

    @cached_property
    def _marks(self) -> list[_Mark]:
        marks: list[_Mark] = []
        for stepped in self._steps:
            backwards = max(stepped.backwards, marks[-1].backwards + 1 if marks else 1)
            positions = [each for each in stepped.positions if each.loader in self._records]
            if positions:
                at = positions[-1]
                marks.append(_Mark(stepped.step, backwards, self._passes[at.loader, at.number], at.drawn))
            elif marks:
                marks.append(marks[-1]._replace(step=stepped.step, backwards=backwards))
        return marks

    @property
    def has_trained(self) -> bool:
        return bool(self._marks)

    @cached_property
    def _rate(self) -> float:
        """Batches for each backward pass: a whole number of them, or one for several passes."""
        pairs = [(first, second) for first, second in itertools.pairwise(self._marks) if first.own is second.own]
        batches = sum(second.drawn - first.drawn for first, second in pairs)
        backwards = sum(second.backwards - first.backwards for first, second in pairs)
        if not batches:
            return 1
        return round(batches / backwards) if 4 * batches >= 3 * backwards else 1 / round(backwards / batches)

    def _surplus(self, mark: _Mark) -> int:
        return max(mark.position - math.ceil(self._rate * mark.backwards), 0)

    @property
    def lead(self) -> int:
        """The batches that were drawn beyond those of the first step: fetched ahead, or skipped."""
        return self._surplus(self._marks[0])

    @property
    def widest_lead(self) -> int:
        return max(map(self._surplus, self._marks))

    def trained_by(self, step: int, ahead: int) -> int | None:
        """The position up to which that step's weights have seen the batches. The loop fetches `ahead` of its step."""
        trained, backwards = 0.0, 0
        marks = [each for each in self._marks if each.step <= step]
        for mark in marks:
            trained += self._rate * (mark.backwards - backwards)
            trained, backwards = min(max(trained, mark.position - ahead), mark.position), mark.backwards
        return math.ceil(trained) if marks and marks[-1].step == step else None

    def skipped_in(self, own: TrainedPass, ahead: int) -> int:
        """The batches at its start that no step has had."""
        before = [each for each in self._marks if each.own.start < own.start]
        first = next((each for each in self._marks if each.own is own), None)
        if first is None:
            return 0
        backwards = first.backwards - (before[-1].backwards if before else 0)
        return max(first.drawn - math.ceil(self._rate * backwards) - ahead, 0)


@dataclass(frozen=True, eq=False)
class TrainedEpoch:
    """One pass, on all ranks."""

    passes: list[TrainedPass]
    skipped: list[int]

    @property
    def first(self) -> TrainedPass:
        return self.passes[0]

    @property
    def is_over(self) -> bool:
        return all(each.received.is_whole or each.is_left_by_loop for each in self.passes)

    @property
    def is_asked(self) -> bool:
        return all(each.asked for each in self.passes)

    @property
    def batches(self) -> int:
        """That each rank has trained on."""
        return self.first.received.batches - self.skipped[0]

    def rows(self, start: int = 0, stop: float = math.inf, by_sampler: bool = False) -> Selection:
        """As one read, in the order of the steps. `start` and `stop` count the batches that were trained on."""
        parts = []
        for own, skipped in zip(self.passes, self.skipped, strict=True):
            source = own.asked if by_sampler and own.asked else own.received
            parts.append(source.steps(skipped + start, skipped + stop).renumbered())
        if not (self.is_over or by_sampler):  # The ranks were not read equally far.
            parts = [each.steps(0, min(part.batches for part in parts)) for each in parts]
        return Selection.together(parts).interleaved()


def trained_epochs(ranks: list[Trained], ahead: int) -> list[TrainedEpoch]:
    found = []
    for passes in zip(*(each.passes for each in ranks), strict=False):
        skipped = [rank.skipped_in(own, ahead) for rank, own in zip(ranks, passes, strict=True)]
        found.append(TrainedEpoch(list(passes), skipped))
    return found
