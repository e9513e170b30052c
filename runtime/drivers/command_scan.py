"""Scan the loaders of an unmodified command, and end it when it is about to train."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

from ..events.base import Reader
from ..events.run import Finished, LoaderFacts, LoaderStarted, TrainingSeen
from ..families.creations import Creations
from ..families.registry import FAMILIES, describe
from ..inspection.description import gradients_are_on, is_data_loader
from ..inspection.samplers import listed_indices
from ..origins import Stack, users_of
from ..passes.epoch import Epoch
from ..scan.scanner import scan
from ..session import Session, rank_and_world, worker_info
from .choice import is_wanted
from .ending import flush_output, wait_to_be_ended
from .patience import LONG_WAIT
from .trainers import trainer_at_work
from .training import has_model


class CommandScan:
    def __init__(self, session: Session, creations: Creations) -> None:
        self.session, self.creations = session, creations
        self._seen: set[str] = set()
        self._datasets: list[object] = []
        self._made_for_us: list[Any] = []
        self._has_splits = False
        self._inside = threading.local()
        self._scanned_at = time.monotonic()
        for family in filter(lambda each: each.module, FAMILIES):
            session.imports.hook(family.module, functools.partial(family.hook, audit=self))

    @property
    def is_nested(self) -> bool:
        is_worker = self.session.serves_loader or (self.session.is_child and worker_info() is not None)
        return getattr(self._inside, "value", False) or is_worker or self.session.is_throwaway

    def begin_epoch(self, key: str, made: Stack, facts: LoaderFacts, loader: object = None) -> Epoch:
        session, is_new = self.session, key not in self._seen
        will_train = is_new and gradients_are_on() and has_model()
        self._inside.value = True
        try:
            trainer = trainer_at_work() if will_train else None
            self._made_for_us = trainer.make_evaluation_loaders() if trainer else []
            dataset = getattr(loader, "dataset", None)
            self._has_splits |= not will_train or any(
                self.creations.of(each) != made or getattr(each, "dataset", None) is not dataset
                for each in self.creations.alive()
            )
            self._scan(key, made, facts, loader)
            if will_train:
                session.log.write(TrainingSeen(True, True, True, reader=Reader(key, rank_and_world()[0])))
            # Evaluation's loaders are often made long before they are read.
            for other in self.creations.alive():
                own = self.creations.of(other)
                is_rebuilt = any(getattr(other, "dataset", other) is each for each in self._datasets)
                is_rebuilt &= own == made or not is_data_loader(other) or listed_indices(other) is None
                if (users_of(own) or not users_of(made)) and not is_rebuilt and is_wanted(session.plan, own):
                    self._scan(self.creations.key_of(other), own, describe(other), other)
        finally:
            self._inside.value = False
        if bool(self._datasets) if session.plan.loader else will_train:
            self._finish()
        session.reader = Reader(key, rank_and_world()[0])
        return Epoch(session, 0, facts.length, is_recorded=False)

    def _scan(self, key: str, made: Stack, facts: LoaderFacts, loader: object) -> None:
        if key in self._seen:
            return
        session, (rank, world) = self.session, rank_and_world()
        self._seen.add(key)
        session.has_consumed, session.reader = True, Reader(key, rank)
        started = LoaderStarted.here(facts, made, world, is_wanted(session.plan, made))
        session.log.write(started)
        if started.is_wanted:
            self._datasets.append(getattr(loader, "dataset", loader))
            session.list_user_files()
            scan(session, loader, self._has_splits and not session.plan.loader)
            self._scanned_at = time.monotonic()

    def next(self, epoch: Epoch, fetch: Callable[[], Any]) -> Any:
        """What comes before the training, such as a first evaluation, is let through for a while."""
        if time.monotonic() - self._scanned_at > LONG_WAIT * self.session.plan.timeout:
            self._finish()
        self._inside.value = True
        try:
            return self.session.pull(fetch)
        finally:
            self._inside.value = False

    def _finish(self) -> NoReturn:
        flush_output()
        self.session.log.write(Finished("scanned"))
        wait_to_be_ended(self.session)
