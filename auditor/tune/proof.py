"""Whether other settings leave the data as it is. Both sides are runs of the checks alone."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

from loadaudit.auditor.report.model import Report
from loadaudit.auditor.tune.subject import Settings
from loadaudit.auditor.verify import safety
from loadaudit.auditor.verify.accounts import accounts_of
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.auditor.verify.shares import RankRecord, is_whole, reads_of
from loadaudit.runtime.events.dry_run import DatasetFingerprint
from loadaudit.runtime.events.samples import Fetched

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
        """How many get nothing to read, on every rank and in every epoch."""
        epochs = accounts_of(self.record).between_workers
        return min((sum(read.is_idle for read in epoch.reads.values()) for epoch in epochs), default=0)


def checked_batches(length: int, is_stream: bool, step_ms: float, seconds: float, must_span: bool) -> int:
    """Into a second epoch, unless the first is long, in batches or for the `seconds` that the proof may take."""
    batches = (1 + is_stream) * length
    fits = must_span or PROOF_RUNS * batches * step_ms / 1000 < seconds
    return _CHECKED_BATCHES + (batches if fits and length <= _LONGEST_CHECKED_EPOCH else 0)


def objection(before: Checked, after: Checked, settings: Settings) -> str:
    """Why the settings cannot be offered, and what to fix to get them."""
    known = {(each.check, each.path, each.line) for each in before.report.findings if each.measured}
    for finding in (each for each in after.report.findings if each.measured and each.check not in _HARMLESS):
        if (finding.check, finding.path, finding.line) not in known:
            return f"{finding.code} at {finding.path}:{finding.line}: {finding.message}. To get it, {finding.remedy}"
    if settings.get("persistent_workers") and (first := safety.before_persistent_workers(after.record)):
        return f"kept workers could change the data. To get it, {first}"
    more_readers = settings.get("num_workers", 0) > max(before.record.facts.workers or 0, 1)
    if more_readers and not after.record.facts.is_stream and (first := safety.before_more_workers(before.record)):
        return f"more workers could change the data. To get it, {first}"
    compare = _compare_streams if after.record.facts.is_stream else _compare_indexed
    return next(filter(None, map(compare, before.ranks, after.ranks)), "")


def _compare_indexed(before: RankRecord, after: RankRecord) -> str:
    """No setting reaches the sampler, so it is the samples behind the indices that count."""
    if before.share.samples != after.share.samples:
        return f"an epoch has {after.share.samples} samples, and had {before.share.samples}"
    ours, theirs = _fingerprints(before), _fingerprints(after)
    for epoch in sorted(ours.keys() & theirs.keys()):
        for view in (0, 1):
            due, given = ({each[view] for each in marks[epoch]} for marks in (ours, theirs))
            if all(due) and due != given:
                return f"the same indices give other samples in epoch {epoch}"
    return "" if ours and theirs else "its samples could not be compared"


def _fingerprints(rank: RankRecord) -> dict[int, list[tuple[str, str]]]:
    """By epoch, from the run's own readers."""
    found = defaultdict(list)
    for event in rank.of(DatasetFingerprint):
        if event.is_live:
            found[event.reader.epoch].append((event.whole, event.strings))
    return found


def _compare_streams(before: RankRecord, after: RankRecord) -> str:
    if before.share.samples is not None and after.share.samples is not None:
        if before.share.samples != after.share.samples:
            return f"an epoch has {after.share.samples:,} samples, and had {before.share.samples:,}"
        ours, theirs = (
            {e.view: Counter(e.digests) for e in each.share.contents if e.complete} for each in (before, after)
        )
        # The first two samples of each reader are not pinned.
        slack = {"pinned": 2 * max(before.share.readers, after.share.readers)}
        if any(
            all(ours[view]) and (ours[view] - theirs[view]).total() <= slack.get(view, 0)
            for view in ours.keys() & theirs.keys()
        ):
            return _compare_second_epoch(before, after)
        if before.share.readers != after.share.readers:
            return "an epoch holds other samples, or they differ from run to run and cannot be compared"
    if before.share.readers == after.share.readers:
        return ""  # Each reader is given what it was given before.
    if first := safety.before_more_workers(before.loader):
        return f"more workers could change the data. To get it, {first}"
    if before.share.shards and after.share.shards and set(before.share.shards) != set(after.share.shards):
        return "the workers are given other files"
    is_shown = all(each.is_identified or each.is_decided for each in accounts_of(after.loader).between_workers)
    return "" if is_shown else "its samples could not be compared"


def _compare_second_epoch(before: RankRecord, after: RankRecord) -> str:
    counts = []
    for rank in (before, after):
        reads = reads_of(each for each in rank.of(Fetched) if each.reader.epoch == 2)
        if not (rank.inner and is_whole(reads, rank.inner.workers)):
            return ""
        counts.append(sum(len(each.samples) for each in reads.values()))
    return "" if counts[0] == counts[1] else f"the second epoch has {counts[1]:,} samples, and had {counts[0]:,}"
