"""Cut a loader, pickle its state, load that into a fresh one, and record what comes."""

from __future__ import annotations

import pickle
from collections.abc import Collection
from typing import Any

from .. import board
from ..events.resume import Drawn, NotResumable, Resumed, Uninterrupted
from ..events.run import Activity
from ..events.samples import Sample
from ..inspection.bytecode import definition_of
from ..inspection.description import epoch_keepers
from ..inspection.digests import digest_rows
from ..origins import describe_error, users_of
from ..session import Session
from .factory_loader import FactoryLoader, LoaderFailed

Place = tuple[int, int]
"""An epoch, and how many of its batches have been delivered."""
_EPOCHS = 3
_LONG_CUT, _LONG_SPAN = 6, 32
_MAX_ROWS = 20_000


class _CannotSave(Exception):
    pass


class ResumePass:
    def __init__(self, session: Session, loader: FactoryLoader, epoch_batches: int | None) -> None:
        """Without `epoch_batches`, an epoch is too long to go through many times, and only its start is cut."""
        self._session, self._loader = session, loader
        is_large = (epoch_batches or 0) * (loader.facts.batch_size or 1) > _MAX_ROWS
        self._has_failed = False
        self._size = None if is_large else epoch_batches

    def run(self) -> None:
        log, size = self._session.log, self._size
        log.write(Activity("resume"))
        self._session.mode = board.PINNING
        third = max(size // 3, 1) if size else _LONG_CUT
        cuts = {"mid-epoch": (0, third), **({"last-batch": (0, size), "epoch-two": (1, third)} if size else {})}
        try:
            states = self._run_uninterrupted(cuts.values())
        except _CannotSave as failure:
            log.write(NotResumable(describe_error(failure.__cause__ or failure).last_line))
            return
        self._run_uninterrupted(())
        again: dict[Place, Any] = {}
        for name, place in cuts.items():
            if place in states and not self._has_failed:
                again |= self._resume(name, place, states[place], [place] if name == "mid-epoch" else [])
        if again and (size is None or 2 * third < size):
            self._resume("twice", (0, 2 * third), again[0, third], [])

    def _run_uninterrupted(self, cuts: Collection[Place]) -> dict[Place, Any]:
        self._loader.rebuild()
        keepers = epoch_keepers(self._loader.loader)
        savers = (getattr(type(each), "state_dict", None) for each in keepers)
        written = users_of(tuple(filter(None, (definition_of(each) for each in savers if each))))
        has_set_epoch = any(hasattr(each, "set_epoch") for each in keepers)
        del keepers
        epochs, states = self._draw(range(_EPOCHS if self._size else 1), cuts, 2 * _LONG_CUT + 2 * _LONG_SPAN)
        self._session.log.write(Uninterrupted(epochs, written, has_set_epoch))
        return states

    def _resume(self, name: str, place: Place, state: Any, cuts: Collection[Place]) -> dict[Place, Any]:
        event, states = Resumed(name, *place, []), dict[Place, Any]()
        self._loader.rebuild()
        try:
            if isinstance(state, Exception):
                event.pickles = False
                raise LoaderFailed from state
            self._loader.call(lambda: self._loader.loader.load_state_dict(pickle.loads(state)))
            event.epochs, states = self._draw(range(place[0], place[0] + (2 if self._size else 1)), cuts, _LONG_SPAN)
        except (LoaderFailed, _CannotSave) as failure:
            event.error = describe_error(failure.__cause__ or failure)
        self._session.log.write(event)
        self._has_failed |= event.error is not None
        return states

    def _draw(self, numbers: range, cuts: Collection[Place], span: int) -> tuple[list[Drawn], dict[Place, Any]]:
        epochs, states = [], {}
        limit = 2 * self._size + 2 if self._size else span
        for number in numbers:
            self._loader.set_epoch(number)
            fetch, batches, complete = self._loader.iterate(), list[list[Sample]](), False
            while len(batches) < limit and not complete:
                try:
                    batches.append(digest_rows(self._session.pull(fetch)))
                except StopIteration:
                    complete = True
                else:
                    self._session.board[board.BATCHES] += 1
                    if (number, len(batches)) in cuts:
                        states[number, len(batches)] = self._save()
            epochs.append(Drawn(batches, complete))
        return epochs, states

    def _save(self) -> bytes | Exception:
        try:
            state = self._loader.call(self._loader.loader.state_dict)
        except LoaderFailed as failure:
            raise _CannotSave from failure.__cause__
        try:
            return pickle.dumps(state)
        except Exception as error:
            return error
