"""The loader of a factory run, which the passes draw batches from."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from .. import board
from ..events.run import LoaderStarted
from ..families.creations import Creations
from ..families.registry import describe
from ..inspection.bytecode import definition_of
from ..inspection.description import epoch_keepers
from ..origins import USER, Frame
from ..passes.epoch import Epoch
from ..session import Session, rank_and_world
from ..targets import BadTarget


class LoaderFailed(Exception):
    """The loader raised; its error is the cause."""


class FactoryLoader:
    def __init__(self, session: Session, creations: Creations, target: Any, place: Frame) -> None:
        self._session, self._creations = session, creations
        self._factory = target if inspect.isclass(target) or not _is_iterable(target) else None
        if self._factory is not None and not callable(target):
            raise BadTarget(f"it is a {type(target).__name__}, neither an iterable nor a function that returns one")
        self.loader = target if self._factory is None else self._build()
        self.facts = describe(self.loader)
        # A generator or a bare iterator cannot start again, so the factory is called for each pass.
        self._is_one_shot = hasattr(type(self.loader), "__next__") and (
            self.facts.length is None or type(self.loader).__name__.endswith("LoaderIter")
        )
        self._epochs = 0
        written = definition_of(target)
        made = written if written and written.origin == USER else place
        world = rank_and_world()[1]
        session.log.write(LoaderStarted(self.facts, (made,), world, world, self.can_repeat, self.can_rebuild))

    @property
    def can_repeat(self) -> bool:
        return self.can_rebuild or not self._is_one_shot

    @property
    def can_rebuild(self) -> bool:
        return self._factory is not None

    def _build(self) -> Any:
        assert self._factory is not None
        try:
            inspect.signature(self._factory).bind()
        except TypeError as error:
            raise BadTarget(f"a factory takes no arguments ({error}); for a script, use `verify -- COMMAND`") from None
        except ValueError:
            pass  # A built-in has no signature.
        self._creations.build += 1
        self._session.is_building = True
        try:
            loader = self._factory()
        finally:
            self._session.is_building = False
        if not _is_iterable(loader):
            raise BadTarget(f"it returned a {type(loader).__name__}, which cannot be iterated")
        self._session.beat()
        return loader

    def drop(self) -> None:
        self.call(setattr, self, "loader", None)  # Its clean-up is the loader's own code, and may hang.

    def rebuild(self) -> None:
        self.drop()
        self.loader = self.call(self._build)

    def end_pass(self) -> None:
        if self._is_one_shot and self.can_rebuild:
            self.drop()

    def set_epoch(self, number: int) -> None:
        """As a correct training loop does before each epoch."""
        if self.loader is None:
            self.rebuild()
        for keeper in epoch_keepers(self.loader):
            if _takes_one_argument(method := getattr(keeper, "set_epoch", None)):
                self.call(method, number)

    def begin(self) -> tuple[Epoch, Callable[[], Any]]:
        """An epoch, and the function that fetches its batches. Dropping that frees the iterator."""
        self._session.board[board.ROUND] += 1
        self._epochs += 1
        epoch = Epoch(self._session, self._epochs, self.facts.length)
        return epoch, self.iterate()

    def iterate(self) -> Callable[[], Any]:
        if self.loader is None:
            self.rebuild()
        return functools.partial(_next, self.call(iter, self.loader))

    def call(self, function: Any, *arguments: Any) -> Any:
        try:
            return self._session.pull(function, *arguments)
        except BaseException as error:
            raise LoaderFailed from error


def _next(iterator: Iterator[Any]) -> Any:
    try:
        return next(iterator)
    except StopIteration:
        raise
    except BaseException as error:
        raise LoaderFailed from error


def _is_iterable(value: object) -> bool:
    is_text = isinstance(value, (str, bytes))
    return not is_text and (hasattr(type(value), "__iter__") or hasattr(type(value), "__getitem__"))


def _takes_one_argument(function: Any) -> bool:
    try:
        inspect.signature(function).bind(0)
    except (TypeError, ValueError):
        return False
    return True
