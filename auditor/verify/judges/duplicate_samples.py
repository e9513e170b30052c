from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from loadaudit.auditor.ledger import faults
from loadaudit.auditor.ledger.overlap import FEWEST
from loadaudit.auditor.ledger.ranks import NO_IDENTITY
from loadaudit.auditor.verify.accounts import WorkerBalance, accounts_of
from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import has_ranks, probe, whole_run
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.runtime.events.resources import HelperStarted
from loadaudit.runtime.events.run import EpochEnded
from loadaudit.runtime.events.samples import IterationStarted

_WORKERS_REPEAT = "workers repeat each other's samples, so an epoch holds each several times"


def _helpers(loader: LoaderRecord) -> int:
    """The threads and processes of its first epoch."""
    end = next((each.time for each in loader.of(EpochEnded)), math.inf)
    return sum(each.time < end for each in loader.of(HelperStarted))


def _has_own_workers(loader: LoaderRecord) -> bool:
    return not loader.of(IterationStarted) and _helpers(loader) > 1


def _has_readers(loader: LoaderRecord) -> bool:
    return has_ranks(loader) or _has_own_workers(loader) or any(e.workers > 1 for e in loader.of(IterationStarted))


def _workers_compared(loader: LoaderRecord) -> str:
    accounts = accounts_of(loader)
    if _has_own_workers(loader):
        share = accounts.alone.share
        if not all(share.contents[0].digests):
            return NO_IDENTITY
        return (
            "its own workers can be compared only over a whole epoch; raise --batches" if share.samples is None else ""
        )
    # torch itself deals each index of a map-style dataset to one worker.
    for first in (each for each in accounts.between_workers if each.started.reader.epoch == 1 and not each.is_decided):
        read = sum(len(each.samples) for each in first.reads.values())
        partly = f"the workers' epoch goes on past the {read:,} samples that were read"
        return partly if first.is_identified else NO_IDENTITY
    return ""


def _ranks_compared(loader: LoaderRecord) -> str:
    if not has_ranks(loader) or loader.facts.dispatches:
        return ""
    accounts = accounts_of(loader)
    return accounts.why_no_balance or (accounts.between_ranks.repeats_unknown if accounts.between_ranks else "")


@check(
    "LA910",
    "duplicate-samples",
    severity="error",
    remedy="in `__iter__`, take only this worker's share, by `torch.utils.data.get_worker_info()`",
    needs=[probe("Samples"), whole_run, _workers_compared, _ranks_compared],
    applies=_has_readers,
)
def duplicate_samples(recording: Recording) -> Iterator[Observation]:
    """Workers or ranks repeat each other's samples.

    Where a sampler decides the order, it is asked for its whole epoch. A stream's samples are compared before
    collation, and so are the files that each reader was given. Sampling with replacement, constant samples and a
    sampler's padding are healthy.
    """
    for loader in recording.loaders:
        accounts = accounts_of(loader)
        yield from (_between_workers(recording, each) for each in accounts.between_workers if _is_suspect(each))
        if _has_own_workers(loader):
            yield from _between_own_workers(loader)
        if loader.trains and (result := accounts.between_ranks) and result.repeats:
            is_split = accounts.ranks[0].share.sampler_splits or not result.all_read_everything
            yield Observation(
                faults.REPEATS,
                accounts.splitting_places,
                [result.repeats, *filter(None, [result.account.cause])],
                remedy=faults.LOSSES_REMEDY if is_split else faults.REPEATS_REMEDY,
                subject="ranks",
            )


def _is_suspect(workers: WorkerBalance) -> bool:
    return workers.repeats or bool(workers.overlap and not workers.is_endless)


def _between_workers(recording: Recording, workers: WorkerBalance) -> Observation:
    evidence = workers.overlap.describe("worker") if workers.overlap else workers.repeated_shards
    epoch = workers.started.reader.epoch
    asks = "it does ask which worker it is: see that every path splits by that, after one shuffle that all share"
    return Observation(
        _WORKERS_REPEAT,
        recording.made_at(workers.started),
        [evidence + (f", in epoch {epoch}" if epoch > 1 and recording.is_command else "")],
        remedy=asks if workers.knows_its_workers else None,
        only_confirms=not workers.repeats,
    )


def _between_own_workers(loader: LoaderRecord) -> Iterator[Observation]:
    """Which worker made a sample cannot be seen, but all samples then come equally often."""
    share = accounts_of(loader).alone.share
    for contents in (each for each in share.contents if each.complete and all(each.digests)):
        copies = Counter(Counter(contents.digests).values())
        times, samples = copies.most_common(1)[0] if copies else (0, 0)
        if 1 < times <= _helpers(loader) and samples >= max(FEWEST, 0.9 * copies.total()):
            evidence = f"an epoch has {share.samples:,} samples: {samples:,} distinct ones, each {times} times"
            yield Observation(
                _WORKERS_REPEAT, loader.made, [evidence], remedy="give each of its workers a share of its own"
            )
        return
