"""Whether other settings leave the data as it is. Both sides are runs of the checks alone."""

from __future__ import annotations

from dataclasses import dataclass, replace

from loadaudit.auditor.ledger.answers import Different, Same
from loadaudit.auditor.ledger.compare import compare
from loadaudit.auditor.ledger.table import Selection
from loadaudit.auditor.ledger.terms import Aspect, Terms
from loadaudit.auditor.report.model import Report
from loadaudit.auditor.tune.subject import Settings
from loadaudit.auditor.verify import safety
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.auditor.verify.worker_state import changes_that_workers_read
from loadaudit.runtime.dry_run.reading import STORED
from loadaudit.runtime.events.samples import ReaderStarted, Samples, Source

PROOF_RUNS = 2
_CHECKED_BATCHES, _LONGEST_CHECKED_EPOCH = 24, 400
# These cost time or memory, which the trials have measured.
_HARMLESS = ("data-bound", "thread-oversubscription", "oversized-storage", "idle-workers", "unpicklable")


@dataclass
class Checked:
    record: LoaderRecord
    report: Report

    @property
    def ranks(self) -> list[RankRecord]:
        accounts = accounts_of(self.record)
        return accounts.ranks or [accounts.alone]

    @property
    def idle_workers(self) -> int:
        """How many get nothing to read, on every rank."""
        return min(len(each.idle_workers) for each in self.ranks)


@dataclass(frozen=True)
class Objection:
    reason: str
    """Why the settings cannot be offered, and what to fix to get them."""
    blames_persistence: bool = False


def checked_batches(length: int, is_stream: bool, step_ms: float, seconds: float, must_span: bool) -> int:
    """Into a second epoch, unless the first is long, in batches or for the `seconds` that the proof may take."""
    batches = (1 + is_stream) * length
    fits = must_span or PROOF_RUNS * batches * step_ms / 1000 < seconds
    return _CHECKED_BATCHES + (batches if fits and length <= _LONGEST_CHECKED_EPOCH else 0)


def objection(before: Checked, after: Checked, settings: Settings) -> Objection | None:
    for fault in (*before.report.own_faults, *after.report.own_faults):
        return Objection(f"loadaudit itself failed ({fault.part}), so its data was not compared")
    known = {(each.check, each.path, each.line) for each in before.report.findings if each.measured}
    for finding in (each for each in after.report.findings if each.measured and each.check not in _HARMLESS):
        if (finding.check, finding.path, finding.line) not in known:
            reason = f"{finding.code} at {finding.path}:{finding.line}: {finding.message}. To get it, {finding.remedy}"
            is_stale = finding.check == "stale-worker-state" or bool(changes_that_workers_read(after.record))
            return Objection(reason, blames_persistence=is_stale)
    if settings.get("persistent_workers") and (first := safety.before_persistent_workers(after.record)):
        return Objection(f"persistent workers could change the data. To get it, {first}", blames_persistence=True)
    more_readers = settings.get("num_workers", 0) > max(before.record.facts.workers or 0, 1)
    if more_readers and not after.record.facts.is_stream and (first := safety.before_more_workers(before.record)):
        return Objection(f"more workers could change the data. To get it, {first}")
    differs = _compare_streams if after.record.facts.is_stream else _compare_indexed
    return next(map(Objection, filter(None, map(differs, before.ranks, after.ranks))), None)


def _other_length(before: Selection, after: Selection, epoch: str) -> str | None:
    if before.is_whole and after.is_whole and before.rows != after.rows:
        return f"{epoch} has {after.rows:,} samples, and had {before.rows:,}"
    return None


def _compare_indexed(before: RankRecord, after: RankRecord) -> str | None:
    """No setting reaches the sampler, so it is the samples behind the indices that count."""
    if before.keys and after.keys and (other := _other_length(before.keys, after.keys, "an epoch")):
        return other
    ours, theirs = _fixed_indices(before), _fixed_indices(after)
    for epoch in sorted(ours.keys() & theirs.keys()):
        due, again = ours[epoch][0]
        for given, _ in theirs[epoch]:
            if isinstance(compare(given, due, Aspect.SAMPLES, Terms(controls=((due, again),))), Different):
                return f"the same indices give other samples in epoch {epoch}"
    return None if ours and theirs else "its samples could not be compared"


def _fixed_indices(rank: RankRecord) -> dict[int, list[tuple[Selection, Selection]]]:
    """By epoch: what each of the run's own readers got for a few indices, and what it got for them again."""
    events: dict[tuple[int, int], list[Samples]] = {}
    live = {each.pid for each in rank.of(ReaderStarted)}
    for event in rank.of(Samples):
        if event.source is Source.FIXED_INDICES and event.pid in live:
            events.setdefault((event.reader.epoch, event.pid), []).append(event)
    found: dict[int, list[tuple[Selection, Selection]]] = {}
    for (epoch, _), own in events.items():
        first, again = (Selection.of(each for each in own if each.number == number) for number in (0, 1))
        if first.is_whole and again.is_whole:
            found.setdefault(epoch, []).append((_without_stored(first), _without_stored(again)))
    return found


def _without_stored(selection: Selection) -> Selection:
    return selection.with_columns(lambda name: name != STORED)


def _compare_streams(before: RankRecord, after: RankRecord) -> str | None:
    ours, theirs = before.epoch.selection, after.epoch.selection
    if ours.is_whole and theirs.is_whole:
        if other := _other_length(ours, theirs, "an epoch"):
            return other
        if _has_same_samples(before, after):
            second = [each.epochs[1].selection for each in (before, after) if each.epochs[1:]]
            return _other_length(second[0], second[1], "the second epoch") if second[1:] else None
        if before.readers != after.readers:
            return "an epoch holds other samples, or they differ from run to run and cannot be compared"
    if before.readers == after.readers:
        return None  # Each reader is given what it was given before.
    if first := safety.before_more_workers(before.loader):
        return f"more workers could change the data. To get it, {first}"
    due, given = (each.read_apart(Source.SHARDS) for each in (before, after))
    if due and given and _files(due) != _files(given):
        return "the workers are given other files"
    return (
        None
        if isinstance(accounts_of(after.loader).processes[0].repeats, Same)
        else "its samples could not be compared"
    )


def _files(shards: Selection) -> set[int]:
    return {value for read in shards.reads for value in read.columns["file"].values.tolist()}


def _has_same_samples(before: RankRecord, after: RankRecord) -> bool:
    ours, theirs, terms = before.epoch.selection, after.epoch.selection, replace(before.terms, slack=0)
    answer = compare(theirs, ours, Aspect.SAMPLES, terms)
    due, given = (each.read_apart(Source.FIXED_SEED) for each in (before, after))
    if due and given and due.is_whole and given.is_whole and not isinstance(answer, Same):
        # The first sample of each reader is read with no fixed seed.
        answer = compare(given, due, Aspect.SAMPLES, Terms(slack=before.readers + after.readers))
    return isinstance(answer, Same)
