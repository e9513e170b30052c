"""What would cross the border between the loop and a DataLoader's workers. It is a part of the `State` probe."""

from __future__ import annotations

import functools
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from ..dry_run import forks
from ..events.state import Border, Inherited, LoopEntered, PiecesChanged
from ..families.fetching import Reading
from ..inspection.reach import is_generator
from ..origins import USER, frame_at, outward, users_of
from ..session import Session
from ..state.attributes import summary_of
from ..state.footprint import Footprint, Slot
from ..state.generators import state_digest
from ..state.pieces import kind_of, named_keys, pieces_of

_WATCHED_EPOCHS = 3
_WATCHED_FETCHES = frozenset({1, 2, 3, 4, 16, 17, 64, 65})
"""In pairs, since the loop's own changes show between one fetch and the next."""
_STEPS_OF_A_COUNTER = 4
_INIT_SECONDS = 3.0

Summaries = dict[str, object]


@dataclass
class _Watch:
    """One DataLoader, in one process."""

    changed: PiecesChanged = field(default_factory=lambda: PiecesChanged([], [], [], []))
    slots: list[Slot] = field(default_factory=list)
    """Held only during an epoch."""
    words: set[str] = field(default_factory=set)
    """That the code spells out."""
    last: Summaries = field(default_factory=dict)
    steps: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    """By how much each fetch has moved each number."""


class BorderWatch:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._watches: dict[str, _Watch] = {}
        # A forked worker compares its own with these.
        self._generator_states: Summaries = {}
        self._handle_ids: set[int] = set()
        self._inherited = Inherited([], [])

    def forked(self) -> None:
        self._watches = {}

    def iteration_starts(self, loader: Any) -> None:
        reader, frame = self._session.reader, sys._getframe()
        if reader.epoch > _WATCHED_EPOCHS:
            return
        self._session.log.write(LoopEntered(users_of(tuple(outward(frame)))))
        fetching = _footprint_of(loader)
        sampling = Footprint({"sampler": loader.sampler, "batch_sampler": loader.batch_sampler}, loader.dataset)
        if reader.data_loader not in self._watches:
            self._describe(loader, fetching, sampling)
        watch = self._watches.setdefault(reader.data_loader, _Watch())
        watch.slots = [*fetching.slots.values(), *sampling.slots.values()]
        watch.words = fetching.words | sampling.words
        self._look(watch, watch.changed.between_epochs)
        self._generator_states, self._handle_ids = _generator_states(fetching), set(_handles(fetching).values())
        if self._generator_states and loader.worker_init_fn and not loader.num_workers and reader.iteration == 1:
            start = functools.partial(self._start_as_a_worker, loader)
            forks.wait_for(self._session, [forks.fork(self._session, start)], _INIT_SECONDS)

    def _describe(self, loader: Any, fetching: Footprint, sampling: Footprint) -> None:
        frame = sys._getframe()
        pieces = [*pieces_of(fetching, False, frame), *pieces_of(sampling, True, frame)]
        codes = fetching.codes | sampling.codes | Footprint({"worker_init_fn": loader.worker_init_fn}).codes
        functions = [frame_at(code.co_filename, code.co_firstlineno, code.co_name) for code in codes]
        own = sorted(each for each in functions if each.origin == USER)
        self._session.log.write(
            Border(pieces, own, fetching.is_whole, loader.batch_sampler is not None, _forks(loader))
        )

    def _start_as_a_worker(self, loader: Any) -> None:
        """In a throwaway fork: shows which generators `worker_init_fn` would seed."""
        try:
            forks.become_worker(loader, 0, 2)
        except Exception:  # loadaudit: ignore[LA202] the program never runs it, and no event means that none is seeded
            return
        self._session.log.write(Inherited(self._copied_generators(_footprint_of(loader)), []))

    def _copied_generators(self, own: Footprint) -> list[str]:
        return [path for path, state in _generator_states(own).items() if self._generator_states.get(path) == state]

    def reading_starts(self, reading: Reading) -> None:
        if reading.reader.worker == 0 and reading.reader.epoch == 1:
            own = _footprint_of(reading)
            self._watches[reading.reader.data_loader] = _Watch(slots=list(own.slots.values()), words=own.words)
            self._inherited = Inherited(self._copied_generators(own), [])

    def fetch_starts(self, reading: Reading) -> None:
        if watch := self._watch_of(reading):
            if reading.fetches - 1 not in _WATCHED_FETCHES:
                watch.last = {}
            self._look(watch, watch.changed.between_fetches)

    def fetch_ended(self, reading: Reading) -> None:
        watch = self._watch_of(reading)
        if watch is None:
            return
        before = watch.last
        self._look(watch, watch.changed.in_fetches)
        for path, now in watch.last.items():
            if type(now) is int and type(earlier := before.get(path)) is int:
                watch.steps[path].append(now - earlier)
        if reading.fetches == _STEPS_OF_A_COUNTER and reading.reader.epoch == 1:
            watch.changed.counters = [path for path, steps in watch.steps.items() if steps[0] and len({*steps}) == 1]
            self._session.log.revise(watch.changed)
        if reading.fetches == 1 and reading.reader.worker == 0 and reading.reader.epoch == 1:
            handles = _handles(_footprint_of(reading))
            self._inherited.handles = [path for path, address in handles.items() if address in self._handle_ids]
            self._session.log.write(self._inherited)

    def _watch_of(self, reading: Reading) -> _Watch | None:
        watch = self._watches.get(reading.reader.data_loader)
        return watch if watch and watch.slots and reading.fetches in _WATCHED_FETCHES else None

    def epoch_ended(self) -> None:
        """Lets go of every dataset. Without workers, the fetches have changed some of it since the last look."""
        reader = self._session.reader
        for key, watch in self._watches.items():
            if key == reader.data_loader and watch.slots and not reader.workers:
                watch.last = _summaries(watch)
            elif watch.slots and key != reader.data_loader:
                watch.last = {}
            watch.slots = []

    def _look(self, watch: _Watch, changed: list[str]) -> None:
        """Adds to `changed` what differs from the last look."""
        before, watch.last = watch.last, _summaries(watch)
        new = [path for path, now in watch.last.items() if before.get(path, now) != now and path not in changed]
        if new:
            changed += new
            self._session.log.revise(watch.changed)


def _footprint_of(holder: Any) -> Footprint:
    return Footprint({"dataset": holder.dataset, "collate_fn": holder.collate_fn})


def _summaries(watch: _Watch) -> Summaries:
    return {slot.path: _summary(slot.read(), watch.words) for slot in watch.slots}


def _summary(value: Any, words: set[str]) -> object:
    if is_generator(value):
        return state_digest(value)
    if keys := named_keys(value, words):
        return [summary_of(dict.get(value, key)) for key in keys]
    return value if type(value) is int else summary_of(value)


def _generator_states(footprint: Footprint) -> Summaries:
    values = {path: slot.read() for path, slot in footprint.slots.items()}
    return {path: state_digest(value) for path, value in values.items() if is_generator(value)}


def _handles(footprint: Footprint) -> dict[str, int]:
    values = {path: slot.read() for path, slot in footprint.slots.items()}
    return {path: id(value) for path, value in values.items() if kind_of(value, footprint) == "handle"}


def _forks(loader: Any) -> bool:
    """Asking in the usual way would fix the start method, which the script may still want to set."""
    multiprocessing = sys.modules["multiprocessing"]
    chosen = (loader.multiprocessing_context or multiprocessing).get_start_method(allow_none=True)
    return bool((chosen or multiprocessing.get_all_start_methods()[0]) == "fork")
