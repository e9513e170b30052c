"""What a restarted command trained on, against what the first run would have gone on to."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.answers import Answer, Different, Pattern, Same, Unknown, best_evidence
from loadaudit.auditor.ledger.compare import compare
from loadaudit.auditor.ledger.counting import bare_counts
from loadaudit.auditor.ledger.table import KEY, Selection
from loadaudit.auditor.ledger.terms import Aspect, Terms
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.auditor.verify.accounts.resumes import same_rows
from loadaudit.auditor.verify.accounts.saved_step import saved_step
from loadaudit.auditor.verify.accounts.trained import Trained, TrainedEpoch, trained_epochs
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.runtime.events.restart import DrawnAhead, Stepped
from loadaudit.runtime.events.samples import Shuffled

_QUEUE_JITTER = 2
"""Batches by which a prefetching thread may be further ahead in one run than it ever was in another."""


@dataclass(frozen=True)
class Restart:
    step: int
    ranks: tuple[int, int]
    """Before and after."""
    rest: Answer | None
    """Of the interrupted epoch. None where the checkpoint stands at its end."""
    next_epoch: Answer | None
    """None where the loader has no epochs."""
    is_drawn: bool = False
    """With replacement, so that no sample is owed a turn."""
    may_lose_more: bool = False
    """The loop was not seen to end the resumed epoch."""
    shuffle_buffer: int = 0
    """How many samples the shuffle buffers of all readers hold."""
    has_one_order: bool = False
    """All its epochs have, with or without a restart."""

    @property
    def fits_shuffle_buffer(self) -> bool:
        counts = self.rest.counts if isinstance(self.rest, Different) else None
        return counts is not None and not counts.repeated and 0 < (counts.missing or 0) <= self.shuffle_buffer


def restart_of(loader: LoaderRecord) -> Restart | Unknown:
    return loader.derived(_compare_runs)


def _compare_runs(loader: LoaderRecord) -> Restart | Unknown:
    recording = loader.recording
    step = saved_step(recording)
    if isinstance(step, Unknown):
        return step
    assert recording.restarted
    before, after = _ranks_of(loader, recording), _ranks_of(loader, recording.restarted)
    if not (before and after and all(each.has_trained for each in (*before, *after))):
        return Unknown("no step followed its batches on every rank, both before the checkpoint and after it")
    return _Comparison(loader, step, before, after).judge()


def _ranks_of(loader: LoaderRecord, recording: Recording) -> list[Trained]:
    """A resume often reads through a loader that another line makes, so a single one that trains needs no match."""
    is_only = len({each.made for each in loader.recording.loaders if each.trains}) == 1
    own = [each for each in recording.loaders if each.made == loader.made or (each.trains and is_only)]
    twins = {each.key for each in loader.recording.loaders if each.trains and each.made == loader.made}
    if any(len(twins.intersection(at.loader for at in each.positions)) > 1 for each in loader.recording.of(Stepped)):
        own = [each for each in own if each.key == loader.key]  # One line has made several that feed each step.
    leading = next((each for each in own if each.trains), None)
    if leading is None:
        return []
    accounts = accounts_of(leading)
    ranks = [each.rank for each in accounts.data_parallel or [accounts.alone]]
    stepped = {each.positions[-1].loader for each in recording.of(Stepped) if each.positions}
    own = [each for each in own if each.trains or each.key in stepped or each.of(DrawnAhead)]
    return [Trained([RankRecord(each, recording.probed, rank) for each in own]) for rank in ranks]


class _Comparison:
    def __init__(self, loader: LoaderRecord, step: int, before: list[Trained], after: list[Trained]) -> None:
        self._loader, self._step, self._first, self._second = loader, step, before[0], after[0]
        self._ranks = len(before), len(after)
        # A loop fetches as far ahead in both runs, and whatever else a run has drawn it has skipped.
        self._ahead = min(self._first.lead, self._second.lead)
        if self._first.is_drawn_in_thread:
            self._ahead = self._first.widest_lead + _QUEUE_JITTER
        self._before, self._after = trained_epochs(before, self._ahead), trained_epochs(after, self._ahead)
        self._record = accounts_of(loader).alone

    def judge(self) -> Restart | Unknown:
        position = self._first.trained_by(self._step, self._ahead)
        if not position or not self._after or not any(each.first.start < position for each in self._before):
            return Unknown(f"its batches up to step {self._step:,} were not seen")
        if self._first.is_drawn_in_thread and self._after[0].skipped[0]:
            return Unknown("a thread fetches ahead and the resume skips batches, so which reach a step cannot be seen")
        number = sum(each.first.start < position for each in self._before) - 1
        interrupted = self._before[number]
        batch = position - interrupted.first.start - interrupted.skipped[0]
        buffered = self._ranks[0] * self._record.readers * self._record.sampler.shuffle_buffer
        # Each of several optimizers steps for one batch, as in a GAN.
        restart = Restart(min(self._step, position), self._ranks, None, None, self._is_drawn, shuffle_buffer=buffered)
        if interrupted.is_over and batch >= interrupted.batches:
            return self._with_next_epoch(restart, 0, number, batch)
        resumed = self._after[0]
        is_open = resumed.first.batches_left is None and (resumed.first.is_drawn_ahead or not resumed.is_over)
        restart = replace(restart, rest=self._rest_of_epoch(interrupted, batch, number), may_lose_more=is_open)
        return self._with_next_epoch(restart, 1, number, batch) if self._has_epochs else restart

    def _with_next_epoch(self, restart: Restart, index: int, number: int, batch: int) -> Restart:
        answer = self._next_epoch(index, number, batch)
        if isinstance(answer, Different) and answer.pattern is Pattern.EARLIER_ORDER:
            changes = self._changes_its_order(self._after[index])
            if changes is None:
                answer = Unknown("the next epoch has an earlier one's order, and an unbroken run's may have had too")
            elif not changes:
                return replace(restart, next_epoch=Same(answer.counts), has_one_order=True)
        return replace(restart, next_epoch=answer)

    @cached_property
    def _is_drawn(self) -> bool:
        counts = accounts_of(self._loader).repeats.counts
        seems_drawn = bool(counts and counts.is_random_subset and not counts.may_be_variants)
        return self._record.sampler.with_replacement or seems_drawn

    @property
    def _has_epochs(self) -> bool:
        return self._loader.facts.length is not None or any(each.is_over for each in (*self._before, *self._after))

    @cached_property
    def _shares_keys(self) -> bool:
        """A resume that cuts the trained rows off its dataset numbers the others anew."""
        first, second = self._record.inner, self._after[0].first.record.inner
        return bool(first and second and first.whole_size == second.whole_size)

    @cached_property
    def _slack(self) -> int:
        """Padding and `drop_last` take other rows where the order, the ranks or the batches differ."""
        old, new = (each[0].first.received.widest_batch for each in (self._before, self._after))
        ranks, readers = max(self._ranks), max(self._record.readers, self._after[0].first.record.readers)
        is_alike = (old, self._ranks[0], self._record.readers) == (new, self._ranks[1], readers)
        if self._record.is_indexed:
            return tolerances.padding(ranks, 1, max(old, new))
        return 0 if is_alike else tolerances.stream_padding(ranks, ranks * readers, max(old, new))

    def _comparable(self, selection: Selection) -> Selection:
        return selection if self._shares_keys else selection.without_keys()

    def _rest_of_epoch(self, interrupted: TrainedEpoch, batch: int, number: int) -> Answer:
        resumed = self._after[0]
        limit = np.inf if resumed.first.batches_left is None else resumed.first.batches_left
        is_read = interrupted.is_over and resumed.is_over
        by_sampler = not is_read and interrupted.is_asked and resumed.is_asked and self._shares_keys
        earlier = interrupted.rows(0, batch, by_sampler)
        due, given = interrupted.rows(batch, by_sampler=by_sampler), resumed.rows(0, limit, by_sampler)
        earlier, due, given = map(self._comparable, (earlier, due, given))
        controls = ((self._comparable(interrupted.rows()), self._comparable(resumed.rows())),) if is_read else ()
        terms = Terms(self._slack, (*controls, *self._record.terms.controls), earlier=earlier)
        if self._is_drawn:
            since_start = Selection.together([*(each.rows() for each in self._before[:number]), earlier])
            terms = replace(terms, earlier=self._comparable(since_start.as_one_reader()), with_replacement=True)
            return compare(given, due if due.rows else None, Aspect.REPLAY, replace(terms, slack=0))
        if not (is_read or by_sampler):
            answer = _start_of_the_rest(given, due, terms)
            if isinstance(answer, Unknown):
                return _same_first_steps(resumed, interrupted, given, due) or answer
            return answer
        answer = same_rows(given, due, replace(terms, controls=controls))
        if not isinstance(answer, Different):
            return answer
        if max(answer.counts.repeated or 0, answer.counts.missing or 0) <= self._slack:
            return Same(answer.counts)
        if given.rows < due.rows and (resumed.first.is_left_by_loop or limit < np.inf):
            return self._of_epoch_that_the_loop_ends(answer, interrupted, batch)
        return answer

    def _of_epoch_that_the_loop_ends(self, answer: Different, interrupted: TrainedEpoch, batch: int) -> Answer:
        """An unbroken run may have ended it there too, where every epoch has a limit on its steps."""
        counts, resumed = answer.counts, self._after[0]
        whole = [each for each in (*self._before, *self._after[1:]) if each.is_over and not each.first.is_drawn_ahead]
        lengths = [each.rows().rows for each in whole if each is not interrupted]
        if (left := interrupted.first.batches_left) is not None:
            lengths = [interrupted.rows(0, left).rows]
        if not lengths:
            why = f"the loop left the resumed epoch after {resumed.batches:,} batches, as an unbroken run may have too"
            return Different(replace(counts, missing=None), answer.pattern) if counts.repeated else Unknown(why)
        beyond_limit = max(interrupted.rows(0, batch).rows + (counts.expected or 0) - max(lengths), 0)
        counts = replace(counts, missing=max((counts.missing or 0) - beyond_limit, 0))
        is_same = max(counts.repeated or 0, counts.missing or 0) <= self._slack
        return Same(counts) if is_same else Different(counts, answer.pattern)

    def _next_epoch(self, index: int, number: int, batch: int) -> Answer:
        """`index` is its place in the second run, and `number` that of the interrupted epoch in the first."""
        interrupted = self._before[number]
        if self._second.has_later_empty_pass:
            return Different(bare_counts(Selection(())), Pattern.MISSING)
        if index >= len(self._after):
            return Unknown("the next epoch was not reached")
        own = self._after[index]
        if skipped := self._skipped_again(own, interrupted, batch):
            return Different(replace(bare_counts(own.rows()), missing=skipped), Pattern.MISSING)
        earlier = [*self._before[: number + 1], *self._after[:index]]
        orders = [self._order(own, each) for each in earlier]
        if same := next((each for each in orders if isinstance(each, Same)), None):
            return Different(same.counts, Pattern.EARLIER_ORDER)
        return next((each for each in orders[: number + 1] if isinstance(each, Unknown)), Same(bare_counts(own.rows())))

    def _skipped_again(self, own: TrainedEpoch, interrupted: TrainedEpoch, batch: int) -> int:
        """The rows by which a later epoch is short, if that is what the resume had to skip."""
        trained = interrupted.rows(0, batch).rows
        short = own.rows(-own.skipped[0], 0).rows if own.skipped[0] > interrupted.skipped[0] else 0
        if own.is_over and interrupted.is_over and not own.first.is_left_by_loop:
            short = interrupted.rows().rows - own.rows().rows
        return short if short > self._slack and abs(short - trained) <= self._slack else 0

    def _order(self, later: TrainedEpoch, earlier: TrainedEpoch) -> Answer:
        """`Same` is the fault. Skipped batches count, since they are part of the order."""
        first, second = (self._comparable(each.rows(-each.skipped[0])) for each in (later, earlier))
        terms = Terms(controls=self._record.terms.controls)
        answer = compare(first, second, Aspect.ORDER, terms)
        return _same_first_steps(later, earlier, first, second) or answer

    def _changes_its_order(self, own: TrainedEpoch) -> bool | None:
        """Whether the epochs of an unbroken run differ. None where nothing shows it."""
        # The resumed epoch is only a part of one, unless it is the one in question.
        after = self._after if own is self._after[0] else self._after[1:]
        pairs = [*itertools.pairwise(self._before), *itertools.pairwise(after)]
        if pairs:
            return any(isinstance(self._order(later, earlier), Different) for earlier, later in pairs)
        if self._record.sampler.shuffles or self._record.of(Shuffled):
            return True
        keys = own.rows().columns.get(KEY)
        is_shuffled = keys is not None and (np.diff(keys.values.astype(np.int64)) < 0).mean() > 1 / 3
        return None if is_shuffled else False


def _start_of_the_rest(given: Selection, due: Selection, terms: Terms) -> Answer:
    """In an epoch that is too long to read to its end."""
    again = compare(given, due if due.rows else None, Aspect.REPLAY, terms)
    if isinstance(again, Different):
        return again
    if not due.rows:
        return Unknown("what an unbroken run would have had next could not be drawn")
    by_contents = compare(given.without_keys(), due.without_keys(), Aspect.CONTINUATION, terms)
    return best_evidence([compare(given, due, Aspect.CONTINUATION, terms), by_contents])


def _same_first_steps(one: TrainedEpoch, other: TrainedEpoch, ours: Selection, theirs: Selection) -> Same | None:
    """Other numbers of ranks deal one order out differently, but its first steps hold the same samples."""
    if len(one.passes) == len(other.passes):
        return None
    step = math.lcm(*(each.first.received.widest_batch * len(each.passes) for each in (one, other)))
    rows = step * math.ceil(2 * tolerances.FEWEST / step)
    if 4 * rows > min(ours.rows, theirs.rows):
        return None
    given, due = (each.changed(lambda read: read.first_rows(rows)).as_whole(False) for each in (ours, theirs))
    answer = compare(given, due, Aspect.SAMPLES)
    return answer if isinstance(answer, Same) else None
