"""What an adapter offers, and what it talks to."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from ..events.run import LoaderFacts
from ..inspection.description import has_methods, length_of
from ..origins import Stack
from ..passes.epoch import Epoch
from ..session import HOOKS, Session
from .creations import Creations


class Audit(Protocol):
    """Whoever measures the loaders of a command."""

    session: Session
    creations: Creations

    @property
    def is_nested(self) -> bool:
        """A loader inside another, or inside a worker, is part of the outer one."""

    def begin_epoch(self, key: str, made: Stack, facts: LoaderFacts, loader: object = None) -> Epoch: ...

    def next(self, epoch: Epoch, fetch: Callable[[], Any]) -> Any: ...


class Family:
    """A plain iterable, of which nothing is known. The other families add what they can show."""

    name = "iterable"
    module = ""
    """The family's hooks go in when this is imported."""

    def owns(self, loader: object) -> bool:
        return True

    def describe(self, loader: Any) -> LoaderFacts:
        return LoaderFacts(
            family=self.name,
            kind=type(loader).__name__,
            length=length_of(loader),
            shows_sampler=any(hasattr(loader, name) for name in ("sampler", "set_epoch")),
            resumable=has_methods(loader, "state_dict", "load_state_dict"),
        )

    def hook(self, module: Any, audit: Audit) -> None:
        """Route the batches of a command through `audit`."""

    def begin_epoch(self, loader: Any, audit: Audit) -> Epoch:
        creation = audit.creations.of(loader)
        return audit.begin_epoch(audit.creations.key_of(loader), creation, self.describe(loader), loader)


def call_before(cls: Any, name: str, action: Callable[..., None], session: Session) -> None:
    """The hooks go in before the snapshot of torch is taken, so they are never reported as the user's patches."""
    original = getattr(cls, name)

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        try:
            action(*args, **kwargs)
        except Exception as error:
            session.fail(HOOKS, error)
        return original(*args, **kwargs)

    setattr(cls, name, hooked)


def audited(audit: Audit, epoch: Epoch, generator: Iterator[Any]) -> Iterator[Any]:
    while True:
        try:
            yield audit.next(epoch, generator.__next__)
        except StopIteration:
            return
