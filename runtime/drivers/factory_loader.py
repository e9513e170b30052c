"""The loader of a factory run, which the passes draw batches from."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator
from typing import Any

from .. import shared_flags
from ..events.run import LoaderStarted
from ..events.samples import EpochTold
from ..families.creations import Creations
from ..families.registry import describe
from ..inspection.bytecode import definition_of
from ..inspection.description import epoch_keepers, has_methods, has_other_epoch_setting, takes_one_argument
from ..origins import USER, Frame
from ..passes.epoch import Epoch
from ..session import Session, rank_and_world
from ..targets import BadTarget

Fetch = functools.partial[Any]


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
        self.saves_in_iterator = False
        """As Grain's, whose iterator has `get_state` and `set_state`."""
        self._iterator_state: list[Any] = []
        written = definition_of(target)
        made = written if written and written.origin == USER else place
        world = rank_and_world()[1]
        self._started = LoaderStarted(self.facts, (made,), world, world, self.can_repeat, self.can_rebuild)
        session.log.revise(self._started)
        session.log.write(EpochTold(self._is_one_shot or has_other_epoch_setting(self.loader)))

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
            if takes_one_argument(method := getattr(keeper, "set_epoch", None)):
                self.call(method, number)

    def begin(self, is_true_epoch: bool = True, is_recorded: bool = False) -> tuple[Epoch, Fetch]:
        """An epoch, and the function that fetches its batches. Dropping that frees the iterator.

        An early break is no true epoch, and neither is a pass of a resume. Only true ones are announced.
        """
        self._session.flags[shared_flags.ROUND] += 1
        self._epochs += 1
        epoch = Epoch(self._session, self._epochs, self.facts.length, is_recorded, self.facts.batch_size)
        epoch.has_ended = not is_true_epoch
        return epoch, self.iterate()

    def iterate(self) -> Fetch:
        if self.loader is None:
            self.rebuild()
        iterator = self.call(iter, self.loader)
        if not self.facts.resumable and has_methods(iterator, "get_state", "set_state"):
            self.saves_in_iterator, self.facts = True, self.facts._replace(resumable=True)
            self._started.facts = self.facts
            self._session.log.revise(self._started)
        if self._iterator_state:
            self.call(iterator.set_state, self._iterator_state.pop())
        return functools.partial(_next, iterator)

    def save_state(self, fetch: Fetch) -> Any:
        return self.call(fetch.args[0].get_state if self.saves_in_iterator else self.loader.state_dict)

    def load_state(self, state: Any) -> None:
        if self.saves_in_iterator:
            self._iterator_state = [state]
        else:
            self.call(self.loader.load_state_dict, state)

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
