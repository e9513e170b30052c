"""Whether the run showed that a change of settings would leave the data as it is.

Each function returns what must change first, or nothing.
"""

from __future__ import annotations

from loadaudit.auditor.ledger.overlap import find_overlap
from loadaudit.auditor.verify.accounts import accounts_of
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.auditor.verify.shares import reads_of
from loadaudit.auditor.verify.worker_state import changes_that_workers_read
from loadaudit.runtime.events.dry_run import SamplesRead, StoredSampleChanged
from loadaudit.runtime.events.resources import OffsetMoved
from loadaudit.runtime.events.run import OwnFault, TracerLost
from loadaudit.runtime.events.samples import IdentityAsked, IterationStarted, ShardsGiven
from loadaudit.runtime.events.state import Draws, Seeded, StateUsed

_SHARD_FIRST = "shard the stream by `get_worker_info()`, or every worker would yield every sample"


def _unobserved(loader: LoaderRecord) -> str:
    recording = loader.recording
    is_seen = (
        recording.probed.ran_to_its_end and loader.of(StateUsed) and not recording.probed.has(TracerLost, OwnFault)
    )
    return "" if is_seen else "let the checks run to their end, so that it can be shown to be safe"


def before_more_workers(loader: LoaderRecord) -> str:
    for moved in loader.of(OffsetMoved):
        return f"open `{moved.holder}` in each worker, or they would read each other's bytes"
    if loader.facts.is_stream and (change := _before_more_readers(loader)):
        return change
    starts = [
        (e.reader.worker, each) for e in loader.of(Draws) if not e.reseeded and not e.is_stream for each in e.generators
    ]
    for worker, drawn in (pair for pair in starts if not pair[1].is_global):
        is_copied = any(other != worker and each.start == drawn.start for other, each in starts)
        if is_copied or (loader.facts.workers or 0) < 2:
            return f"seed `{drawn.path}` in each worker, or all would draw the same numbers"
    for used in loader.of(StateUsed) if not loader.facts.is_stream and (loader.facts.workers or 0) < 2 else ():
        for path in (each for each in used.counted if each in used.read and "." in each):
            return f"make the samples independent of `{path}`, which each worker would count for itself"
    return _unobserved(loader)


def _before_more_readers(loader: LoaderRecord) -> str:
    accounts = accounts_of(loader)
    if not loader.of(IdentityAsked) and not any(each.has_init_fn for each in loader.of(IterationStarted)):
        return _SHARD_FIRST
    if any(each.repeats or each.overlap for each in accounts.between_workers):
        return "stop the workers from repeating each other's samples"
    if accounts.between_workers:
        reads, is_comparable = accounts.between_workers[0].reads, accounts.between_workers[0].is_identified
    else:
        reads = reads_of(each for each in loader.of(SamplesRead) if each.reader.workers == 2)
        views = [{worker: [e[view] for e in read.samples] for worker, read in reads.items()} for view in (0, 1)]
        is_comparable = len(reads) == 2 and all(all(own) for own in views[0].values())
        if is_comparable and (any(map(find_overlap, views)) or set(views[0][0]) == set(views[0][1])):
            return _SHARD_FIRST
    given = [each.digests for each in loader.of(ShardsGiven) if each.reader.epoch == 1 and each.digests]
    if any(not each.samples for each in reads.values()) or (len(given) > 1 and max(map(len, given)) == 1):
        return "split the data into more shards, since a further worker would get none"
    return "" if is_comparable else "make sure that the stream is sharded by worker, which the run could not show"


def shards_dealt(loader: LoaderRecord) -> int:
    """Or 0, unless each worker was seen with a list of its own. More workers than shards would get nothing."""
    events = (
        each for each in loader.of(ShardsGiven, loader.recording.probed) if each.reader.epoch == 1 and each.digests
    )
    given = {each.reader.worker: set(each.digests) for each in events if not each.reader.rank}
    total = len(set().union(*given.values()))
    return total if 1 < len(given) == loader.facts.workers and total == sum(map(len, given.values())) else 0


def before_persistent_workers(loader: LoaderRecord) -> str:
    for change in changes_that_workers_read(loader):
        return f"put `{change.attribute.path}` in shared memory, or kept workers would never see it change"
    for used in loader.of(StateUsed):
        for path in used.settable:
            return f"put `{path}` in shared memory, or kept workers would never see it change"
        for path in (each for each in used.counted if each in used.read):
            return f"reset `{path}` for each epoch, since kept workers would go on counting"
    for drift in loader.of(StoredSampleChanged):
        return f"stop changing `{drift.holder}` in place, since kept workers would keep the changes"
    if loader.facts.is_stream and loader.of(Seeded):
        return "seed the stream by the epoch, since a kept worker's own seed never changes"
    if not any(each.reader.epoch > 1 for each in loader.of(IterationStarted)):
        return "make the loader once, and iterate that one in every epoch"
    return _unobserved(loader)
