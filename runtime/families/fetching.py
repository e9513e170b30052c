"""Each fetch of every DataLoader, in its workers or in the process that consumes it."""

from __future__ import annotations

import contextlib
import functools
import os
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from .. import shared_flags
from ..events.base import Reader
from ..events.run import FetchFailed
from ..events.samples import Source
from ..inspection.description import is_stream
from ..plan import LEDGER
from ..samples.keys import keys_in
from ..samples.recorder import Recorder
from ..samples.walk import rows_of_batch, rows_of_samples
from ..session import HOOKS, Session, worker_info
from ..state.generators import FixedSeedDataset, FixedSeedStream, fixed_seed


class Reading:
    """One reader's share of one epoch: a worker's, or all of it where there are no workers."""

    def __init__(self, reader: Reader, dataset: Any, collate_fn: Any) -> None:
        self.reader, self.dataset, self.collate_fn = reader, dataset, collate_fn
        self.is_stream = is_stream(dataset)
        self.fetches = self.samples = 0
        """Under the probes."""
        self.has_begun = False
        self.recorder: Recorder | None = None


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


class Fetching:
    def __init__(self, session: Session, observer: Observer | None) -> None:
        self._session, self._observer = session, observer
        self._readings_here = 0
        session.on_fork.append(self._forked)
        session.imports.hook("torch.utils.data.dataloader", self._hook)

    def _forked(self) -> None:
        self._readings_here = 0

    def _hook(self, module: Any) -> None:
        create = module._DatasetKind.create_fetcher

        @functools.wraps(create)
        def create_fetcher(kind: Any, dataset: Any, *options: Any, **named: Any) -> Any:
            reading = None
            with self._session.own_work(HOOKS):
                reading = self._begin_reading(dataset, options[1] if options[1:] else named["collate_fn"])
            fetcher = create(kind, dataset, *options, **named)
            if reading:
                with contextlib.suppress(TypeError):
                    # A subclass, since a wrapper stored on the fetcher would keep it, and its stream, alive in a cycle.
                    fetcher.__class__ = _observed(fetcher.__class__)
                    fetcher._loadaudit = self, reading
            return fetcher

        module._DatasetKind.create_fetcher = staticmethod(create_fetcher)

    def _begin_reading(self, dataset: Any, collate_fn: Any) -> Reading | None:
        session = self._session
        info = worker_info() if session.is_child else None
        if session.is_throwaway or (info is not None and info.dataset is not dataset):
            return None
        if info is not None:
            self._become_worker(int(info.id), int(info.num_workers))
        reading = Reading(session.reader, dataset, collate_fn)
        if LEDGER in session.plan.probes and reading.reader.epoch <= session.plan.recorded_epochs:
            indexed = None if reading.is_stream else dataset
            reading.recorder = Recorder(session, Source.FETCH, reading.reader, self._readings_here, indexed)
        if self._observer:
            self._observer.reading_starts(reading)
        return reading

    def _become_worker(self, worker: int, workers: int) -> None:
        session = self._session
        reader = session.reader._replace(worker=worker, workers=workers)
        if self._readings_here:  # A persistent worker makes a fetcher for each epoch.
            cell = shared_flags.iterator_cell(reader)
            reader = reader._replace(iteration=session.flags[cell], epoch=session.flags[cell + 1])
        session.reader = reader
        self._readings_here += 1
        session.log.catch_fatal_signals()  # torch has just installed handlers that print no stack.

    def fetch(self, fetcher: Any, reading: Reading, original: Callable[[Any], Any], index: Any) -> Any:
        session, mode = self._session, self._session.mode
        if session.is_throwaway:
            return original(index)
        cells = shared_flags.fetching_cells(reading.reader)
        cell = cells[(reading.reader.worker or 0) % len(cells)]
        session.flags[cell] = 1
        session.is_fetch_measured = mode in (shared_flags.MEASURING, shared_flags.PROFILING)
        if session.is_fetch_measured:
            is_batched = isinstance(index, list) and getattr(fetcher, "auto_collation", False)
            session.measured_samples[reading.reader] += len(index) if is_batched else 1
        observer = self._observer if mode == shared_flags.CHECKING else None
        if self._observer and not observer and reading.reader.worker is not None:
            self._observer.rest()
        if mode == shared_flags.FIXED_SEED:
            original = functools.partial(_fetch_with_fixed_seed, fetcher, reading, original)
        try:
            if (observer or reading.recorder) and self._can_watch(fetcher):
                return self._fetch_watched(observer, fetcher, reading, original, index)
            return original(index)
        finally:
            session.flags[cell], session.is_fetch_measured, reading.has_begun = 0, False, True

    def _can_watch(self, fetcher: Any) -> bool:
        try:
            fetcher.collate_fn, fetcher.auto_collation  # noqa: B018
        except AttributeError as error:
            self._session.fail(HOOKS, error)
            return False
        return True

    def _fetch_watched(
        self, observer: Observer | None, fetcher: Any, reading: Reading, original: Callable[[Any], Any], index: Any
    ) -> Any:
        """The samples are seen on their way into `collate_fn`, which may pad or mix them."""
        session, collate, is_batched = self._session, fetcher.collate_fn, fetcher.auto_collation
        files = session.opened_files = dict[str, None]()

        def before_collation(data: Any) -> Any:
            samples = data if is_batched and isinstance(data, list) else [data]
            if is_batched and reading.recorder:
                session.record(_record, reading, data, index, list(files), is_batched)
            if observer:
                reading.samples += len(samples)
                observer.fetched(Fetch(reading, index if isinstance(index, list) else [index], samples, fetcher))
            return collate(data)

        if observer:
            reading.fetches += 1
            observer.fetch_starts(reading)
        fetcher.collate_fn = before_collation
        try:
            batch = original(index)
        except StopIteration:
            if reading.is_stream and reading.recorder:
                session.record(reading.recorder.write, True)
            if reading.is_stream and observer:
                observer.fetched(Fetch(reading, [], [], fetcher))
            raise
        except Exception as error:
            with session.own_work(HOOKS):
                session.log.write(FetchFailed(type(error).__name__, _index_at(error), next(reversed(files), "")))
            raise
        finally:
            fetcher.collate_fn, session.opened_files = collate, None
        if not is_batched and reading.recorder:
            session.record(_record, reading, batch, index, list(files), is_batched)
        if observer:
            observer.collated(reading, batch)
        return batch


def record_fetch(recorder: Recorder, data: Any, keys: list[Any], files: list[str], is_batched: bool) -> None:
    """`data` is what goes into `collate_fn`, or, without automatic batching, what comes out of it."""
    if is_batched and isinstance(data, list):
        # None is the usual mark for a sample that the collation is to drop.
        if len(keys) == len(data):
            keys = [key for key, sample in zip(keys, data, strict=True) if sample is not None]
        rows = rows_of_samples([sample for sample in data if sample is not None])
    else:
        rows = rows_of_batch(data, len(keys) if len(keys) > 1 else None)
    recorder.add(rows, keys, [os.path.abspath(file) for file in files])


def _record(reading: Reading, data: Any, index: Any, files: list[str], is_batched: bool) -> None:
    assert reading.recorder
    keys = [] if reading.is_stream else keys_in(index, is_batched)
    record_fetch(reading.recorder, data, keys, files, is_batched)
    if reading.reader.worker is not None:
        reading.recorder.write()  # A worker is killed without notice.


def _index_at(error: BaseException) -> int | None:
    """The one that torch's fetcher was at. It has none where the dataset fetches whole batches."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for frame in reversed(frames):
        if frame.f_code.co_filename.endswith("_utils/fetch.py"):
            index = frame.f_locals.get("idx", frame.f_locals.get("possibly_batched_index"))
            return index if type(index) is int else None
    return None


@functools.cache
def _observed(cls: type) -> type:
    def fetch(fetcher: Any, possibly_batched_index: Any) -> Any:
        fetching, reading = fetcher._loadaudit
        return fetching.fetch(fetcher, reading, functools.partial(cls.fetch, fetcher), possibly_batched_index)  # type: ignore[attr-defined]

    return type(cls.__name__, (cls,), {"fetch": fetch})


def _fetch_with_fixed_seed(fetcher: Any, reading: Reading, original: Callable[[Any], Any], index: Any) -> Any:
    name = "dataset_iter" if reading.is_stream else "dataset"
    source, own_collate = getattr(fetcher, name), fetcher.collate_fn

    def collate(data: Any) -> Any:
        with fixed_seed():
            return own_collate(data)

    fixed = FixedSeedStream(source, has_begun=reading.has_begun) if reading.is_stream else FixedSeedDataset(source)
    setattr(fetcher, name, fixed)
    fetcher.collate_fn = collate
    try:
        return original(index)
    finally:
        setattr(fetcher, name, source)
        fetcher.collate_fn = own_collate
