"""Save a loader's state at several checkpoints, load each into a fresh loader, and record what comes."""

from __future__ import annotations

import itertools
import pickle
import time
from collections.abc import Collection
from typing import Any, NamedTuple

from .. import shared_flags
from ..events.resume import Checkpoint, NotResumable, Resumed, Uninterrupted
from ..events.run import Activity
from ..inspection.bytecode import definition_of
from ..inspection.description import epoch_keepers, epoch_numbers
from ..inspection.samplers import shuffle_buffer_size
from ..origins import describe_error, users_of
from ..passes.draw_on import seconds_to_draw
from ..samples.digests import digest_of
from ..session import Session
from .factory_loader import FactoryLoader, LoaderFailed

_EPOCHS = 3
_MAX_ROWS = 20_000
_LONG_CHECKPOINT = 6
_FEWEST_LONG_BATCHES, _LONG_BATCHES_FACTOR = 76, 5
"""After a checkpoint in a long epoch, enough is read to get past a read-ahead queue or a shuffle buffer."""


class Place(NamedTuple):
    epoch: int
    batch: int
    """How many of the epoch's batches have been delivered."""
    is_after_loop: bool = False


class _State(NamedTuple):
    pickled: bytes | Exception
    digest: bytes


class _CannotSave(Exception):
    pass


class ResumePass:
    def __init__(self, session: Session, loader: FactoryLoader, epoch_batches: int | None) -> None:
        """Without `epoch_batches`, an epoch is too long to go through many times, and only its start is resumed."""
        self._session, self._loader = session, loader
        is_large = (epoch_batches or 0) * (loader.facts.batch_size or 1) > _MAX_ROWS
        self._size = None if is_large else epoch_batches
        self._limit = 2 * self._size + 2 if self._size else 0
        self._tells_epoch = True
        self._has_failed = False

    def run(self) -> None:
        session, size = self._session, self._size
        session.log.write(Activity("resume"))
        session.mode = shared_flags.FIXED_SEED
        self._tells_epoch = not (size and self._counts_its_own_epochs())
        third = max(size // 3, 1) if size else _LONG_CHECKPOINT
        places = {Checkpoint.MID_EPOCH: Place(0, third)}
        if size:
            places |= {Checkpoint.LAST_BATCH: Place(0, size), Checkpoint.EPOCH_TWO: Place(1, third)}
        if size and not self._loader.saves_in_iterator:
            places[Checkpoint.AFTER_LOOP] = Place(0, size, is_after_loop=True)
        try:
            states = self._run_uninterrupted(places.values())
        except _CannotSave as failure:
            session.log.write(NotResumable(describe_error(failure.__cause__ or failure).last_line))
            return
        self._run_uninterrupted(())
        saved_again: dict[Place, _State] = {}
        for checkpoint, place in places.items():
            if place in states and not self._has_failed:
                event = Resumed(checkpoint, place.epoch, place.batch)
                at_last_batch = states.get(place._replace(is_after_loop=False))
                if place.is_after_loop and at_last_batch:
                    event.is_last_batch_state = at_last_batch.digest == states[place].digest
                saved_again |= self._resume(event, states[place], [place] if checkpoint is Checkpoint.MID_EPOCH else [])
        if saved_again and (size is None or 2 * third < size):
            self._resume(Resumed(Checkpoint.TWICE, 0, 2 * third), saved_again[Place(0, third)], [])

    def _counts_its_own_epochs(self) -> bool:
        """A program need not call `set_epoch` on such a loader, so our call could hide a state with no epoch."""
        loader = self._loader
        loader.rebuild()
        if not (before := epoch_numbers(loader.loader)):
            return False
        for batches in (self._limit, 1):
            epoch, fetch = loader.begin(is_true_epoch=False)
            try:
                while epoch.drawn < batches:
                    epoch.draw(fetch)
            except StopIteration:
                pass
        return epoch_numbers(loader.loader) != before

    def _run_uninterrupted(self, places: Collection[Place]) -> dict[Place, _State]:
        self._loader.rebuild()
        keepers = epoch_keepers(self._loader.loader)
        savers = [getattr(type(each), "state_dict", None) for each in keepers]
        written = users_of(tuple(filter(None, (definition_of(each) for each in savers if each))))
        is_told = self._tells_epoch and any(hasattr(each, "set_epoch") for each in keepers)
        buffered = shuffle_buffer_size(self._loader.loader)
        del keepers
        passes, states = self._draw(range(_EPOCHS if self._size else 1), places)
        self._session.log.write(Uninterrupted(passes, written, is_told, buffered))
        return states

    def _resume(self, event: Resumed, state: _State, places: Collection[Place]) -> dict[Place, _State]:
        states: dict[Place, _State] = {}
        self._loader.rebuild()
        first = event.epoch + (event.checkpoint is Checkpoint.AFTER_LOOP)
        try:
            if isinstance(state.pickled, Exception):
                event.pickles = False
                raise LoaderFailed from state.pickled
            self._loader.load_state(self._loader.call(pickle.loads, state.pickled))
            event.passes, states = self._draw(range(first, first + (2 if self._size else 1)), places)
        except (LoaderFailed, _CannotSave) as failure:
            event.error = describe_error(failure.__cause__ or failure)
        self._session.log.write(event)
        self._has_failed |= event.error is not None
        return states

    def _draw(self, numbers: range, places: Collection[Place]) -> tuple[list[int], dict[Place, _State]]:
        passes, states = [], {}
        for number in numbers:
            if self._tells_epoch:
                self._loader.set_epoch(number)
            epoch, fetch = self._loader.begin(is_true_epoch=False, is_recorded=True)
            passes.append(epoch.number)
            began = time.monotonic()
            for batch in itertools.count(1):
                try:
                    epoch.draw(fetch)
                except StopIteration:
                    if (place := Place(number, batch - 1, is_after_loop=True)) in places:
                        states[place] = self._save(fetch)
                    break
                self._session.flags[shared_flags.BATCHES] += 1
                if (place := Place(number, batch)) in places:
                    states[place] = self._save(fetch)
                if self._has_enough(batch, time.monotonic() - began):
                    break
        return passes, states

    def _has_enough(self, batches: int, seconds: float) -> bool:
        """The first read of a long epoch sets how far all later ones go."""
        if not self._limit and batches >= _FEWEST_LONG_BATCHES:
            plan = self._session.plan
            is_late = self._loader.facts.dispatches or seconds > seconds_to_draw(plan) / 4
            if is_late or batches >= _LONG_BATCHES_FACTOR * plan.batches:
                self._limit = batches
        return 0 < self._limit <= batches

    def _save(self, fetch: Any) -> _State:
        try:
            state = self._loader.save_state(fetch)
        except LoaderFailed as failure:
            raise _CannotSave from failure.__cause__
        try:
            return _State(pickle.dumps(state), digest_of(state))
        except Exception as error:
            return _State(error, b"")
