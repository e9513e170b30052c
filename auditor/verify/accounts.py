"""Each loader's account of its samples: between its ranks, and between the workers of a rank."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from loadaudit.auditor.ledger import faults
from loadaudit.auditor.ledger.counting import add_up, holdings_of, lowest
from loadaudit.auditor.ledger.overlap import Overlap, find_overlap, is_unique
from loadaudit.auditor.ledger.ranks import Balance, balance
from loadaudit.auditor.report.model import Account, ReaderAccount
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.auditor.verify.run import Run
from loadaudit.auditor.verify.shares import RankRecord, Read, is_whole, reads_of
from loadaudit.runtime.events.dry_run import SamplesRead
from loadaudit.runtime.events.run import LoaderStarted, RankAsked
from loadaudit.runtime.events.samples import Fetched, IdentityAsked, Iterated, IterationStarted, ShardsGiven
from loadaudit.runtime.events.state import SamplerUsed
from loadaudit.runtime.origins import USER, Frame

UNSHARDED_GUESS = "it asks for its rank but does not shard; pass --ranks if nothing else, such as a trainer, does"


@dataclass
class WorkerBalance:
    """One epoch of one stream, between its workers."""

    started: IterationStarted
    reads: dict[int, Read]
    overlap: Overlap | None
    is_identified: bool
    knows_its_workers: bool
    given: list[ShardsGiven]

    @property
    def complete(self) -> bool:
        return is_whole(self.reads, self.started.workers)

    @property
    def is_endless(self) -> bool:
        return not self.complete and any(each.endless for each in self.given)

    @property
    def repeated_shards(self) -> str:
        """Workers that are given the same list may still split it sample by sample, if they know who they are."""
        lists = [set(each.digests) for each in self.given if each.digests]
        if len(lists) < 2 or self.is_endless or self.complete:
            return ""
        dealt, distinct = sum(map(len, lists)), len(set.union(*lists))
        is_alike = all(each == lists[0] for each in lists)
        if dealt - distinct < (1 if is_alike else len(lists)) or (is_alike and self.knows_its_workers):
            return ""
        return f"{len(lists)} workers were given {dealt:,} files, only {distinct:,} of them distinct"

    @property
    def repeats(self) -> bool:
        if not (overlap := self.overlap):
            return bool(self.repeated_shards)
        is_open_ended = self.is_endless or (self.knows_its_workers and not overlap.is_large)
        return overlap.same_order or self.complete or not is_open_ended or bool(self.repeated_shards)

    @property
    def is_decided(self) -> bool:
        lists = [each.digests for each in self.given if each.digests]
        is_dealt = len(lists) == self.started.workers and sum(map(len, lists)) == len(set().union(*lists))
        return self.repeats or is_dealt or (self.is_identified and (self.complete or self.is_endless))


class Accounts:
    def __init__(self, loader: LoaderRecord) -> None:
        self._loader, self._run = loader, loader.recording

    @cached_property
    def alone(self) -> RankRecord:
        """A factory's world of one, or a command's first rank."""
        return RankRecord(self._loader, self._run.probed, self._loader.started.reader.rank)

    @cached_property
    def ranks(self) -> list[RankRecord]:
        run = self._loader.ranks_run
        if run is None:
            return []
        numbers = sorted({each.reader.rank for each in self._loader.of(LoaderStarted, run)})
        return [RankRecord(self._loader, run, rank) for rank in numbers]

    @cached_property
    def why_no_balance(self) -> str:
        run = self._loader.ranks_run
        assert run
        if not run.ran_to_its_end and not self._run.is_command:
            hint = "; pass --ranks to see why" if run.is_guess else ""
            return f"the loader asks for its rank, but its ranks did not run to their end{hint}"
        if any(each.skips_batches for each in self.ranks):
            return "each step draws a batch for every rank, and which of them it uses cannot be seen"
        return faults.OTHER_RANKS if len(self.ranks) < self._loader.of(LoaderStarted, run)[0].world else ""

    @cached_property
    def between_ranks(self) -> Balance | None:
        """Also where some ranks are elsewhere, since those that are here may repeat each other."""
        if len(self.ranks) < 2 or self._loader.facts.dispatches or self.why_no_balance not in ("", faults.OTHER_RANKS):
            return None
        reference = None if self._run.is_command else self.alone.share
        labels = {key: name for each in (*self.ranks, self.alone) for key, name in each.labels.items()}
        result = balance({each.rank: each.share for each in self.ranks}, reference, labels)
        if self.why_no_balance:
            result.loses = ""
        if result.all_read_everything and self.ranks[0].run.is_guess and not self._means_to_shard:
            result.repeats, result.repeats_unknown = "", UNSHARDED_GUESS
        if result.repeats or result.loses:
            result.account.cause = self._cause(result)
        result.account.readers = [row for rank in result.account.readers for row in self._with_workers(rank)]
        return result

    @property
    def splitting_places(self) -> list[Frame]:
        """The loader's line, and then that of its DistributedSampler."""
        made = self._loader.made
        samplers = [each.stack for rank in self.ranks[:1] for each in rank.of(SamplerUsed)]
        return [*made[:1], *(frame for stack in samplers[:1] for frame in stack[:1]), *made[1:]]

    @property
    def _means_to_shard(self) -> bool:
        """A loader may ask only to log, and be given its sampler by a trainer."""
        asks = [each for each in self._run.of(RankAsked) if each.stack and each.stack[0].origin == USER]
        inner = self.ranks[0].inner
        return self.ranks[0].share.sampler_splits or (bool(asks) and (inner is None or inner.is_stream))

    def _cause(self, result: Balance) -> str:
        samplers = [each.inner.sampler for each in self.ranks if each.inner and each.inner.sampler.replicas]
        world = len(self.ranks)
        if len({each.seed for each in samplers}) > 1:
            return "each rank's DistributedSampler has its own seed, so they cut different shuffles"
        if len(samplers) == world and len({each.rank for each in samplers}) < world:
            given = ", ".join(str(each.rank) for each in samplers)
            return f"the DistributedSamplers were given the ranks {given}: a local rank repeats on each machine"
        if result.loses and not result.repeats:
            is_twice = samplers and any("BatchSamplerShard" in each.chain for each in samplers)
            return "accelerate splits what a DistributedSampler has split already" if is_twice else ""
        if any(each.on_import for each in self._run.of(RankAsked)) and result.all_read_everything:
            return "the rank is read as the module is imported, before the process group exists"
        if result.all_read_everything:
            return "nothing splits the data by rank"
        return "the ranks shuffle differently before they split" if result.loses else ""

    def _with_workers(self, row: ReaderAccount) -> Iterator[ReaderAccount]:
        yield row
        reads = next(each for each in self.ranks if each.rank == row.rank).reads
        yield from _worker_rows(row.rank, reads) if len(reads) > 1 else ()

    @cached_property
    def between_workers(self) -> list[WorkerBalance]:
        """Only epochs from which the consumer has drawn: other ranks may prefetch what they never use."""
        return [each for run in self._run.runs for each in self._worker_balances(run)]

    def _worker_balances(self, run: Run) -> Iterator[WorkerBalance]:
        loader = self._loader
        used = {each.reader for each in loader.of(Iterated, run) if each.batches}
        for started in loader.of(IterationStarted, run):
            if not (started.is_stream and started.workers > 1 and started.reader in used):
                continue
            place = started.reader[:4]
            fetched = reads_of(each for each in loader.of(Fetched, run) if each.reader[:4] == place)
            surveyed = [each for each in loader.of(SamplesRead, run) if each.reader[:4] == place]
            natural, pinned = (reads_of(e for e in surveyed if e.pinned == which) for which in (False, True))
            if not fetched:
                continue
            reads = natural if natural and not is_whole(fetched, started.workers) else fetched
            views = [*_digest_views(fetched), *(_digest_views(natural) if reads is natural else ())]
            views += _digest_views(pinned, unique=True)
            overlaps = [overlap for view in views if (overlap := find_overlap(view))]
            asked = any(each.reader[:3] == place[:3] for each in loader.of(IdentityAsked, run))
            yield WorkerBalance(
                started,
                reads,
                max(overlaps, key=lambda each: (each.same_order, each.shared), default=None),
                is_identified=bool(views),
                knows_its_workers=asked or started.has_init_fn,
                given=[each for each in loader.of(ShardsGiven, run) if each.reader[:4] == place],
            )

    @cached_property
    def account(self) -> Account | None:
        """What the report shows."""
        if self.between_ranks and not self.why_no_balance:
            return self.between_ranks.account
        if self._loader.ranks_run or not self.between_workers:
            return None
        own = next((each for each in self.between_workers if each.repeats), self.between_workers[0])
        rows = list(_worker_rows(0, own.reads))
        account = Account("contents", sum(each.samples for each in rows), whole_epoch=own.complete, readers=rows)
        if views := _digest_views(own.reads):
            totals, digests = min(
                ((add_up(holdings), digests) for holdings, digests in (holdings_of([*v.values()]) for v in views)),
                key=lambda pair: pair[0].distinct,
            )
            account.distinct, account.repeated = totals.distinct, totals.between
            names = list(filter(None, (self.alone.labels.get(digests[bit]) for bit in lowest(totals.twice))))
            account.examples = [f"repeated: {', '.join(names)}"] if names and own.repeats else []
        if own.repeats and not own.knows_its_workers:
            account.cause = "the stream never asks which worker it is"
        return account


def _digest_views(reads: dict[int, Read], unique: bool = False) -> list[dict[int, list[str]]]:
    """A label or a caption may repeat; only strings that tell samples apart identify them."""
    whole = {worker: [each.whole for each in read.samples] for worker, read in reads.items()}
    strings = {worker: [each.strings for each in read.samples] for worker, read in reads.items()}
    return [
        view
        for view, must_be_unique in ((whole, unique), (strings, True))
        if any(view.values()) and all(all(own) and (not must_be_unique or is_unique(own)) for own in view.values())
    ]


def _worker_rows(rank: int, reads: dict[int, Read]) -> Iterator[ReaderAccount]:
    for worker, read in reads.items():
        digests = [each.whole for each in read.samples]
        yield ReaderAccount(rank, worker, None, len(digests), len(set(digests)) if all(digests) else None)


def accounts_of(loader: LoaderRecord) -> Accounts:
    return loader.derived(Accounts)
