"""What a resumed loader gave, against what the uninterrupted one went on to give."""

from __future__ import annotations

from dataclasses import dataclass, replace

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.answers import Answer, Different, Pattern, Same, Unknown, best_evidence, weakest
from loadaudit.auditor.ledger.compare import compare
from loadaudit.auditor.ledger.counting import bare_counts
from loadaudit.auditor.ledger.table import Selection, chained
from loadaudit.auditor.ledger.terms import Aspect, Terms
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.resume import Checkpoint, Resumed, Uninterrupted
from loadaudit.runtime.events.samples import Source


@dataclass(frozen=True)
class Resume:
    reference: Uninterrupted
    resumed: Resumed
    answer: Answer
    in_next_epoch: bool = False
    readers: int = 1


def resumes_of(loader: LoaderRecord) -> list[Resume]:
    return loader.derived(_compare_all)


def _compare_all(loader: LoaderRecord) -> list[Resume]:
    accounts = accounts_of(loader)
    found: list[Resume] = []
    for record in dict.fromkeys([accounts.alone, *accounts.data_parallel]):
        if len(runs := record.of(Uninterrupted)) == 2:
            comparison = _Comparison(record, *runs)
            found += map(comparison.of, record.of(Resumed))
    return found


def same_rows(given: Selection, due: Selection, terms: Terms) -> Answer:
    """In any order, by their keys and by their contents."""
    by_contents = compare(given.without_keys(), due.without_keys(), Aspect.SAMPLES, terms)
    if not (given.has_keys and due.has_keys):
        return by_contents
    by_keys = compare(given, due, Aspect.SAMPLES, terms)
    # The right keys with no row in common are another augmentation.
    is_augmented = isinstance(by_contents, Different) and by_contents.counts.missing == due.rows
    return by_keys if is_augmented else best_evidence([by_keys, by_contents])


def _has_new_order(given: Selection, due: Selection, earlier: Selection) -> Answer:
    """`Same` unless it has the order of the earlier epoch, where the uninterrupted run has another."""
    order, owed = compare(given, earlier, Aspect.ORDER), compare(due, earlier, Aspect.ORDER)
    if isinstance(order, Different) or isinstance(owed, Same):
        return Same(bare_counts(given))
    if isinstance(order, Same) and isinstance(owed, Different):
        return Different(order.counts, Pattern.EARLIER_ORDER)
    return order if isinstance(order, Unknown) else owed


class _Comparison:
    """`control` is a second uninterrupted run. Only what it has in common with the first is owed exactly."""

    def __init__(self, record: RankRecord, reference: Uninterrupted, control: Uninterrupted) -> None:
        self._record, self._event = record, reference
        numbers = [*reference.passes, *control.passes, *(n for each in record.of(Resumed) for n in each.passes)]
        self._passes = {number: record.loop_pass(number) for number in numbers}
        # A wrapper's rows can be traced to their fetches in one pass and not in another, as when it skips batches.
        epochs = [epoch for own in self._passes.values() for epoch in own if epoch.received.rows]
        self._uses_own_rows = not all(each.is_fetched for each in epochs)
        self._is_comparable = not self._uses_own_rows or all(each.own_rows for each in epochs)
        self._reference = [self._received(number) for number in reference.passes]
        self._control = [self._received(number) for number in control.passes]
        self._readers = record.readers
        # What each reader of a stream gives first is read with no fixed seed. It may be a whole batch.
        alone = record.read_apart(Source.ONE_READER)
        self._free_rows = 0 if record.is_indexed else self._readers * (alone.widest_batch if alone else 1)

    def _received(self, number: int) -> Selection:
        selections = [(self._uses_own_rows and each.own_rows) or each.received for each in self._passes[number]]
        reads = [read for selection in selections for read in selection.reads]
        return Selection((chained(reads, self._record.rank, None),)).renumbered()

    def of(self, resumed: Resumed) -> Resume:
        result = Resume(self._event, resumed, Unknown("it raised an error"), readers=self._readers)
        if resumed.error:
            return result
        if not self._is_comparable:
            return replace(
                result, answer=Unknown("its wrapper passes batches on in one epoch and remakes them in another")
            )
        passes = [self._received(number) for number in resumed.passes]
        own = self._reference[resumed.epoch]
        if len(self._reference) == 1:
            return replace(result, answer=self._in_long_epoch(passes[0], resumed.batch))
        rest = own.steps(resumed.batch)
        if not rest.batches:
            return replace(result, answer=self._after_last_batch(resumed, passes), in_next_epoch=True)
        answer = self._rest_of_epoch(passes[0], rest, resumed)
        later = self._next_epoch(passes[1], resumed.epoch + 1)
        worse = weakest([answer, later])
        return replace(result, answer=worse, in_next_epoch=worse is not answer)

    def _same_samples(self, given: Selection, due: Selection, epoch: int, terms: Terms) -> Answer:
        return same_rows(given, due, replace(terms, controls=((self._reference[epoch], self._control[epoch]),)))

    def _rest_of_epoch(self, given: Selection, due: Selection, resumed: Resumed) -> Answer:
        whole = self._reference[resumed.epoch]
        terms = Terms(self._free_rows, earlier=whole.steps(0, resumed.batch))
        answer = self._same_samples(given, due, resumed.epoch, terms)
        if isinstance(answer, Same) or not self._is_drawn(given, due):
            return answer
        # With replacement, no sample is owed a turn. It is only wrong to draw again what came before the checkpoint.
        order = compare(given, whole, Aspect.ORDER)
        if isinstance(order, Same):
            return answer
        return order if isinstance(order, Unknown) else Same(bare_counts(given))

    def _is_drawn(self, given: Selection, due: Selection) -> bool:
        return self._record.sampler.with_replacement and given.rows == due.rows

    def _after_last_batch(self, resumed: Resumed, passes: list[Selection]) -> Answer:
        """A state from the last batch may give one empty pass. One that says the epoch is over may not."""
        if resumed.checkpoint is Checkpoint.AFTER_LOOP:
            if passes[0].batches or not resumed.is_last_batch_state:
                return self._next_epoch(passes[0], 1)
            return self._next_epoch(passes[1], 2)
        if not passes[0].batches:
            return self._next_epoch(passes[1], 1)
        answer = self._next_epoch(passes[0], 1)
        if isinstance(answer, Different) and self._event.is_told_epoch:
            # It goes straight on, under the number that it was told.
            return min(answer, self._next_epoch(passes[0], 0), key=lambda each: isinstance(each, Different))
        return answer

    def _next_epoch(self, given: Selection, number: int) -> Answer:
        """It is as long as it would have been, has the same samples unless chance picks them, and a new order."""
        due = self._reference[number]
        slack = tolerances.padding(1, self._readers, due.widest_batch) + self._free_rows
        answers = [_has_new_order(given, due, earlier) for earlier in self._reference[:number]]
        if not self._is_drawn(given, due):
            answers.insert(0, self._same_samples(given, due, number, Terms(slack)))
        return weakest([*answers, Same(bare_counts(given))])

    def _in_long_epoch(self, given: Selection, batch: int) -> Answer:
        reference, control = self._reference[0], self._control[0]
        is_noisy = not isinstance(compare(reference, control, Aspect.SAMPLES), Same)
        slack = self._free_rows if is_noisy else 0
        terms = Terms(slack=slack, controls=((reference, control),), earlier=reference.steps(0, batch))
        return compare(given, reference.steps(batch), Aspect.CONTINUATION, terms)
