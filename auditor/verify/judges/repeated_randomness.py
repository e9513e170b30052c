from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from loadaudit.auditor.ledger.answers import Same, Unknown
from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.model import Outcome, Status
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.judges.check import Observation, check, each_loader
from loadaudit.auditor.verify.judges.evidence import live_tracer, second_epoch, watched, whole_run
from loadaudit.auditor.verify.judges.same_order import orders_of, something_shuffles
from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.auditor.verify.worker_state import changes_that_workers_read
from loadaudit.runtime.events.samples import IterationStarted
from loadaudit.runtime.events.state import Counter, Drawn, Draws, SamplerUsed, Seeded
from loadaudit.runtime.origins import USER
from loadaudit.runtime.plan import LEDGER

_SAME_ORDER = "every epoch has the same order"
_SEED_IN_WORKERS = "seed the object that holds them in a `worker_init_fn`, from `get_worker_info().seed`"
_FEWEST_SEEDINGS = 4


def _epochs_compared(loader: LoaderRecord) -> str | None:
    """torch itself gives its workers and its shuffle new seeds in each epoch, so only the user's own need two."""
    own = any(not each.is_global or each.lines for draws in loader.of(Draws) for each in draws.generators)
    is_unset = any(not each.epoch_set and not each.set_by_us for each in loader.of(SamplerUsed))
    return second_epoch(loader) if own or loader.of(Seeded) or (is_unset and loader.trains) else None


def _concluded(loader: LoaderRecord) -> Outcome:
    orders = orders_of(loader) if loader.trains else None
    if orders and isinstance(orders.answer, Unknown):
        return Outcome(Status.UNDECIDED, orders.answer.why)
    if orders:
        return Outcome(Status.PASSED, f"the order changes over {counted(orders.epochs, 'epoch')}")
    if not loader.of(IterationStarted):
        return Outcome(Status.PASSED, "nothing was seen to shuffle between epochs")
    if not something_shuffles(loader):
        return Outcome(Status.PASSED, "nothing was seen to shuffle, and no generator repeats its draws")
    return Outcome(Status.PASSED, "no generator repeats its draws")


def _shows_its_readers(loader: LoaderRecord) -> str | None:
    """For a single reader, the order of its epochs shows what its generators do."""
    is_one_reader = accounts_of(loader).alone.hidden_readers < 2
    if loader.of(IterationStarted) or (is_one_reader and orders_of(loader)):
        return None
    return "generators are followed only inside a DataLoader"


@check(
    "repeated-randomness",
    uses=[LEDGER, "Readers", "Randomness", "Shuffles", "State", "Parallelism", "Ranks"],
    needs=[watched, live_tracer, whole_run, _epochs_compared],
    wants=[_shows_its_readers],
    applies=lambda loader: loader.leads,
    concludes=_concluded,
)
@each_loader
def repeated_randomness(loader: LoaderRecord) -> Iterator[Observation]:
    if not loader.trains:
        return
    observations = [
        *_within_a_rank(loader.recording, [each for each in loader.of(Draws) if not each.reseeded]),
        *_between_ranks(loader),
        *_constant_seeds(loader),
        *_lost_counters(loader),
        *_stale_seeds(loader),
        *_epoch_not_set(loader),
    ]
    yield from observations
    # The others name a cause, where the order shows only the effect.
    if all(each.only_confirms for each in observations):
        yield from _same_order(loader)


def _within_a_rank(recording: Recording, draws: list[Draws]) -> Iterator[Observation]:
    same_state: dict[object, list[tuple[Draws, Drawn]]] = defaultdict(list)
    for event in draws:
        for generator in event.generators:
            # A library may seed its own generator on the way, in code that we do not follow.
            state = generator.start, None if generator.is_users else (event.fetch, generator.after)
            same_state[event.reader.inner, generator.path, state].append((event, generator))
    for pairs in same_state.values():
        event, generator = pairs[0]
        epochs: dict[int | None, set[int]] = defaultdict(set)
        for each, _ in pairs:
            epochs[each.reader.worker].add(each.reader.epoch)
        across_epochs, across_workers = max(map(len, epochs.values())) > 1, len(epochs) > 1
        if across_epochs or across_workers:
            where = " and ".join([f"in {len(epochs)} workers"] * across_workers + ["in each epoch"] * across_epochs)
            places = [*generator.lines, *recording.made_at(event)]
            deliberate = event.is_stream and not (across_epochs and generator.is_users)
            is_hidden = not generator.is_users and places[0].origin != USER and not across_workers
            remedy = "take this seeding out, or seed with `get_worker_info().seed`" if generator.is_global else None
            if not generator.is_users:
                # A library keeps one in each of its transforms, and the user's cure for all of them is at the loader.
                places, remedy = users_first(places), _SEED_IN_WORKERS
            yield Observation(
                f"the same random numbers are drawn {where}",
                places,
                [f"{generator.path} starts from the same state {where}, and is drawn from"],
                remedy=remedy,
                only_confirms=deliberate or is_hidden,
                measure=(generator.path, across_epochs, across_workers),
            )


def _between_ranks(loader: LoaderRecord) -> Iterator[Observation]:
    same_state: dict[tuple[str, str], dict[int, tuple[Draws, Drawn]]] = defaultdict(dict)
    replicas = {each.rank for each in accounts_of(loader).data_parallel}
    for event in (each for each in loader.of(Draws, loader.ranks_run) if each.reader.rank in replicas):
        for generator in () if event.is_stream or event.reseeded else event.generators:
            same_state[generator.path, generator.start][event.reader.rank] = event, generator
    for ranks in (each for each in same_state.values() if len(each) > 1):
        _, generator = next(iter(ranks.values()))
        yield Observation(
            f"the same random numbers are drawn on {len(ranks)} ranks, which then augment their samples alike",
            [*(() if generator.is_global else generator.lines), *loader.made],
            [f"{generator.path} starts from the same state on {len(ranks)} ranks, and is drawn from"],
            remedy="add the rank to the seed, or give the loader a `generator` that is seeded by rank",
            subject="ranks",
        )


def _constant_seeds(loader: LoaderRecord) -> Iterator[Observation]:
    for event in loader.of(Seeded):
        if event.constant and event.count >= max(_FEWEST_SEEDINGS, event.samples) and event.at.origin == USER:
            yield Observation(
                "this sets the same seed for every sample, so all get the same random numbers",
                [event.at],
                [f"it ran {counted(event.count, 'time')} for {counted(event.samples, 'sample')}, always with one seed"],
                remedy="take it out, or seed with the epoch and the index",
            )


def _lost_counters(loader: LoaderRecord) -> Iterator[Observation]:
    starts: dict[object, list[Counter]] = defaultdict(list)
    for event in (each for each in loader.of(Draws) if each.fetch == 1 and each.is_stream and each.reader.workers):
        for counter in event.counters:
            states = tuple(generator.after for generator in event.generators)
            starts[event.reader.inner, event.reader.worker, counter.name, counter.start, states].append(counter)
    for counter, *again in starts.values():
        if again and counter.lines and counter.lines[0].origin == USER:
            yield Observation(
                f"`{counter.name}` advances only on the workers' copies, so every epoch gets the same seed",
                counter.lines,
                [f"dataset.{counter.name} is {counter.start} at the start of every epoch, and feeds a seed"],
                remedy="advance it in the main process, as a `set_epoch` does",
            )


def _stale_seeds(loader: LoaderRecord) -> Iterator[Observation]:
    kept = {each.reader.inner for each in loader.of(IterationStarted) if each.persistent}
    for change in (each for each in changes_that_workers_read(loader) if each.reader.inner in kept):
        path = change.attribute.path
        for seeded in [each for each in loader.of(Seeded) if path.rpartition(".")[2] in each.names][:1]:
            yield Observation(
                f"persistent workers seed with the first `{path}` for ever, so every epoch draws the same",
                users_first([*change.attribute.lines[:1], seeded.at]),
                [f"{path} is {change.after} in the main process, and still {change.before} in the workers"],
                remedy="keep it in shared memory, or do without `persistent_workers`",
                related=[(seeded.at, "a generator is seeded here")],
            )


def _same_order(loader: LoaderRecord) -> Iterator[Observation]:
    orders = orders_of(loader)
    if not (orders and isinstance(orders.answer, Same)):
        return
    rows = counted(orders.answer.counts.delivered, "sample")
    evidence = f"it shuffles, and yet the first {rows} came in the same order in {orders.epochs} epochs"
    made = loader.recording.made_at(accounts_of(loader).alone.inner)
    samplers = [frame for each in loader.of(SamplerUsed) for frame in each.stack[:1]]
    remedy = "seed once, before the first epoch"
    if orders.shuffled_at or samplers:
        remedy = "put the epoch into the seed of the shuffle, and call `set_epoch(epoch)` at the start of each epoch"
    related = [(frame, "it shuffles here") for frame in orders.shuffled_at[:1]]
    places = users_first([*samplers, *orders.shuffled_at[:1], *made])
    yield Observation(_SAME_ORDER, places, [evidence], remedy=remedy, related=related)


def _is_mentioned(recording: Recording, word: bytes) -> bool:
    return any(word in Path(path).read_bytes() for path in recording.sources.user_files if os.path.isfile(path))


def _epoch_not_set(loader: LoaderRecord) -> Iterator[Observation]:
    recording = loader.recording
    for event in (each for each in loader.of(SamplerUsed) if not each.epoch_set):
        epochs = [each for each in loader.of(IterationStarted) if each.reader.inner == event.reader.inner]
        is_theirs = bool(event.stack) and event.stack[0].origin == USER
        if len(epochs) > 1:
            evidence = f"the sampler was iterated in {len(epochs)} epochs, and set_epoch was never called"
            # A factory's caller has the training loop, and can call set_epoch on a loader that shows its sampler.
            is_certain = is_theirs and (recording.is_command or not loader.facts.shows_sampler)
        else:
            evidence = "set_epoch had not been called when the first epoch began, and no code of yours mentions it"
            is_certain = bool(epochs) and epochs[0].loop.is_repeated and loader.facts.family == "DataLoader"
            if not recording.is_command or _is_mentioned(recording, b"set_epoch"):
                continue
        yield Observation(
            _SAME_ORDER,
            users_first(event.stack),
            [evidence],
            remedy="call `sampler.set_epoch(epoch)` at the start of each epoch",
            only_confirms=not (is_certain and is_theirs),
        )
