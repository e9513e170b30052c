"""Whether the run showed that a change of settings would leave the data as it is.

Each function returns what must change first, or nothing.
"""

from __future__ import annotations

from loadaudit.auditor.ledger.answers import Different, Same
from loadaudit.auditor.ledger.compare import compare
from loadaudit.auditor.ledger.terms import Aspect
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.auditor.verify.worker_state import changes_that_workers_read
from loadaudit.runtime.events.dry_run import StoredSampleChanged
from loadaudit.runtime.events.resources import OffsetMoved
from loadaudit.runtime.events.run import OwnFault, TracerLost
from loadaudit.runtime.events.samples import IterationStarted, Source
from loadaudit.runtime.events.state import Draws, Seeded, StateUsed
from loadaudit.runtime.events.timing import Window
from loadaudit.runtime.plan import LEDGER

_NEEDED_PROBES = {LEDGER, "Randomness", "State", "SharedHandles"}
_SHARD_FIRST = "shard the stream by `get_worker_info()`, or every worker would yield every sample"


def _unobserved(loader: LoaderRecord) -> str:
    run = loader.recording.probed
    is_seen = run.ran_to_its_end and loader.of(StateUsed) and _NEEDED_PROBES.issubset(run.plan.probes)
    if is_seen and not run.has(TracerLost, OwnFault):
        return ""
    return "let all the checks run to their end, so that it can be shown to be safe"


def fetches_onto_gpu(loader: LoaderRecord) -> bool:
    """Whether the dataset or `collate_fn` uses the GPU. A plain DataLoader has no other place that could."""
    arrives_on_gpu = any(each.arrives_on_gpu for each in loader.of(Window, loader.recording.timed))
    return arrives_on_gpu and loader.facts.kind == "DataLoader" and not loader.facts.workers


def before_more_workers(loader: LoaderRecord) -> str:
    if fetches_onto_gpu(loader):
        return "keep the samples on the CPU and copy each batch in the loop, since a forked worker cannot use the GPU"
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
    record = accounts.alone
    if not record.knows_its_workers:
        return _SHARD_FIRST
    if any(isinstance(each.repeats, Different) for each in accounts.processes):
        return "stop the workers from repeating each other's samples"
    reads, answer = record.epoch.selection, accounts.processes[0].repeats
    if record.readers < 2 and (trial := record.read_apart(Source.TWO_WORKERS)):
        reads, answer = trial, compare(trial, record.read_apart(Source.ONE_READER), Aspect.REPEATS, record.terms)
        if isinstance(answer, Different):
            return _SHARD_FIRST
    shards = record.read_apart(Source.SHARDS)
    has_one_each = shards and len(shards.reads) > 1 and shards.rows == len(shards.reads)
    if has_one_each or any(read.is_whole and not read.rows for read in reads.reads):
        return "split the data into more shards, since a further worker would get none"
    if len(reads.reads) > 1 and isinstance(answer, Same):
        return ""
    return "make sure that the stream is sharded by worker, which the run could not show"


def shards_dealt(loader: LoaderRecord) -> int:
    """Or 0, unless each worker was seen with a list of its own. More workers than shards would get nothing."""
    record = accounts_of(loader).alone
    shards = record.read_apart(Source.SHARDS)
    if shards is None or not 1 < len(shards.reads) == record.readers:
        return 0
    counts = compare(shards, None, Aspect.REPEATS).counts
    return shards.rows if counts and counts.distinct == shards.rows else 0


def before_persistent_workers(loader: LoaderRecord) -> str:
    for change in changes_that_workers_read(loader):
        return f"put `{change.attribute.path}` in shared memory, or persistent workers would never see it change"
    for used in loader.of(StateUsed):
        for path in used.settable:
            return f"put `{path}` in shared memory, or persistent workers would never see it change"
        for path in (each for each in used.counted if each in used.read):
            return f"reset `{path}` for each epoch, since persistent workers would go on counting"
    for drift in loader.of(StoredSampleChanged):
        return f"stop changing `{drift.holder}` in place, since persistent workers would keep the changes"
    if loader.facts.is_stream and loader.of(Seeded):
        return "seed the stream by the epoch, since a persistent worker's own seed never changes"
    if not any(each.reader.epoch > 1 for each in loader.of(IterationStarted)):
        return "make the loader once, and iterate that one in every epoch"
    return _unobserved(loader)
