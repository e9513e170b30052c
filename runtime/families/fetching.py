"""Inside every DataLoader, audited or wrapped: its epochs, and each fetch in its workers."""

from __future__ import annotations

import contextlib
import functools
import sys
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from .. import board
from ..events.base import Reader
from ..events.log import Tally
from ..events.samples import EmptyEpochs, Iterated
from ..inspection.description import is_stream, length_of
from ..inspection.generators import PinnedDataset, PinnedStream, pinned
from ..origins import Stack
from ..overrides import is_tuned, override
from ..session import Session, worker_info
from .creations import Creations
from .data_loader import on_each_epoch
from .family import call_before

RECORDED_EPOCHS = 8


class Reading:
    """One reader's share of one epoch: a worker's, or all of it where there are no workers."""

    def __init__(self, reader: Reader, dataset: Any, collate_fn: Any) -> None:
        self.reader, self.dataset, self.collate_fn = reader, dataset, collate_fn
        self.is_stream = is_stream(dataset)
        self.fetches = self.samples = 0


class Fetch(NamedTuple):
    reading: Reading
    indices: list[Any]
    samples: list[Any]
    """Before collation."""
    fetcher: Any


class Observer(Protocol):
    def iteration_starts(self, loader: Any) -> None: ...

    def first_index(self, loader: Any, index: Any, rest: Any) -> None: ...

    def reading_starts(self, reading: Reading) -> None: ...

    def fetch_starts(self, reading: Reading) -> None: ...

    def fetched(self, fetch: Fetch) -> None: ...

    def collated(self, reading: Reading, batch: Any) -> None: ...

    def rest(self) -> None:
        """This worker's loader has gone on to be timed."""


class _Iteration:
    def __init__(self, loader: Any, made: Stack, reader: Reader) -> None:
        self.made = made
        self.reader, self.loader = reader, loader
        """The loader is held only until its first index is drawn."""
        self.delivered = Iterated(0, complete=False, reader=reader)


class Fetching:
    def __init__(self, session: Session, creations: Creations, observer: Observer | None) -> None:
        self._session, self._creations, self._observer = session, creations, observer
        self._iterations: weakref.WeakKeyDictionary[Any, _Iteration] = weakref.WeakKeyDictionary()
        self._epochs: Counter[str] = Counter()
        self._unfinished: list[Iterated] = []
        self._empty = Tally(session.log)
        self._readings_here = 0
        session.on_fork.append(self._forked)
        session.on_flush.append(self._flush)
        session.imports.when_imported("torch.utils.data.dataloader", self._hook)

    def _forked(self) -> None:
        self._unfinished, self._readings_here = [], 0
        self._empty.clear()

    def _flush(self) -> None:
        for delivered in self._unfinished:
            self._session.log.revise(delivered)

    @property
    def _is_off(self) -> bool:
        """A DataLoader inside a worker is part of that worker's dataset."""
        return self._session.is_throwaway or (self._session.is_child and worker_info() is not None)

    def _hook(self, module: Any) -> None:
        plan = self._session.plan

        def attribute_set(loader: Any, name: str, value: Any) -> None:
            # Not __init__, whose signature frameworks inspect, and which some subclasses never call.
            if name == "dataset" and not self._is_off:
                with self._session.own_work("hooks"):
                    self._creations.note(loader, value, sys._getframe())
            elif name.endswith("__initialized") and plan.settings and is_tuned(plan, self._creations.of(loader)):
                override(loader, plan.settings)

        call_before(module.DataLoader, "__setattr__", attribute_set)
        on_each_epoch(module, self._begin)
        self._wrap(module._BaseDataLoaderIter, "__next__", self._next)
        self._wrap(module._BaseDataLoaderIter, "_next_index", self._next_index)
        create = module._DatasetKind.create_fetcher
        module._DatasetKind.create_fetcher = staticmethod(
            functools.wraps(create)(lambda *args, **kwargs: self._create_fetcher(create, *args, **kwargs))
        )

    def _wrap(self, cls: type, name: str, around: Callable[[Any, _Iteration, Callable[[Any], Any]], Any]) -> None:
        original = getattr(cls, name)

        @functools.wraps(original)
        def wrapped(iterator: Any) -> Any:
            iteration = None if self._session.is_throwaway else self._iterations.get(iterator)
            return around(iterator, iteration, original) if iteration else original(iterator)

        setattr(cls, name, wrapped)

    def _begin(self, iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        if self._is_off:
            return
        with self._session.own_work("hooks"):
            key = self._creations.key_of(loader)
            self._epochs[key] += 1
            reader = self._session.reader = Reader(
                *self._session.reader[:2], key, self._epochs[key], None, loader.num_workers
            )
            iteration = self._iterations[iterator] = _Iteration(loader, self._creations.of(loader), reader)
            if self._observer and reader.epoch <= RECORDED_EPOCHS:
                self._unfinished.append(iteration.delivered)
                self._observer.iteration_starts(loader)

    def _next(self, iterator: Any, iteration: _Iteration, original: Callable[[Any], Any]) -> Any:
        delivered = iteration.delivered
        if self._session.reader != iteration.reader:
            self._session.reader = iteration.reader
        try:
            batch = original(iterator)
        except StopIteration:
            if self._observer and not delivered.complete:
                self._end(iteration)
            raise
        delivered.batches += 1
        return batch

    def _end(self, iteration: _Iteration) -> None:
        delivered, loader, iteration.loader = iteration.delivered, iteration.loader, None
        delivered.complete = True
        if iteration.reader.epoch <= RECORDED_EPOCHS:
            self._session.log.revise(delivered)
        if not delivered.batches:
            self._empty.add(iteration.made, lambda: EmptyEpochs(iteration.made, _why_empty(loader)))

    def _next_index(self, iterator: Any, iteration: _Iteration, original: Callable[[Any], Any]) -> Any:
        index = original(iterator)
        loader, iteration.loader = iteration.loader, None
        if loader is not None and self._observer and iteration.reader.epoch == 1:
            self._observer.first_index(loader, index, iterator._sampler_iter)
        return index

    def _create_fetcher(self, create: Callable[..., Any], kind: Any, dataset: Any, *options: Any) -> Any:
        session, info = self._session, worker_info() if self._session.is_child else None
        if session.is_throwaway or (info is not None and info.dataset is not dataset):
            return create(kind, dataset, *options)
        if info is not None:
            # A persistent worker makes a fetcher for each epoch.
            epoch = session.reader.epoch + min(self._readings_here, 1)
            session.reader = session.reader._replace(epoch=epoch, worker=info.id, workers=info.num_workers)
            self._readings_here += 1
            session.log.catch_fatal_signals()  # torch has just installed handlers that print no stack.
        reading = Reading(session.reader, dataset, options[1])
        if self._observer:
            self._observer.reading_starts(reading)
        fetcher = create(kind, dataset, *options)
        with contextlib.suppress(TypeError):
            # A subclass, since a wrapper stored on the fetcher would keep it, and its stream, alive in a cycle.
            fetcher.__class__ = _observed(fetcher.__class__)
            fetcher._loadaudit = self, reading
        return fetcher

    def fetch(self, fetcher: Any, reading: Reading, original: Callable[[Any], Any], index: Any) -> Any:
        session, worker = self._session, reading.reader.worker
        cells = board.fetching_cells(reading.reader)
        cell = cells[(worker or 0) % len(cells)]
        session.board[cell] = 1
        session.is_fetch_measured = session.mode in (board.MEASURING, board.PROFILING)
        if session.is_fetch_measured:
            session.measured_samples[reading.reader] += (
                len(index) if fetcher.auto_collation and isinstance(index, list) else 1
            )
        try:
            if session.is_throwaway:
                return original(index)
            if session.mode == board.CHECKING and self._observer:
                return self._fetch_observed(self._observer, fetcher, reading, original, index)
            if self._observer and worker is not None:
                self._observer.rest()
            return (
                _fetch_pinned(fetcher, reading, original, index) if session.mode == board.PINNING else original(index)
            )
        finally:
            session.board[cell], session.is_fetch_measured = 0, False

    def _fetch_observed(
        self, observer: Observer, fetcher: Any, reading: Reading, original: Callable[[Any], Any], index: Any
    ) -> Any:
        collate, indices = fetcher.collate_fn, index if isinstance(index, list) else [index]
        has_told = False

        def tell(data: Any) -> Any:
            nonlocal has_told
            samples = data if fetcher.auto_collation and isinstance(data, list) else [data]
            reading.samples += len(samples)
            has_told = True
            observer.fetched(Fetch(reading, indices, samples, fetcher))
            return collate(data)

        reading.fetches += 1
        observer.fetch_starts(reading)
        fetcher.collate_fn = tell
        try:
            batch = original(index)
        except StopIteration:
            if reading.is_stream and not has_told:
                observer.fetched(Fetch(reading, [], [], fetcher))
            raise
        finally:
            fetcher.collate_fn = collate
        observer.collated(reading, batch)
        return batch


@functools.cache
def _observed(cls: type) -> type:
    def fetch(fetcher: Any, possibly_batched_index: Any) -> Any:
        fetching, reading = fetcher._loadaudit
        return fetching.fetch(fetcher, reading, functools.partial(cls.fetch, fetcher), possibly_batched_index)  # type: ignore[attr-defined]

    return type(cls.__name__, (cls,), {"fetch": fetch})


def _fetch_pinned(fetcher: Any, reading: Reading, original: Callable[[Any], Any], index: Any) -> Any:
    def collate(data: Any) -> Any:
        with pinned():
            return reading.collate_fn(data)

    name = "dataset_iter" if reading.is_stream else "dataset"
    source, own_collate = getattr(fetcher, name), fetcher.collate_fn
    setattr(fetcher, name, PinnedStream(source, reading.fetches > 0) if reading.is_stream else PinnedDataset(source))
    fetcher.collate_fn, reading.fetches = collate, reading.fetches + 1
    try:
        return original(index)
    finally:
        setattr(fetcher, name, source)
        fetcher.collate_fn = own_collate


def _why_empty(loader: Any) -> str:
    size = None if loader is None or is_stream(loader.dataset) else length_of(loader.dataset)
    if size and loader.drop_last and loader.batch_size and size < loader.batch_size:
        return f"its dataset has {size} samples, and drop_last drops a batch of fewer than {loader.batch_size}"
    return "its dataset is empty" if size == 0 else "it yields nothing"
