"""What would cross the border between the loop and a DataLoader's workers. It is a part of the `State` probe."""

from __future__ import annotations

import functools
import sys
import weakref
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from .. import shared_flags
from ..dry_run import forks
from ..events.state import Border, Inherited, LoopEntered, Piece, PiecesChanged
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
    """The state of one epoch."""

    slots: list[Slot]
    words: set[str]
    """That the code spells out."""
    last: Summaries = field(default_factory=dict)
    steps: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    """By how much each fetch has moved each number."""

    def look(self) -> list[str]:
        """Returns the paths that differ from the last look."""
        before, self.last = self.last, {slot.path: _summary(slot.read(), self.words) for slot in self.slots}
        return [path for path, now in self.last.items() if before.get(path, now) != now]


class BorderWatch:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._at_last_start: dict[str, Summaries] = {}
        # A forked worker compares its own with these.
        self._generator_states: Summaries = {}
        self._handle_ids: set[int] = set()
        self.forked()

    def forked(self) -> None:
        # A watch holds the dataset, and so must not outlive its reading.
        self._watches: weakref.WeakKeyDictionary[Reading, _Watch] = weakref.WeakKeyDictionary()
        self._awaiting_its_reading: _Watch | None = None
        self._changed: dict[str, PiecesChanged] = defaultdict(lambda: PiecesChanged([], [], [], []))
        self._inherited = Inherited([], [])

    def iteration_starts(self, loader: Any) -> None:
        reader = self._session.reader
        if reader.epoch > _WATCHED_EPOCHS:
            return
        # In a variable, the frame would hold itself and so the iterator, whose workers would outlive the loop.
        self._session.log.write(LoopEntered(users_of(tuple(outward(sys._getframe())))))
        fetching = _footprint_of(loader)
        sampling = Footprint({"sampler": loader.sampler, "batch_sampler": loader.batch_sampler}, loader.dataset)
        if reader.data_loader not in self._at_last_start:
            self._describe(loader, fetching, sampling)
        watch = _Watch([*fetching.slots.values(), *sampling.slots.values()], fetching.words | sampling.words)
        watch.last = self._at_last_start.get(reader.data_loader, {})
        self._note(self._changed[reader.data_loader].between_epochs, watch.look())
        self._at_last_start[reader.data_loader] = watch.last
        is_watched = not loader.num_workers and self._session.mode == shared_flags.CHECKING
        self._awaiting_its_reading = watch if is_watched else None
        self._generator_states, self._handle_ids = _generator_states(fetching), set(_handles(fetching).values())
        if self._generator_states and loader.worker_init_fn and not loader.num_workers and reader.iteration == 1:
            start = functools.partial(self._start_as_a_worker, loader)
            forks.wait_for(self._session, [forks.fork(self._session, start)], _INIT_SECONDS)

    def _describe(self, loader: Any, fetching: Footprint, sampling: Footprint) -> None:
        pieces = [*pieces_of(fetching, False, sys._getframe()), *pieces_of(sampling, True, sys._getframe())]
        classes = [each.__name__ for each in type(loader).__mro__]
        # The loop may also give the loader another `collate_fn`.
        pieces.append(Piece("loader.collate_fn", "collate_fn", "value", False, classes, None, [], [], [], []))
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
        except Exception:  # The program itself never runs it. With no event, no generator counts as seeded.
            return
        self._session.log.write(Inherited(self._copied_generators(_footprint_of(loader)), []))

    def _copied_generators(self, own: Footprint) -> list[str]:
        return [path for path, state in _generator_states(own).items() if self._generator_states.get(path) == state]

    def reading_starts(self, reading: Reading) -> None:
        watch, self._awaiting_its_reading = self._awaiting_its_reading, None
        if reading.reader.worker == 0 and reading.reader.epoch == 1:
            own = _footprint_of(reading)
            watch = _Watch(list(own.slots.values()), own.words)
            self._inherited = Inherited(self._copied_generators(own), [])
        if watch:
            self._watches[reading] = watch

    def fetch_starts(self, reading: Reading) -> None:
        if reading.fetches in _WATCHED_FETCHES and (watch := self._watches.get(reading)):
            changed = watch.look()
            if reading.fetches - 1 in _WATCHED_FETCHES:
                self._note(self._changed[reading.reader.data_loader].between_fetches, changed)
            elif reading.fetches == 1:  # A stream's `__iter__` has run since the last look.
                self._note(self._changed[reading.reader.data_loader].in_fetches, changed)

    def fetch_ended(self, reading: Reading) -> None:
        watch = self._watches.get(reading) if reading.fetches in _WATCHED_FETCHES else None
        if watch is None:
            return
        before, changed = watch.last, self._changed[reading.reader.data_loader]
        self._note(changed.in_fetches, watch.look())
        for path, now in watch.last.items():
            if type(now) is int and type(earlier := before.get(path)) is int:
                watch.steps[path].append(now - earlier)
        if reading.fetches == _STEPS_OF_A_COUNTER:
            self._note(
                changed.counters, [path for path, steps in watch.steps.items() if steps[0] and len({*steps}) == 1]
            )
        if reading.fetches == 1 and reading.reader.worker == 0:
            handles = _handles(_footprint_of(reading))
            self._inherited.handles = [path for path, address in handles.items() if address in self._handle_ids]
            self._session.log.write(self._inherited)

    def _note(self, known: list[str], paths: list[str]) -> None:
        """`known` is one of the lists of the present DataLoader's event."""
        if new := [path for path in paths if path not in known]:
            known += new
            self._session.log.revise(self._changed[self._session.reader.data_loader])


def _footprint_of(holder: Any) -> Footprint:
    return Footprint({"dataset": holder.dataset, "collate_fn": holder.collate_fn})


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
