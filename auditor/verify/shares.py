"""From a recording to what each rank and worker was given."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from loadaudit.auditor.report.model import Contents, Share
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.auditor.verify.run import E, Run
from loadaudit.runtime.dry_run.indices import watched_indices
from loadaudit.runtime.events.dry_run import DatasetFingerprint, SamplerAsked, SamplesRead
from loadaudit.runtime.events.run import EpochEnded, TrainingSeen
from loadaudit.runtime.events.samples import (
    Delivered,
    Fetched,
    Indices,
    Iterated,
    IterationStarted,
    Sample,
    ShardsGiven,
)


@dataclass
class Read:
    """As much of one reader's epoch as is known."""

    samples: list[Sample] = field(default_factory=list)
    complete: bool = False
    batches: int = 0

    @property
    def is_idle(self) -> bool:
        return self.complete and not self.samples


def reads_of(events: Iterable[Fetched | SamplesRead]) -> dict[int, Read]:
    """By worker."""
    found: dict[int, Read] = defaultdict(Read)
    for event in events:
        read = found[event.reader.worker or 0]
        read.samples += event.samples
        read.complete, read.batches = read.complete or event.exhausted, read.batches + bool(event.samples)
    return dict(sorted(found.items()))


def is_whole(reads: dict[int, Read], workers: int) -> bool:
    return len(reads) >= max(workers, 1) and all(each.complete for each in reads.values())


@dataclass
class RankRecord:
    """One rank's first epoch of a loader."""

    loader: LoaderRecord
    run: Run
    rank: int

    def of(self, kind: type[E]) -> list[E]:
        return [each for each in self.loader.of(kind, self.run) if each.reader.rank == self.rank]

    @cached_property
    def epoch(self) -> EpochEnded | None:
        return next(iter(self.of(EpochEnded)), None)

    @cached_property
    def inner(self) -> IterationStarted | None:
        """The DataLoader whose batches are the loader's own, if there is one."""
        end = self.epoch.time if self.epoch and not self.loader.recording.is_command else math.inf
        started = [each for each in self.of(IterationStarted) if each.time < end]
        if len({each.reader.data_loader for each in started}) != 1 or self.loader.facts.dispatches:
            return None
        readers = {each.reader for each in started}
        delivered = sum(each.batches for each in self.of(Iterated) if each.reader in readers)
        if self.loader.recording.is_command:
            return started[0] if self.loader.facts.workers is not None else None
        return started[0] if self.epoch and abs(delivered - self.epoch.batches) <= 1 else None

    def of_inner(self, kind: type[E]) -> list[E]:
        return [each for each in self.of(kind) if self.inner and each.reader[:4] == self.inner.reader[:4]]

    @cached_property
    def asked(self) -> SamplerAsked | None:
        return next(iter(self.of_inner(SamplerAsked)), None)

    def surveyed(self, pinned: bool) -> dict[int, Read]:
        workers = self.inner.workers if self.inner else 0
        return reads_of(e for e in self.of_inner(SamplesRead) if e.pinned == pinned and e.reader.workers == workers)

    @cached_property
    def reads(self) -> dict[int, Read]:
        """A stream's, by worker: the run's own, unless the survey has read further."""
        fetched, surveyed = reads_of(self.of_inner(Fetched)), self.surveyed(pinned=False)
        if self.inner is None or is_whole(fetched, self.inner.workers):
            return fetched
        reads_further = all(
            len(surveyed.get(worker, Read()).samples) >= len(e.samples) for worker, e in fetched.items()
        )
        return surveyed if surveyed and reads_further else fetched

    @cached_property
    def labels(self) -> dict[str, str]:
        samples = [each for event in self.of(SamplesRead) for each in event.samples]
        samples += [each for event in self.of(Fetched) for each in event.samples]
        samples += [each for event in self.of(Delivered) for each in event.rows]
        return {digest: each.label for each in samples if each.label for digest in each[:2]}

    @cached_property
    def share(self) -> Share:
        if self.inner is None:
            share = self._delivered_share()
        else:
            share = self._stream_share(self.inner) if self.inner.is_stream else self._indexed_share(self.inner)
        if self.epoch and self.epoch.complete:
            share.batches = self.epoch.batches
        elif self.epoch and self.epoch.batches > (share.batches or 0):
            share.batches = None  # It goes round its DataLoader again.
        return share

    def _delivered_share(self) -> Share:
        batches = [each.rows for each in self.of(Delivered) if each.epoch == 1]
        complete = bool(self.epoch and self.epoch.complete and self.epoch.batches == len(batches))
        rows = [each for batch in batches for each in batch]
        return Share(
            samples=len(rows) if complete else None,
            widest_batch=max(map(len, batches), default=1),
            contents=_views(rows, complete),
        )

    def _stream_share(self, inner: IterationStarted) -> Share:
        reads, pinned, given = self.reads, self.surveyed(pinned=True), self.of_inner(ShardsGiven)
        complete = is_whole(reads, inner.workers)
        share = Share(
            widest_batch=max((len(each.samples) for each in self.of_inner(Fetched)), default=1) or 1,
            readers=max(inner.workers, 1),
            contents=_views(_in_turn(reads), complete),
        )
        if pinned:
            digests = [each.whole for each in _in_turn(pinned)]
            share.contents.append(Contents("pinned", digests, complete and is_whole(pinned, inner.workers)))
        if complete:
            share.samples = sum(len(each.samples) for each in reads.values())
            share.batches = sum(math.ceil(len(each.samples) / share.widest_batch) for each in reads.values())
        share.resamples = not complete and any(each.endless for each in given)
        if len(given) == share.readers and all(each.digests for each in given):
            share.shards = list(dict.fromkeys(digest for each in given for digest in each.digests))
        return share

    def _indexed_share(self, inner: IterationStarted) -> Share:
        start = [each for event in self.of_inner(Indices) for each in event.samples]
        share = Share(
            contents=_views(start, complete=False), sampler_splits="DistributedSampler" in inner.sampler.chain
        )
        share.resamples = inner.sampler.repeats_on_purpose
        for read in self.surveyed(pinned=True).values():
            share.contents = [share.contents[0], *_views(read.samples, read.complete, "pinned")]
        for mark in self.of_inner(DatasetFingerprint):
            share.fingerprints = [mark.whole, mark.strings, "" if mark.whole else mark.stored]
            share.resamples |= not mark.follows_index
        if asked := self.asked:
            share.widest_batch, share.resamples = asked.widest_batch, share.resamples or asked.endless
            if asked.complete:
                share.batches, share.samples, share.size = asked.batches, asked.samples, asked.size
                share.seen, share.watched_samples = asked.seen, asked.watched_samples
                share.watched = len(watched_indices(asked.size))
        elif self.epoch and self.epoch.complete and not self.epoch.batches:
            share.samples = 0
        return share

    @property
    def skips_batches(self) -> bool:
        """Whether a command takes one batch in as many as there are ranks, which is a way of sharding."""
        return any(each.batches_per_step == self.loader.started.world for each in self.of(TrainingSeen))


def _in_turn(reads: dict[int, Read]) -> list[Sample]:
    """In an order that two ranks in step have in common, however far each worker has got."""
    own = [each.samples for each in reads.values()]
    turns = itertools.zip_longest(*own) if all(each.complete for each in reads.values()) else zip(*own, strict=False)
    return [each for turn in turns for each in turn if each]


def _views(samples: Sequence[Sample], complete: bool, whole: str = "whole") -> list[Contents]:
    views = [Contents(whole, [each.whole for each in samples], complete)]
    if any(each.strings for each in samples):
        views.append(Contents("strings", [each.strings for each in samples], complete))
    return views
