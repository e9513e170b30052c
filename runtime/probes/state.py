"""The dataset's attributes on both sides of the fork: what the main process changes, and what workers read and keep."""

from __future__ import annotations

import weakref
from types import ModuleType
from typing import Any

from ..events.state import Attribute, CacheFilled, StateChanged, StateUsed
from ..families.fetching import Fetch, Reading
from ..inspection.bytecode import lines_using, methods_of
from ..inspection.description import length_of
from ..inspection.reach import Held, reachable
from ..origins import USER, Stack
from ..state.attributes import Value, read_by, snapshot
from .border import BorderWatch
from .probe import Probe

_COMPARED_EPOCHS = 4
_LOOKS = (2, 8, 64)


class State(Probe):
    def install(self) -> None:
        self._at_last_start: weakref.WeakKeyDictionary[Any, dict[str, str]] = weakref.WeakKeyDictionary()
        self._border = BorderWatch(self.session)
        self._forget_reading()

    def forked(self) -> None:
        self._border.forked()
        self._forget_reading()

    def _forget_reading(self) -> None:
        self._reading: Reading | None = None
        self._first: dict[str, Value] = {}
        self._indices: list[Any] = []
        self._empty_slots: list[Held] = []
        self._used = StateUsed([], [])
        self._filled: dict[str, CacheFilled] = {}

    def iteration_starts(self, loader: Any) -> None:
        self._border.iteration_starts(loader)
        if not loader.num_workers or self.session.reader.epoch > _COMPARED_EPOCHS:
            return
        now, before = _snapshot(loader), self._at_last_start.get(loader, {})
        self._at_last_start[loader] = {path: value.summary for path, value in now.items()}
        changed = [value for path, value in now.items() if before.get(path, value.summary) != value.summary]
        for held, summary, _ in changed[:64]:
            attribute = Attribute(held.path, self._writers(held))
            self.log.write(StateChanged(attribute, before[held.path], summary))

    def _writers(self, held: Held) -> Stack:
        """The lines outside a constructor that assign the attribute."""
        codes = self.tracer.codes()
        own = [] if isinstance(held.owner, ModuleType) else methods_of(held.owner)
        others = (code for code in codes if held.attribute in code.co_names and code not in own)
        lines = lines_using([*own, *others], held.attribute)
        return tuple(
            at
            for at, line in lines
            if held.attribute in line.stores
            and at.function not in ("__init__", "__post_init__", "__setstate__")
            and (any(at.function == code.co_name for code in own) or (at.origin == USER and "self" not in line.names))
            and (line.operations & {"STORE_ATTR", "STORE_GLOBAL"} or isinstance(held.owner, ModuleType))
        )[:4]

    def reading_starts(self, reading: Reading, held: list[Held]) -> None:
        self.flush()
        self._forget_reading()
        self._border.reading_starts(reading)
        if not reading.reader.worker and reading.reader.epoch == 1:
            self._reading, self._first = reading, snapshot(held)
            size = None if reading.is_stream else length_of(reading.dataset)
            self._empty_slots = [
                each for each in held if type(each.value) is list and size and len(each.value) == size
                and each.value[0] is each.value[-1] is None
            ]  # fmt: skip

    def epoch_ended(self, complete: bool) -> None:
        self.flush()
        self._forget_reading()  # Lets go of the dataset.

    def fetch_starts(self, reading: Reading) -> None:
        self._border.fetch_starts(reading)

    def collated(self, reading: Reading, batch: Any) -> None:
        self._border.fetch_ended(reading)

    def fetched(self, fetch: Fetch) -> None:
        if fetch.reading is self._reading:
            self._indices += fetch.indices if len(self._indices) < 256 else ()
            if fetch.reading.fetches in _LOOKS or not fetch.samples:
                self.flush()

    def flush(self) -> None:
        if not (reading := self._reading) or not reading.samples:
            return
        now, codes, used = _snapshot(reading), self.tracer.codes(in_this_process=True), self._used
        read = read_by([value.held for value in now.values()], codes)
        changed = {path for path, value in now.items() if self._first.get(path, value).summary != value.summary}
        used.read, used.changed = [held.path for held in read], sorted({*used.changed, *changed})
        self.log.revise(used)
        for path in changed:
            if (entries := now[path].entries) and (first := self._first[path].entries) is not None:
                self._note_cache(now[path].held, entries - first, reading.samples)
        for held in self._empty_slots:
            indices = [index for index in self._indices if type(index) is int]
            self._note_cache(held, sum(held.value[index] is not None for index in set(indices)), len(indices))

    def _note_cache(self, held: Held, entries: int, samples: int) -> None:
        if held.path not in self._filled:
            lines = held.lines(self.tracer.codes(), grows=True)
            self._filled[held.path] = CacheFilled(Attribute(held.path, lines), entries, samples)
        filled = self._filled[held.path]
        filled.entries, filled.samples = entries, samples
        self.log.revise(filled)


def _snapshot(holder: Any) -> dict[str, Value]:
    return snapshot(reachable({"dataset": holder.dataset, "collate_fn": holder.collate_fn}))
