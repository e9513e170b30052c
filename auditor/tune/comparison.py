"""Whether the ledger says that two settings give the loop the same data. Chance is taken out of both runs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from loadaudit.auditor.ledger import sequences
from loadaudit.auditor.ledger.answers import Answer, Counts, Different, Pattern, Same, Unknown
from loadaudit.auditor.ledger.compare import compare
from loadaudit.auditor.ledger.table import Selection
from loadaudit.auditor.ledger.terms import Aspect, Terms
from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.samples import IdentityAsked, Source

_SAME_START = 0.8
"""Two reads of a stream that are cut off end at other places in each worker's share."""


@dataclass(frozen=True)
class Agreement:
    rows: int = 0
    epochs: int = 0
    """That were compared on every rank."""
    is_reordered: bool = False
    has_random_fields: bool = False
    """Some differ between any two runs, and were left out."""

    @property
    def words(self) -> str:
        order = "the same samples in another order" if self.is_reordered else "the same samples in the same order"
        left_out = ", without the fields that differ in every run" if self.has_random_fields else ""
        return f"{order} ({counted(self.rows, 'sample')} of {counted(self.epochs, 'epoch')} compared{left_out})"


@dataclass(frozen=True)
class Disagreement:
    """The ledger says "different", or cannot tell."""

    reason: str
    epoch: int = 1


def ranks_of(loader: LoaderRecord) -> list[RankRecord]:
    accounts = accounts_of(loader)
    return accounts.ranks or [accounts.alone]


def compare_runs(
    before: LoaderRecord, after: LoaderRecord, may_reorder: bool, again: Callable[[], LoaderRecord | None]
) -> Agreement | Disagreement:
    """`again` runs the present settings once more. That is asked for only to tell a difference from chance."""
    ours, theirs = ranks_of(before), ranks_of(after)
    if len(ours) != len(theirs) or not all(each.epochs for each in (*ours, *theirs)):
        return Disagreement("its samples were not recorded")
    agreement, epochs_by_rank = Agreement(), [0] * len(ours)
    for rank, (due, given) in enumerate(zip(ours, theirs, strict=True)):
        for epoch in range(min(len(due.epochs), len(given.epochs))):
            answer = sequences.same_sequence(given.epochs[epoch].selection, due.epochs[epoch].selection)
            if not isinstance(answer, Same) and may_reorder:
                if _is_only_a_glance(due, given, epoch):
                    break
                answer = _same_in_any_order(due, given, epoch)
                agreement = replace(agreement, is_reordered=True)
            elif not isinstance(answer, Same) and (control := again()):
                answer = _same_but_for_chance(due, given, ranks_of(control)[rank], epoch)
                agreement = replace(agreement, has_random_fields=True)
            if not isinstance(answer, Same):
                return Disagreement(_words(answer, epoch + 1), epoch + 1)
            agreement = replace(agreement, rows=agreement.rows + answer.counts.delivered)
            epochs_by_rank[rank] += 1
    return replace(agreement, epochs=min(epochs_by_rank))


def _words(answer: Different | Unknown, epoch: int) -> str:
    if isinstance(answer, Unknown):
        return answer.why
    counts = answer.counts
    if counts.is_whole and counts.expected not in (None, counts.delivered):
        return f"epoch {epoch} has another number of samples"
    if answer.pattern is Pattern.MOVED:
        return f"epoch {epoch} has its samples in another order"
    return f"epoch {epoch} gives the loop other samples"


def _same_but_for_chance(before: RankRecord, after: RankRecord, control: RankRecord, epoch: int) -> Answer:
    due, given = before.epochs[epoch].selection, after.epochs[epoch].selection
    by_chance: frozenset[str] = frozenset()
    if epoch < len(control.epochs):
        by_chance = sequences.differing_columns(control.epochs[epoch].selection, due)
    answer = sequences.same_sequence(given, due, by_chance)
    askers = {frame.function for each in after.of(IdentityAsked) for frame in each.stack}
    if isinstance(answer, Same) and by_chance and askers & {"__getitem__", "__getitems__"}:
        return Unknown("its samples differ in every run, and may depend on the worker that fetches them")
    return answer


def _is_only_a_glance(before: RankRecord, after: RankRecord, epoch: int) -> bool:
    """The start of a later epoch, under other readers, is too short to show a mixture. It counts as not compared."""
    due, given = before.epochs[epoch].selection, after.epochs[epoch].selection
    if not epoch or due.is_whole or given.is_whole or before.readers == after.readers:
        return False
    return 0 < min(due.rows, given.rows) < before.epochs[0].selection.rows


def _same_in_any_order(before: RankRecord, after: RankRecord, epoch: int) -> Answer:
    """For a stream."""
    due, given = before.epochs[epoch].selection, after.epochs[epoch].selection
    if not (due.rows and given.rows):
        return Unknown("no sample was recorded")
    if due.is_whole and given.is_whole:
        return _same_epoch(before, after, due, given)
    counts = Counts("the start of the epoch", min(due.rows, given.rows), is_whole=False)
    if any(one.is_whole and one.rows < other.rows for one, other in ((given, due), (due, given))):
        return Different(counts, Pattern.OTHER_SAMPLES)
    if sequences.mixture_differs(given, due):
        return Unknown("its samples come in another mixture")
    if not isinstance(accounts_of(after.loader).processes[0].repeats, Same):
        return Unknown("its workers are not shown to get different samples")
    if sequences.share_in_common(given, due) >= _SAME_START or _reads_the_same_files(before, after):
        return Same(counts)
    return Unknown("its epoch is too long to compare whole, and its start does not show that the mixture holds")


def _same_epoch(before: RankRecord, after: RankRecord, due: Selection, given: Selection) -> Answer:
    answer = compare(given, due, Aspect.SAMPLES, replace(before.terms, slack=0))
    if not isinstance(answer, Unknown):
        return answer
    unaugmented, now = (each.read_apart(Source.FIXED_SEED) for each in (before, after))
    if unaugmented and now and unaugmented.is_whole and now.is_whole and given.rows == due.rows:
        # The first sample of each reader is read with no fixed seed.
        return compare(now, unaugmented, Aspect.SAMPLES, Terms(slack=before.readers + after.readers))
    return answer


def _reads_the_same_files(before: RankRecord, after: RankRecord) -> bool:
    """Where each worker goes round its own files for ever, the mixture depends on how they are dealt."""
    due, given = (each.read_apart(Source.SHARDS) for each in (before, after))
    if not (due and given) or before.is_endless or after.is_endless:
        return False
    return sorted(_files(due)) == sorted(_files(given))


def _files(shards: Selection) -> list[int]:
    return [value for read in shards.reads for value in read.columns["file"].values.tolist()]
