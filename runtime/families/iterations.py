"""Every DataLoader's iterators, as the process that consumes them sees them: their epochs, and whose batch came."""

from __future__ import annotations

import functools
import itertools
import math
import sys
import time
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

from .. import shared_flags
from ..deadlines import is_too_slow
from ..events.base import Reader
from ..events.log import Tally
from ..events.samples import Delivery, EmptyEpochs, IterationDropped
from ..inspection.bytecode import changes_itself_at_the_end
from ..inspection.description import is_stream, length_of
from ..inspection.reach import reachable
from ..origins import Stack
from ..overrides import is_tuned, override
from ..passes.draw_on import seconds_to_draw
from ..plan import LEDGER
from ..session import HOOKS, Session, worker_info
from .creations import Creations
from .data_loader import on_each_epoch
from .family import call_before
from .fetching import Observer

_OBSERVED_EPOCHS = 8
_INDICES_AT_ONCE = 256


class _Progress:
    """What is remembered of a DataLoader's latest iteration, which keeps nothing of the user's alive."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self.was_read = reader, False


class EarlyEnd:
    """An iteration is to hand out no more indices."""

    is_complete: bool | None = None
    """Its sampler or its stream is left as at the end of a whole epoch."""


class _Iteration:
    def __init__(self, loader: Any, made: Stack, reader: Reader) -> None:
        self.made, self.reader = made, reader
        self.dataset, self.length = id(loader.dataset), length_of(loader)
        self.loader = loader
        """Held only until its first index is drawn."""
        self.progress, self.has_ended = _Progress(reader), False
        self.delivered: Counter[int | None] = Counter()
        """Batches, by the worker that made them."""
        self.early_end: EarlyEnd | None = None


class _Tasks(dict[int, Any]):
    """In place of the iterator's table of tasks. The one that it takes out last is the batch that it delivers."""

    worker: int | None = None

    def pop(self, key: int, *default: Any) -> Any:
        task = super().pop(key, *default)
        self.worker = task[0] if task else None
        return task

    def __delitem__(self, key: int) -> None:
        self.pop(key)


class Iterations:
    def __init__(self, session: Session, creations: Creations, observer: Observer | None) -> None:
        self._session, self._creations, self._observer = session, creations, observer
        self._iterations: weakref.WeakKeyDictionary[Any, _Iteration] = weakref.WeakKeyDictionary()
        self._latest: dict[str, _Progress] = {}
        self._empty = Tally(session.log)
        self._recorded_epochs = session.plan.recorded_epochs if LEDGER in session.plan.probes else 0
        self._observed_epochs = max(_OBSERVED_EPOCHS, self._recorded_epochs)
        creations.keys_being_read = self._keys_being_read
        session.on_fork.append(self._empty.clear)
        session.imports.hook("torch.utils.data.dataloader", self._hook)

    @property
    def _is_off(self) -> bool:
        """A DataLoader inside a worker is part of that worker's dataset."""
        return self._session.is_throwaway or (self._session.is_child and worker_info() is not None)

    def _hook(self, module: Any) -> None:
        call_before(module.DataLoader, "__setattr__", self._attribute_set, self._session)
        on_each_epoch(module, self._begin, self._session)
        self._wrap(module._BaseDataLoaderIter, "__next__", self._next)
        self._wrap(module._BaseDataLoaderIter, "_next_index", self._next_index)

    def _attribute_set(self, loader: Any, name: str, value: Any) -> None:
        """Not `__init__`, whose signature frameworks inspect, and which some subclasses never call."""
        plan = self._session.plan
        if name == "dataset" and not self._is_off:
            self._creations.note(loader, value, sys._getframe())
        elif name.endswith("__initialized") and plan.settings and is_tuned(plan, self._creations.of(loader)):
            override(loader, plan.settings)

    def _wrap(self, cls: type, name: str, around: Callable[[Any, _Iteration, Callable[[Any], Any]], Any]) -> None:
        original = getattr(cls, name)

        @functools.wraps(original)
        def wrapped(iterator: Any) -> Any:
            iteration = None if self._session.is_throwaway else self._iterations.get(iterator)
            if iteration is None:
                return original(iterator)
            return around(iterator, iteration, original)

        setattr(cls, name, wrapped)

    def _begin(self, iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        if self._is_off:
            return
        session, key = self._session, self._creations.key_of(loader)
        number = epoch = 1
        if previous := self._latest.get(key):
            number, epoch = previous.reader.iteration + 1, previous.reader.epoch + previous.was_read
            if not previous.was_read and epoch <= self._observed_epochs:
                session.log.write(IterationDropped(reader=previous.reader))
        reader = Reader(session.reader.loader, session.reader.rank, key, epoch, None, int(loader.num_workers), number)
        session.reader = reader
        cell = shared_flags.iterator_cell(reader)
        session.flags[cell], session.flags[cell + 1] = number, epoch
        iteration = _Iteration(loader, self._creations.of(loader), reader)
        self._iterations[iterator], self._latest[key] = iteration, iteration.progress
        if self._observer and epoch <= self._observed_epochs:
            self._observer.iteration_starts(loader)

    def _next(self, iterator: Any, iteration: _Iteration, original: Callable[[Any], Any]) -> Any:
        session, reader = self._session, iteration.reader
        if session.reader is not reader:
            session.reader = reader
        iteration.progress.was_read = True
        is_recorded = reader.epoch <= self._recorded_epochs
        tasks = _watched_tasks(iterator) if is_recorded and reader.workers else None
        try:
            batch = original(iterator)
        except StopIteration:
            if self._observer and not iteration.has_ended and not iteration.delivered:
                with session.own_work(HOOKS):
                    self._note_empty(iteration)
            iteration.has_ended = True
            raise
        worker = None if tasks is None else tasks.worker
        if is_recorded and (worker is not None or not reader.workers):
            delivery = Delivery(reader.data_loader, reader.iteration, worker, iteration.delivered[worker])
            session.deliveries.append((delivery, id(batch)))
        iteration.delivered[worker] += 1
        return batch

    def _keys_being_read(self, other_than: int) -> set[str]:
        live = (each for each in self._iterations.values() if each.dataset != other_than and not each.has_ended)
        return {each.reader.data_loader for each in live if 0 < each.delivered.total() < (each.length or math.inf)}

    def end_early(self, loader: str) -> list[EarlyEnd]:
        """Those of the audited loader with that key then end with the batches that are under way."""
        endings = []
        for iteration in self._iterations.values():
            if iteration.reader.loader == loader and iteration.progress.was_read and not iteration.has_ended:
                iteration.early_end = EarlyEnd()
                endings.append(iteration.early_end)
        return endings

    def _run_through(self, iterator: Any) -> bool:
        if is_stream(iterator._dataset):
            return not any(changes_itself_at_the_end(held.value) for held in reachable({"dataset": iterator._dataset}))
        indices, length = iterator._sampler_iter, length_of(iterator._index_sampler) or 0
        began, seconds = time.monotonic(), seconds_to_draw(self._session.plan)
        for drawn in range(_INDICES_AT_ONCE, length + _INDICES_AT_ONCE + 1, _INDICES_AT_ONCE):
            if sum(1 for _ in itertools.islice(indices, _INDICES_AT_ONCE)) < _INDICES_AT_ONCE:
                return True
            if is_too_slow(began, drawn, length, seconds):
                break
            self._session.beat()
        return False

    def _note_empty(self, iteration: _Iteration) -> None:
        loader, iteration.loader = iteration.loader, None
        self._empty.add(iteration.made, lambda: EmptyEpochs(iteration.made, _why_empty(loader)))

    def _next_index(self, iterator: Any, iteration: _Iteration, original: Callable[[Any], Any]) -> Any:
        if iteration.early_end:
            if iteration.early_end.is_complete is None:
                iteration.early_end.is_complete = self._run_through(iterator)
            raise StopIteration
        index = original(iterator)
        loader, iteration.loader = iteration.loader, None
        if loader is not None and self._observer and iteration.reader.epoch == 1:
            with self._session.own_work(HOOKS):
                self._observer.first_index(loader, index, iterator._sampler_iter)
        return index


def _watched_tasks(iterator: Any) -> _Tasks | None:
    tasks = getattr(iterator, "_task_info", None)
    if type(tasks) is dict:
        tasks = iterator._task_info = _Tasks(tasks)
    return tasks if isinstance(tasks, _Tasks) else None


def _why_empty(loader: Any) -> str:
    size = None if loader is None or is_stream(loader.dataset) else length_of(loader.dataset)
    if size and loader.drop_last and loader.batch_size and size < loader.batch_size:
        return f"its dataset has {size} samples, and drop_last drops a batch of fewer than {loader.batch_size}"
    return "its dataset is empty" if size == 0 else "it yields nothing"
