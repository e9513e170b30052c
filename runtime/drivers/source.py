"""The loader of a factory run, which the scenarios draw batches from."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any

from .. import board
from ..inspection.bytecode import definition_of
from ..inspection.description import describe, length_of
from ..origins import USER, Frame
from ..session import Session
from .targets import BadTarget

END: Any = object()


class LoaderFailed(Exception):
    """The loader raised; its error is the cause."""


class Source:
    def __init__(self, session: Session, target: Any, place: Frame) -> None:
        self._session = session
        self._factory = target if inspect.isclass(target) or not _is_iterable(target) else None
        if self._factory is not None and not callable(target):
            raise BadTarget(f"it is a {type(target).__name__}, neither an iterable nor a function that returns one")
        self.loader = target if self._factory is None else self._build()
        self.length = length_of(self.loader)
        self.facts = describe(self.loader)
        # A generator or a bare iterator cannot start again, so the factory is called for each pass.
        self._one_shot = hasattr(type(self.loader), "__next__") and (
            self.length is None or type(self.loader).__name__.endswith("LoaderIter")
        )
        shows_sampler = self.facts["is_data_loader"] or any(
            hasattr(self.loader, name) for name in ("sampler", "set_epoch")
        )
        written = definition_of(target)
        session.log.write(
            "loader",
            key="",
            length=self.length,
            made=[written if written and written.origin == USER else place],
            can_repeat=self.can_repeat,
            shows_sampler=shows_sampler,
            **self.facts,
        )

    @property
    def can_repeat(self) -> bool:
        return self.can_rebuild or not self._one_shot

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
        loader = self._factory()
        if not _is_iterable(loader):
            raise BadTarget(f"it returned a {type(loader).__name__}, which cannot be iterated")
        self._session.beat()
        return loader

    def drop(self) -> None:
        self.pull(setattr, self, "loader", None)  # Its clean-up is the loader's own code, and may hang.

    def end_pass(self) -> None:
        if self._one_shot and self.can_rebuild:
            self.drop()

    def begin(self) -> Iterator[Any]:
        self._session.board[board.PASS] += 1
        if self.loader is None:
            self.loader = self.pull(self._build)
        iterator: Iterator[Any] = self.pull(iter, self.loader)
        return iterator

    def next(self, iterator: Iterator[Any]) -> Any:
        batch = self.pull(next, iterator, END)
        self._session.board[board.BATCHES] += batch is not END
        return batch

    def pull(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The sampler counts what runs below a function of this name."""
        self._session.enter_loader(threading.get_ident())
        try:
            return function(*arguments)
        except BaseException as error:
            raise LoaderFailed from error
        finally:
            self._session.leave_loader()


def _is_iterable(value: object) -> bool:
    is_text = isinstance(value, (str, bytes))
    return not is_text and (hasattr(type(value), "__iter__") or hasattr(type(value), "__getitem__"))
