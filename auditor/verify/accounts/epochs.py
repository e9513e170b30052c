"""What a loop received in each epoch. For a DataLoader's batches, the fetches add the workers and the keys."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from loadaudit.auditor.ledger.identity import distinct
from loadaudit.auditor.ledger.table import Read, Selection, chained
from loadaudit.runtime.events.run import LoaderFacts
from loadaudit.runtime.events.samples import Delivery, IterationStarted, Samples

_READ_AHEAD = 16
"""A wrapper that has drawn up to so many batches more than it has yielded is prefetching."""
_AMBIGUOUS_ROWS = 4

Iteration = tuple[str, int]
"""A DataLoader's key, and the number of its iterator."""


@dataclass(frozen=True, eq=False)
class EpochRecord:
    selection: Selection
    """With a read for each worker, where those are known."""
    received: Selection
    """One read, in the order of the loop."""
    inner: IterationStarted | None = None
    """The DataLoader whose batches these are."""
    takes_every_batch: bool = False
    """So far, the loop has received all that the DataLoader gave."""
    own_rows: Selection | None = None
    """As the loop got them, where a wrapper has remade every batch. These do not compare with fetched rows."""
    is_fetched: bool = True
    """Whether `received` holds the rows as they were fetched."""


class Fetches:
    """What the readers of a rank's DataLoaders fetched, whether or not it was delivered."""

    def __init__(self, events: Iterable[Samples], started: Iterable[IterationStarted]) -> None:
        self.started = {(each.reader.data_loader, each.reader.iteration): each for each in started}
        self._events: dict[Iteration, dict[int | None, list[Samples]]] = defaultdict(dict)
        for event in events:
            own = self._events[event.reader.data_loader, event.reader.iteration].setdefault(event.reader.worker, [])
            # A persistent worker can begin one epoch twice. The later start is the one that is read.
            if own and (own[-1].pid, own[-1].number) != (event.pid, event.number):
                own.clear()
            own.append(event)

    def reads(self, iteration: Iteration) -> dict[int | None, Read]:
        by_worker = self._events[iteration]
        return {worker: Read.of(by_worker[worker]) for worker in sorted(by_worker, key=lambda each: each or 0)}

    def taken(self, deliveries: Sequence[Delivery]) -> Selection:
        """The batches of those deliveries. A read is whole if its reader has ended, and all that it made was taken."""
        steps: dict[Iteration, dict[int | None, dict[int, int]]] = defaultdict(lambda: defaultdict(dict))
        for step, delivery in enumerate(deliveries):
            steps[delivery.data_loader, delivery.iteration][delivery.worker][delivery.ordinal] = step
        reads = []
        for iteration, by_worker in steps.items():
            for worker, read in self.reads(iteration).items():
                own = {ordinal: step for ordinal, step in by_worker[worker].items() if ordinal < len(read.sizes)}
                taken = read.take(np.array([*own], np.int64), np.array([*own.values()], np.int64))
                reads.append(replace(taken, is_whole=read.is_whole and len(own) == len(read.sizes)))
        return Selection(tuple(reads))


def epochs_in(events: Sequence[Samples], fetches: Fetches, facts: LoaderFacts) -> list[EpochRecord]:
    """Of one pass of the loop. That is several epochs where a wrapper goes round its DataLoader again and again."""
    loop = Read.of(events)
    own_rows = Selection((loop,))
    drawn = [each for event in events for each in event.deliveries][: len(loop.sizes)]
    # The runtime records no rows for a batch that is the fetch's own object.
    passed_on = next((step for step, size in enumerate(loop.sizes) if size or not drawn[step]), len(drawn))
    deliveries = [delivery for each in drawn for delivery in each]
    if not facts.dispatches:
        is_all = _is_one_for_one(loop, deliveries, fetches, facts)
        deliveries = deliveries[: len(drawn) if is_all else passed_on]
        rest = loop.take(np.arange(len(deliveries), len(loop.sizes)))
    else:
        rest = loop.take(np.arange(0))
    if not deliveries:
        return [EpochRecord(own_rows, own_rows, own_rows=own_rows, is_fetched=False)]
    passes: dict[Iteration, list[Delivery]] = defaultdict(list)
    for delivery in deliveries:
        passes[delivery.data_loader, delivery.iteration].append(delivery)
    if len(passes) == 1 and not rest.rows:
        epoch = _of_pass(deliveries, fetches, has_ended=loop.is_whole)
        is_wrapped = not passed_on and facts.family != "accelerate" and bool(loop.columns) and loop.rows > len(drawn)
        if is_wrapped and not _keeps_order(loop, epoch):
            epoch = replace(epoch, received=own_rows, is_fetched=False)
        return [epoch if passed_on else replace(epoch, own_rows=own_rows)]
    if _goes_round([fetches.started.get(each) for each in passes]):
        last = None if rest.rows else list(passes)[-1]
        return [_of_pass(own, fetches, has_ended=iteration != last) for iteration, own in passes.items()]
    mixed = chained([*fetches.taken(deliveries).as_delivered().reads, rest], loop.rank, None)
    selection = Selection((mixed,)).without_keys().as_whole(loop.is_whole)
    return [EpochRecord(selection, selection)]


def _is_one_for_one(loop: Read, deliveries: list[Delivery], fetches: Fetches, facts: LoaderFacts) -> bool:
    """Whether each batch of the loop is one of the DataLoader's, though moved to a device or otherwise remade."""
    ahead = len(deliveries) - len(loop.sizes)
    if not 0 <= ahead <= (0 if loop.is_whole else _READ_AHEAD):
        return False
    if facts.family == "accelerate" or not loop.rows:
        return True
    fetched = fetches.taken(deliveries[: len(loop.sizes)]).as_delivered().reads
    if not fetched or len(fetched[0].sizes) != len(loop.sizes):
        return False
    # A batch may not have been recognised as one, and the rows of a short last batch can be mistaken for its fields.
    is_other_size = (loop.sizes != fetched[0].sizes) & (loop.sizes > 1)
    return not (is_other_size & (fetched[0].sizes > _AMBIGUOUS_ROWS)).any() and is_other_size.mean() < 0.5


def _keeps_order(loop: Read, epoch: EpochRecord) -> bool:
    """Some field of the loop's rows is, row for row, a field that was fetched."""
    fetched = [each.values for read in epoch.received.reads for each in read.columns.values()]
    varied = [each.values for each in loop.columns.values() if len(distinct(each.values[:64])) > 2]
    return any(np.array_equal(own, other) for own in varied for other in fetched)


def _goes_round(passes: list[IterationStarted | None]) -> bool:
    datasets = {(each.reader.data_loader, each.dataset_id) if each else None for each in passes}
    return len(passes) > 1 and len(datasets) == 1 and None not in datasets


def _of_pass(deliveries: list[Delivery], fetches: Fetches, has_ended: bool) -> EpochRecord:
    selection = fetches.taken(deliveries)
    if has_ended:
        selection = selection.as_whole(selection.batches == len(deliveries))
    elif len(selection.reads) < _readers(deliveries, fetches):
        selection = selection.as_whole(False)
    last_ordinals = {each.worker: each.ordinal for each in deliveries}
    takes_every_batch = sum(last_ordinals.values()) + len(last_ordinals) == len(deliveries)
    inner = fetches.started.get((deliveries[0].data_loader, deliveries[0].iteration))
    return EpochRecord(selection, selection.as_delivered(), inner, takes_every_batch)


def _readers(deliveries: list[Delivery], fetches: Fetches) -> int:
    started = fetches.started.get((deliveries[0].data_loader, deliveries[0].iteration))
    return started.workers if started else 0
