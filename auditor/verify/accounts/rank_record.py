"""One rank's epochs of a loader, and what the dry run read for comparison."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.table import KEY, Selection, chained
from loadaudit.auditor.ledger.terms import Terms
from loadaudit.auditor.verify.accounts.epochs import EpochRecord, Fetches, epochs_in
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.auditor.verify.run import E, Run
from loadaudit.runtime.events.base import Reader
from loadaudit.runtime.events.resources import HelperStarted
from loadaudit.runtime.events.run import ChecksRan, EpochEnded
from loadaudit.runtime.events.samples import (
    EndlessLoop,
    IdentityAsked,
    IterationStarted,
    Kind,
    SamplerFacts,
    Samples,
    Source,
)

_GLANCE = 2
"""A loop that stops after so few batches has only looked at the loader, as a sanity check does."""
_NOTHING = Selection(())


@dataclass(eq=False)
class RankRecord:
    loader: LoaderRecord
    run: Run
    rank: int

    def of(self, kind: type[E]) -> list[E]:
        return [each for each in self.loader.of(kind, self.run) if each.reader.rank == self.rank]

    @cached_property
    def _samples(self) -> dict[tuple[Source, int], list[Samples]]:
        found = defaultdict(list)
        for event in self.of(Samples):
            found[event.source, 0 if event.source is Source.FETCH else event.number].append(event)
        return found

    @cached_property
    def fetches(self) -> Fetches:
        return Fetches(self._samples[Source.FETCH, 0], self.of(IterationStarted))

    def loop_pass(self, number: int) -> list[EpochRecord]:
        events = self._samples.get((Source.LOOP, number))
        return epochs_in(events, self.fetches, self.loader.facts) if events else []

    def received_in(self, number: int) -> Selection:
        """All of that pass, as one read."""
        reads = [read for epoch in self.loop_pass(number) for read in epoch.received.reads]
        return Selection((chained(reads, self.rank, None),)).renumbered() if reads else _NOTHING

    def asked_keys(self, number: int) -> Selection | None:
        """All that its sampler gives in that pass. It is asked only for a loader's first."""
        epochs = self.loop_pass(number)
        if len(epochs) != 1 or epochs[0].inner is None or not epochs[0].takes_every_batch:
            return None
        own = epochs[0].inner.reader.iterator
        asked = Selection.of(each for each in self._samples.get((Source.SAMPLER, 0), ()) if each.reader.iterator == own)
        return asked if asked.is_whole and asked.has_keys else None

    @cached_property
    def _passes(self) -> list[list[EpochRecord]]:
        """A factory's later passes are those of a resume."""
        plan = self.run.plan
        numbers = sorted(number for source, number in self._samples if source is Source.LOOP)
        return [self.loop_pass(number) for number in numbers if plan.is_command or number <= (plan.epochs or 1)]

    @cached_property
    def epochs(self) -> list[EpochRecord]:
        every = [epoch for own in self._passes for epoch in own]
        # Only a DataLoader's first epochs are recorded at its fetches. The loop's own rows do not compare with those.
        every = [each for each in every if each.inner] or every
        return [each for each in every if each.selection.is_whole or each.selection.batches > _GLANCE] or every

    @cached_property
    def epoch(self) -> EpochRecord:
        """The one that the account is of: the first whole one, or else the longest."""
        from_the_start = [each for each in self.epochs if not (each.inner and each.inner.sampler.starts_midway)]
        whole = [each for each in from_the_start if each.selection.is_whole]
        if whole and not (self.loader.may_be_resumed and whole[1:]):
            return whole[0]
        longest = max(whole[:2] or self.epochs, key=lambda each: each.selection.rows, default=None)
        return longest or EpochRecord(_NOTHING, _NOTHING)

    @property
    def inner(self) -> IterationStarted | None:
        return self.epoch.inner

    @property
    def sampler(self) -> SamplerFacts:
        return self.inner.sampler if self.inner else SamplerFacts([], with_replacement=self.loader.facts.draws)

    @property
    def is_indexed(self) -> bool:
        return self.inner is not None and not self.inner.is_stream

    @property
    def readers(self) -> int:
        """Those that decide which samples come. The workers of a map-style dataset only follow its sampler."""
        return max(self.inner.workers, 1) if self.inner and self.inner.is_stream else 1

    @cached_property
    def _read_apart(self) -> dict[tuple[Source, int], Selection]:
        return {}

    def read_apart(self, source: Source, number: int = 0) -> Selection | None:
        """What the dry run, or a probe, has read of the inner DataLoader, or of a loader that has none."""
        if self.inner and (source, number) not in self._read_apart:
            keys = {each.reader.data_loader for each in self.of(IterationStarted) if each.made == self.inner.made}
            events = [each for each in self._samples.get((source, number), ()) if each.reader.data_loader in keys]
            first = events[0].reader.iterator if events else None
            self._read_apart[source, number] = Selection.of(each for each in events if each.reader.iterator == first)
        elif source is Source.FIXED_SEED and not self.of(IterationStarted):
            self._read_apart[source, number] = Selection.of(self._samples.get((source, number), ()))
        found = self._read_apart.get((source, number))
        return found if found and found.reads else None

    def keys_in(self, epoch: EpochRecord) -> Selection | None:
        """Those that were delivered. Where the epoch is too long for that, the sampler was asked for all of it."""
        delivered = epoch.selection.keys_alone().as_delivered() if epoch.selection.has_keys else None
        asked = self.read_apart(Source.SAMPLER)
        if (delivered and delivered.is_whole) or epoch is not self.epoch or not epoch.takes_every_batch:
            return delivered
        is_longer = asked and asked.has_keys and (delivered is None or asked.rows >= delivered.rows)
        return asked if is_longer else delivered

    @cached_property
    def keys(self) -> Selection | None:
        return self.keys_in(self.epoch) if self.is_indexed else None

    @cached_property
    def promised(self) -> Selection | None:
        """The indices that the dataset, or its `Subset`, holds. None where the sampler's keys are no such indices."""
        size = self.inner.whole_size if self.inner else None
        if not (size and self.keys) or self.keys.columns[KEY].kind is not Kind.INDEX:
            return None
        if any(read.columns[KEY].values.max(initial=0) >= size for read in self.keys.reads if read.rows):
            return None
        listed = self.read_apart(Source.SUBSET)
        if listed or (self.inner and self.inner.size != size):
            return listed if listed and listed.has_keys else None
        return Selection.of_indices(size, self.keys.columns[KEY].one_in)

    @cached_property
    def everything(self) -> Selection:
        """What a single reader gets."""
        alone = self.read_apart(Source.ONE_READER)
        if alone is None or self.is_indexed:
            return self.epoch.selection
        is_shared_out = self.readers > 1 or (self.inner is not None and self.inner.is_dealt_to_ranks)
        return alone if is_shared_out or not self.epoch.takes_every_batch else self.epoch.selection

    @cached_property
    def batches(self) -> int | None:
        """In an epoch of the loop, where that is known."""
        if any(len(own) > 1 for own in self._passes):  # It goes round its DataLoader.
            return next((each.batches for each in self.of(EpochEnded) if each.complete), None)
        if self.epoch.selection.is_whole:
            return self.epoch.received.batches
        asked = self.read_apart(Source.SAMPLER)
        return asked.batches if asked and asked.is_whole and self.epoch.takes_every_batch else None

    @property
    def checked_rows(self) -> int:
        """About how many passed under the probes."""
        return max((each.batches for each in self.of(ChecksRan)), default=0) * self.epoch.selection.widest_batch

    @property
    def idle_workers(self) -> list[int]:
        """Those of a stream that have come to their end with no row."""
        if self.inner is None or self.readers < 2:
            return []
        reads = self.fetches.reads((self.inner.reader.data_loader, self.inner.reader.iteration))
        return [worker or 0 for worker, read in reads.items() if read.is_whole and not read.rows]

    @property
    def is_endless(self) -> bool:
        return not self.epoch.selection.is_whole and bool(self.of(EndlessLoop))

    @property
    def knows_its_workers(self) -> bool:
        return bool(self.of(IdentityAsked)) or (self.inner is not None and self.inner.has_init_fn)

    @cached_property
    def hidden_readers(self) -> int:
        """The threads and processes of its first epoch, where no DataLoader shows which of them made a row."""
        if self.of(IterationStarted):
            return 0
        end = next((each.time for each in self.of(EpochEnded)), float("inf"))
        helpers = self.of(HelperStarted)
        if self.loader.facts.family == "function" and self.loader.facts.may_end:
            # An iterator starts them before it is known for a loader.
            helpers += [each for each in self.run.of(HelperStarted) if each.reader == Reader(rank=self.rank)]
        return sum(each.time < end for each in helpers)

    @cached_property
    def terms(self) -> Terms:
        """For comparing what this rank alone gets."""
        first, second = (self.read_apart(Source.ONE_READER, number) for number in (0, 1))
        controls = [(first, second)] if first and second else []
        if first:
            controls.append((first, Selection.together(each.selection for each in self.epochs[:2])))
        else:
            # A poorer control: a generator that every epoch starts alike makes its noise look like part of the sample.
            controls += [(self.epoch.selection, each.selection) for each in self.epochs[:3] if each is not self.epoch]
        # Only ranks need a full last batch from each of their workers.
        padded_readers = self.readers if self.run is self.loader.ranks_run else 1
        return Terms(
            slack=tolerances.padding(1, padded_readers, self.epoch.selection.widest_batch),
            controls=tuple(controls),
            with_replacement=self.sampler.with_replacement,
            may_repeat=self.sampler.repeats_on_purpose,
            is_endless=self.is_endless,
            hidden_readers=self.hidden_readers,
        )
