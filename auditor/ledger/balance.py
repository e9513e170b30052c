"""Repeats and losses of one selection under one identity."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.answers import Answer, Counts, Different, Pattern, Same, Unknown
from loadaudit.auditor.ledger.counting import Counted
from loadaudit.auditor.ledger.identity import Identity
from loadaudit.auditor.ledger.overlap import (
    Overlap,
    batches_overlap,
    draw_in_step,
    measure_overlap,
    readers_of,
    share_in_step,
    uniform_copies,
)
from loadaudit.auditor.ledger.table import Selection
from loadaudit.auditor.ledger.terms import Terms
from loadaudit.auditor.ledger.unreached import rows_never_reached, spans_never_reached

NO_IDENTITY = Unknown(
    "its samples cannot be told apart: give each a field that is not augmented, such as its index or its path",
    lacks_identity=True,
)


class Balance:
    def __init__(self, given: Selection, due: Selection | None, identity: Identity, terms: Terms) -> None:
        self._identity, self._terms = identity, terms
        self.given = Counted(given, identity)
        self.due = None if due is None else Counted(due, identity)
        self._has_reference = self.due is not None and self.due.is_whole and self.given.is_whole

    @cached_property
    def _second_due(self) -> Counted | None:
        second = self._terms.second_due
        return Counted(second, self._identity) if second and second.rows else None

    @cached_property
    def _rare_repeats(self) -> tuple[float, float]:
        """Those of the given rows and of the reference, without what is frequent in the reference."""
        if self.due is None or not self.due.rows:
            return self.given.repeats, 0.0
        frequent = self.due.frequent
        references = [self.due, *filter(None, [self._second_due])]
        return self.given.rare_repeats(frequent), max(each.rare_repeats(frequent) for each in references)

    def _excess(self, exponent: int) -> float:
        """The repeats beyond the reference's and chance. Twins grow with the square of a read, unless it is doubled."""
        assert self.due
        repeats, natural = self._rare_repeats
        natural *= (self.given.rows / max(self.due.rows, 1)) ** exponent
        return repeats - natural - self.due.chance(natural)

    @cached_property
    def _is_within_due(self) -> bool:
        """No sample comes more often than the reference has it."""
        if not (self.due and self._has_reference) or self._identity.span:
            return False
        return self.given.beyond(self.due) <= self._terms.slack

    @cached_property
    def _is_subset(self) -> bool:
        """The reference knows nearly every given row, so what is missing can be named."""
        if not (self.due and self._has_reference and self._identity.is_exact):
            return False
        unexpected = len(self.given.lacking_in(self.due)) * self.given.rows_for_a_value
        return unexpected <= self._terms.slack

    @cached_property
    def repeats(self) -> Answer:
        given, terms = self.given, self._terms
        if self._identity.needs_reference and not self.due:
            return NO_IDENTITY
        if pattern := self._pattern():
            natural = self.due.repeats * min(given.rows / self.due.rows, 1) if self.due and self._has_reference else 0
            return Different(given.figures(natural), pattern)
        if not self._identity.is_stable or not given.values:
            return NO_IDENTITY
        is_explained = self.due is not None and not terms.with_replacement and given.repeats > terms.slack
        counts = given.figures(given.repeats if is_explained else self._natural_if_few())
        if given.repeats <= terms.slack or terms.with_replacement:
            return Same(counts)
        return self._judge_repeats_that_no_test_blames(counts)

    def _natural_if_few(self) -> float:
        return self.due.repeats if self.due and self._has_reference and not self._terms.with_replacement else 0

    def _pattern(self) -> Pattern | None:
        given, terms = self.given, self._terms
        if not given.values or (given.repeats <= terms.slack and not given.has_gone_round):
            return None
        shows_batches = not (self._identity.span or terms.between_ranks or given.has_gone_round)
        if shows_batches and any(batches_overlap(self._identity.of(read)) for read in given.selection.reads[:2]):
            return Pattern.BATCHES_OVERLAP
        if self._is_within_due and not given.has_gone_round:
            return None
        return self._between_readers() or self._against_reference() or self._of_hidden_readers()

    @cached_property
    def _overlap(self) -> Overlap | None:
        readers = readers_of(self.given.selection, self._identity, self._terms.between_ranks)
        return measure_overlap(readers, self._identity) if len(readers) > 1 else None

    def _between_readers(self) -> Pattern | None:
        overlap, given, terms = self._overlap, self.given, self._terms
        if overlap is None:
            return None
        if not self._identity.span:
            in_step = share_in_step(given.read, self._identity, terms.between_ranks)
            if in_step and (given.is_whole or in_step >= tolerances.IN_STEP_READERS):
                return Pattern.IN_STEP
            if draw_in_step(readers_of(given.read, self._identity, terms.between_ranks)):
                return Pattern.IN_STEP
        if not self._is_suspect(overlap) or not (overlap.is_significant or self._rules_out_chance()):
            return None
        return Pattern.ALL_READ_EVERYTHING if overlap.all_have_everything else Pattern.READERS_OVERLAP

    def _is_suspect(self, overlap: Overlap) -> bool:
        between = overlap.between
        if self._identity.span or between < tolerances.MOSTLY_SHARED * overlap.values:
            # With a reference, twins that stand side by side are known for what they are.
            between -= 0 if self._has_reference else overlap.neighbours
        if between <= overlap.between / 2 or between * self.given.rows_for_a_value <= self._terms.slack:
            return False
        if not (overlap.is_significant or overlap.is_clean):
            return False
        if self.due is None or not self.due.rows:
            return True
        repeats, natural = self._rare_repeats
        return natural / self.due.rows < repeats / self.given.rows / 2

    def _rules_out_chance(self) -> bool:
        """The shared rows are a few long runs. Readers that draw shards with replacement get those by chance too."""
        given, overlap = self.given, self._overlap
        assert overlap
        if self._terms.with_replacement:
            return False
        if given.read.is_whole or self._has_reference:
            return True
        if given.has_gone_round or self._terms.is_endless:
            return False
        return overlap.between >= tolerances.LARGE_OVERLAP * overlap.values

    def _against_reference(self) -> Pattern | None:
        given, due = self.given, self.due
        if due is None or not due.rows:
            return None
        if not self._identity.span and _adjacent_share(given) > _adjacent_share(due) + tolerances.ADJACENT_REPEATS:
            return Pattern.COPIES_IN_A_BATCH
        if not self._has_reference or given.has_gone_round or self._terms.with_replacement:
            return None
        if self._excess(exponent=2 if given.rows > due.rows else 1) <= self._terms.slack:
            return None
        overlap = self._overlap
        is_between = overlap is not None and overlap.between > overlap.within
        return Pattern.READERS_OVERLAP if is_between else Pattern.READER_REPEATS

    def _of_hidden_readers(self) -> Pattern | None:
        if self._identity.span or not self.given.read.is_whole or self._terms.hidden_readers < 2:
            return None
        copies = uniform_copies(self._identity.values(self.given.selection))
        return Pattern.UNIFORM_COPIES if 1 < copies <= self._terms.hidden_readers else None

    def _judge_repeats_that_no_test_blames(self, counts: Counts) -> Answer:
        given, overlap = self.given, self._overlap
        equal = f"{round(given.repeats):,} of {given.rows:,} rows equal an earlier one"
        if self._terms.may_repeat:
            return Same(counts)
        if self._terms.is_endless and not (given.has_gone_round or self._identity.is_exact or self._identity.span):
            return Unknown(f"{equal}, and augmentation hides where its first pass ends", counts, lacks_identity=True)
        if given.read.is_whole and (self.due or given).repeats_in_long_runs > self._terms.slack:
            return Unknown(f"{equal}, in long runs: a file may be listed twice, or be drawn twice by design", counts)
        is_blurred = not (self._identity.is_exact or self._identity.span)
        if is_blurred and self.due and self._has_reference and given.rows > self.due.rows + self._terms.slack:
            return Unknown(f"{equal}, and there are more rows than a single reader gets", counts, lacks_identity=True)
        if self.due and self.due.rows and (self._has_reference or self._rare_repeats[1]):
            is_mostly_repeats = self._rare_repeats[1] > tolerances.MOSTLY_REPEATS * self.due.rows
            # An endless stream that draws a few shards repeats as much by chance, but not each sample equally often.
            is_drawn = self.due.has_gone_round and uniform_copies(self._identity.values(self.due.selection)) < 2
            if is_mostly_repeats and not (self._identity.span or is_drawn):
                return Unknown(f"{equal}, also for a single reader, which may or may not be the design", counts)
            return Same(counts)
        counts = given.figures()
        if overlap is None:
            is_stuck = not self._identity.span and given.repeats > tolerances.MOSTLY_REPEATS * given.rows
            are_few = given.rare_repeats(given.frequent) <= tolerances.NEGLIGIBLE_REPEATS * given.rows and not is_stuck
            if are_few or given.has_gone_round:
                return Same(counts)
            return Unknown(f"{equal}, and nothing shows whether that is in the data, or by design", counts)
        if not overlap.has_power:
            return Unknown(f"{equal}, which leaves too few rare ones to compare the readers by", counts)
        if self._is_suspect(overlap):
            return Unknown("its readers share some shards, as they also would if they drew them at random", counts)
        return Same(counts)

    @cached_property
    def losses(self) -> Answer:
        given, due, repeats = self.given, self.due, self.repeats
        assert due
        if not given.is_whole:
            why = f"the epoch goes on past the {given.rows:,} rows that were read"
            return Unknown(why, repeats.counts, needs_longer_read=True)
        if not due.is_whole:
            return Unknown(f"a single reader's epoch goes on past the {due.rows:,} rows that were read", repeats.counts)
        counts = repeats.counts or Counts("counts", given.rows, is_whole=True)
        is_first_pass = given.has_gone_round or due.has_gone_round
        missing = self._missing_in_first_pass(due) if is_first_pass else self._missing_in_epoch(due)
        if missing is None:
            return replace(NO_IDENTITY, counts=counts)
        examples = due.names(due.lacking_in(given)) if self._is_subset and missing > 0 else []
        found = replace(counts, expected=due.rows, missing=max(round(missing), 0), missing_examples=examples)
        if missing > self._terms.slack + self._count_noise():
            return Different(found, Pattern.MISSING)
        if isinstance(repeats, Unknown) and not self._is_subset:
            return replace(repeats, counts=counts)
        if not self._terms.with_replacement and not is_first_pass and self._outgrows_reference(found):
            why = f"a single reader gets only {due.rows:,} rows, so it does not show what all readers are owed"
            return Unknown(why, counts)
        return Same(found)

    @property
    def _repeated(self) -> int:
        """Each of these rows takes the place of one that is due."""
        return (self.repeats.counts.repeated or 0) if self.repeats.counts else 0

    def _missing_in_epoch(self, due: Counted) -> float:
        shortfall = due.rows - self.given.rows
        if self._terms.with_replacement:
            return shortfall + (self._repeated if isinstance(self.repeats, Different) else 0)
        if self._is_subset:
            return max(len(due.lacking_in(self.given)) * due.rows_for_a_value, shortfall)
        return shortfall + self._repeated

    def _missing_in_first_pass(self, due: Counted) -> float | None:
        """None where augmentation hides it: it lengthens a pass, so the number of rows shows nothing."""
        given, shortfall = self.given, due.rows - self.given.rows
        is_blamed = isinstance(self.repeats, Different)
        if self._identity.span:
            is_as_long = abs(shortfall) <= tolerances.PASS_LENGTH_SPREAD * due.rows
            return (spans_never_reached(given, due) if is_as_long else shortfall) + is_blamed * self._repeated
        if not self._identity.is_exact:
            return None
        is_drawn = self._terms.with_replacement or self._rare_repeats[1] > tolerances.DRAWN_REPEATS * due.rows
        return self._missing_in_epoch(due) if is_blamed and not is_drawn else rows_never_reached(given, due)

    def _outgrows_reference(self, counts: Counts) -> bool:
        assert self.due
        if self._identity.span:
            unknown = len(self.given.lacking_in(self.due)) / max(len(self.given.kinds), 1)
            if unknown <= tolerances.SPANS_ACROSS_DOCUMENTS:
                return False
        own_rows = self.given.rows - (counts.repeated or 0)
        return not self._is_subset and own_rows > self.due.rows + self._terms.slack + self._count_noise()

    def _count_noise(self) -> float:
        """A filter that draws at random gives another number of rows each time."""
        assert self.due
        second = self._second_due
        varies = second is not None and second.is_whole and second.rows != self.due.rows
        return tolerances.SIGMAS * math.sqrt(self.due.rows) if varies else 0


def _adjacent_share(counted: Counted) -> float:
    values = counted.identity.values(counted.selection)
    return float((values[1:] == values[:-1]).mean()) if len(values) > tolerances.FEWEST else 0
