"""All the loaders of a command's process, and which of them its steps belong to."""

from __future__ import annotations

import os
from collections.abc import Iterator

from .audited_loader import AuditedLoader


class Loaders:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.by_key: dict[str, AuditedLoader] = {}
        self.world = 1
        self.latest: AuditedLoader | None = None
        """The one that was last asked for a batch."""
        self._in_a_row = 0
        self._unstepped: list[AuditedLoader] = []
        """Those that have delivered since the last backward pass, the latest last."""

    def __iter__(self) -> Iterator[AuditedLoader]:
        return iter(list(self.by_key.values()))

    def other_than(self, loader: AuditedLoader) -> list[AuditedLoader]:
        return [each for each in self.by_key.values() if each is not loader]

    @property
    def are_all_local(self) -> bool:
        """Whether all ranks run on this machine."""
        local = os.environ.get("LOCAL_WORLD_SIZE", "")
        return not local.isdigit() or int(local) >= self.world

    def note_turn(self, loader: AuditedLoader) -> None:
        """Validation is no part of a training step. Two loaders that are zipped take turns instead."""
        self._in_a_row = self._in_a_row + 1 if loader is self.latest else 1
        self.latest = loader
        for other in self.other_than(loader):
            is_along = loader.seen.trains or (self._in_a_row <= 2 and not other.seen.trains)
            if loader.is_checking or not is_along:
                other.interrupt()

    def note_delivery(self, loader: AuditedLoader) -> None:
        self._unstepped = [*(each for each in self._unstepped if each is not loader), loader]

    def note_end(self, loader: AuditedLoader) -> None:
        if loader in self._unstepped[:-1] or (loader in self._unstepped and not loader.seen.trains):
            loader.steps_in_a_row = 0

    def credit_step(self) -> None:
        """A backward pass belongs to the loader that delivered last, and to those that are drawn along with it."""
        if not self._unstepped:
            return
        most = self._unstepped[-1].unstepped
        for loader in self.by_key.values():
            is_along = loader in self._unstepped and loader.unstepped <= most and loader.seen.with_gradients
            if is_along or loader is self._unstepped[-1]:
                loader.stepped()
            else:
                loader.steps_in_a_row = 0
        for loader in self._unstepped:
            loader.unstepped = 0
        self._unstepped = []

    def note_model_call(self) -> None:
        if self._unstepped:
            self._unstepped[-1].seen.reaches_model = True
