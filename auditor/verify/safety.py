"""Whether a change of settings is shown to leave the data as it is. `verify`'s advice and `tune` both ask here."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass

from loadaudit.auditor.ledger.answers import Different, Same
from loadaudit.auditor.ledger.compare import compare
from loadaudit.auditor.ledger.terms import Aspect
from loadaudit.auditor.system.paths import shown
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.crossings import Crossing, Way, crossings_of
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.auditor.verify.stream_order import is_left_to_chance
from loadaudit.rules.tuning.timeline import When
from loadaudit.runtime.events.dry_run import StoredSampleChanged
from loadaudit.runtime.events.resources import OffsetMoved
from loadaudit.runtime.events.run import OwnFault, TracerLost
from loadaudit.runtime.events.samples import IterationStarted, Source
from loadaudit.runtime.events.state import Border, Draws, Inherited, PiecesChanged, Seeded
from loadaudit.runtime.events.timing import Window
from loadaudit.runtime.origins import Stack, users_of
from loadaudit.runtime.plan import LEDGER

_NEEDED_PROBES = {LEDGER, "Randomness", "State", "SharedHandles"}
_SHARD_FIRST = "shard the stream by `get_worker_info()`, or every worker would yield every sample"


class Move(enum.Enum):
    """What a change of settings does to the loading."""

    INTO_WORKERS = enum.auto()
    """It leaves the process of the loop."""
    OTHER_READERS = enum.auto()
    """Another number of copies of the dataset share the work."""
    PERSISTENCE = enum.auto()
    """The workers' copies outlive an epoch."""
    FURTHER_AHEAD = enum.auto()
    """The sampler and the fetches run another distance ahead of the loop."""


@dataclass(frozen=True)
class Obstacle:
    move: Move
    """The one that it stands in the way of."""
    remedy: str
    """What must change first."""
    place: str = ""
    needs_consent: bool = False
    """It is only that a stream's samples would come in another order."""

    @property
    def words(self) -> str:
        return f"{self.remedy} ({self.place})" if self.place else self.remedy


def moves_of(workers: int, new_workers: int, persists: bool = False, prefetches: bool = False) -> set[Move]:
    moves = {
        Move.INTO_WORKERS: new_workers > workers == 0,
        Move.OTHER_READERS: max(new_workers, 1) != max(workers, 1),
        Move.PERSISTENCE: persists,
        Move.FURTHER_AHEAD: prefetches or new_workers != workers,
    }
    return {move for move, is_made in moves.items() if is_made}


def obstacle(loader: LoaderRecord, moves: set[Move]) -> Obstacle | None:
    """The first, where one run under the present settings is all that there is. Unknown is an obstacle too."""
    return obstacle_at_run_time(loader, moves) or obstacle_in_program(loader, moves)


def obstacle_in_program(loader: LoaderRecord, moves: set[Move], any_order: bool = False) -> Obstacle | None:
    """The first that no run under the new settings could clear."""
    for each in _in_program(loader, moves):
        if each.move in moves and not (each.needs_consent and any_order):
            return each
    return None


def obstacle_at_run_time(loader: LoaderRecord, moves: set[Move]) -> Obstacle | None:
    """The first of those for which a run under the new settings is the better witness."""
    if Move.PERSISTENCE in moves and not any(each.reader.epoch > 1 for each in loader.of(IterationStarted)):
        return Obstacle(Move.PERSISTENCE, "make the loader once, and iterate that one in every epoch")
    return next((each for each in _inherited(loader, moves) if each.move in moves), None)


def _in_program(loader: LoaderRecord, moves: set[Move]) -> Iterator[Obstacle]:
    """The cheap ones first."""
    if fetches_onto_gpu(loader):
        remedy = "keep the samples on the CPU and copy each batch in the loop, since a forked worker cannot use the GPU"
        yield Obstacle(Move.INTO_WORKERS, remedy)
    if Move.OTHER_READERS in moves and loader.facts.is_stream and (remedy := _before_more_readers(loader)):
        yield Obstacle(Move.OTHER_READERS, remedy)
    yield from _across_epochs(loader)
    crossings = crossings_of(loader)
    # One that names a line says more.
    for crossing in sorted(crossings.found, key=lambda each: not each.place):
        yield from _of_crossing(loader, crossing)
    if remedy := _unobserved(loader, crossings.unreadable):
        yield from (Obstacle(move, remedy) for move in Move)
    if Move.OTHER_READERS in moves and loader.facts.is_stream and not is_left_to_chance(accounts_of(loader).alone):
        remedy = "make sure that the order of the samples does not matter, since workers take turns"
        yield Obstacle(Move.OTHER_READERS, remedy, needs_consent=True)


def _unobserved(loader: LoaderRecord, unreadable: list[str]) -> str:
    run, borders = loader.recording.probed, loader.of(Border)
    is_seen = run.ran_to_its_end and borders and _NEEDED_PROBES.issubset(run.plan.probes)
    if not is_seen or run.has(TracerLost, OwnFault):
        return "let all the checks run to their end, so that it can be shown to be safe"
    if not all(each.is_whole for each in borders):
        return "make sure that no other code uses the dataset's state, of which there is too much to follow"
    if unreadable:
        return f"make sure that {shown(unreadable[0])}, which cannot be analysed, leaves the dataset alone"
    return ""


def fetches_onto_gpu(loader: LoaderRecord) -> bool:
    """Whether the dataset or `collate_fn` uses the GPU. A plain DataLoader has no other place that could."""
    arrives_on_gpu = any(each.arrives_on_gpu for each in loader.of(Window, loader.recording.timed))
    return arrives_on_gpu and loader.facts.kind == "DataLoader" and not loader.facts.workers


def _has_one_epoch(loader: LoaderRecord) -> bool:
    started = loader.of(IterationStarted)
    return bool(started) and all(each.loop.epochs == 1 and each.reader.epoch == 1 for each in started)


def _copy_changes(loader: LoaderRecord) -> list[Move]:
    """The moves after which a sample meets a copy of the dataset with another past."""
    if _has_one_epoch(loader):
        return [Move.OTHER_READERS]
    return [Move.INTO_WORKERS, Move.OTHER_READERS, Move.PERSISTENCE]


def _of_crossing(loader: LoaderRecord, crossing: Crossing) -> Iterator[Obstacle]:
    piece, place = crossing.piece, crossing.place
    name, is_within = f"`{piece.path}`", crossing.when is When.WITHIN_AN_EPOCH
    if piece.of_sampler or (piece.holds == "shared" and not crossing.replaces):
        if is_within and crossing.way is Way.OUT:
            remedy = f"count the batches in the loop, since {name} runs ahead of it by all that workers prefetch"
            yield Obstacle(Move.FURTHER_AHEAD, remedy, place)
        elif is_within:
            remedy = f"change {name} only between epochs, since prefetching delays the change"
            yield Obstacle(Move.FURTHER_AHEAD, remedy, place)
    elif crossing.way is Way.IN:
        if is_within:
            remedy = f"change {name} only between epochs, since a worker's copy would never see the change"
            yield Obstacle(Move.INTO_WORKERS, remedy, place)
        remedy = f"put {name} in shared memory, or persistent workers would never see it change"
        yield Obstacle(Move.PERSISTENCE, remedy, place)
    elif crossing.way is Way.OUT:
        remedy = f"return what {name} records with the samples, since only the workers' copies would be written"
        yield Obstacle(Move.INTO_WORKERS, remedy, place)
    else:
        remedy = f"make the samples independent of {name}, which each copy of the dataset would move on for itself"
        # How a stream's readers share its samples out is for the ledger to say.
        moves = [each for each in _copy_changes(loader) if each is not Move.OTHER_READERS or not loader.facts.is_stream]
        yield from (Obstacle(move, remedy, place) for move in moves)


def _inherited(loader: LoaderRecord, moves: set[Move]) -> Iterator[Obstacle]:
    """Handles and generators that workers would take over from the main process."""
    pieces = [piece for border in loader.of(Border) for piece in border.pieces if not piece.of_sampler]
    seen = loader.of(Inherited)
    in_workers = [each for each in seen if each.reader.worker is not None]
    move = Move.INTO_WORKERS if Move.INTO_WORKERS in moves else Move.OTHER_READERS
    for moved in loader.of(OffsetMoved):
        remedy = f"open `{moved.holder}` in each worker, or they would read each other's bytes"
        yield Obstacle(move, remedy, _place(moved.stack))
    handles = [path for each in in_workers for path in each.handles]
    if not in_workers and not loader.facts.workers:
        handles = [piece.path for piece in pieces if piece.holds == "handle"]
    for path in handles:
        yield Obstacle(move, f"open `{path}` in each worker, or they would all share it", _defined_at(loader, path))
    copied = {path for each in seen for path in each.generators}
    if not seen:
        copied = {piece.path for piece in pieces if piece.holds == "generator"}
    drawn = {path for each in loader.of(PiecesChanged) for path in each.in_fetches}
    if not any(each.reseeded for each in loader.of(Draws)):
        # A stream's workers may share a seed on purpose, to shuffle alike before they split it.
        moves_at_risk = [] if loader.facts.is_stream else [Move.OTHER_READERS]
        moves_at_risk += [] if _has_one_epoch(loader) else [Move.INTO_WORKERS]
        for path in sorted(copied & drawn):
            remedy = f"seed `{path}` in each worker, or all would draw the same numbers"
            yield from (Obstacle(each, remedy, _defined_at(loader, path)) for each in moves_at_risk)


def _defined_at(loader: LoaderRecord, path: str) -> str:
    """The first line that sets it."""
    return crossings_of(loader).set_at.get(path, "")


def _across_epochs(loader: LoaderRecord) -> Iterator[Obstacle]:
    for drift in loader.of(StoredSampleChanged):
        remedy = f"stop changing `{drift.holder}` in place, since how long the changes last depends on the workers"
        moves = [] if _has_one_epoch(loader) else [Move.INTO_WORKERS, Move.PERSISTENCE]
        yield from (Obstacle(move, remedy, _place(drift.lines)) for move in moves)
    for seeded in loader.of(Seeded) if loader.facts.is_stream else ():
        remedy = "seed the stream by the epoch, since a persistent worker's own seed never changes"
        yield Obstacle(Move.PERSISTENCE, remedy, _place((seeded.at,)))


def _place(stack: Stack) -> str:
    own = users_of(stack) or stack
    return f"{shown(own[0].path)}:{own[0].line}" if own else ""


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
