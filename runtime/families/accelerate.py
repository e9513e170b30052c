"""The wrappers that accelerate's `prepare` returns. They read ahead, and one of them reads for all ranks."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from ..events.run import LoaderFacts
from ..inspection.reach import is_a
from ..passes.epoch import Epoch
from ..session import HOOKS
from .data_loader import DataLoaders
from .family import Audit, audited

_WRAPPERS = ("DataLoaderShard", "DataLoaderDispatcher")


class Accelerate(DataLoaders):
    name = "accelerate"
    module = "accelerate.data_loader"

    def owns(self, loader: object) -> bool:
        return any(is_a(loader, self.module, name) for name in _WRAPPERS)

    def describe(self, loader: Any) -> LoaderFacts:
        facts = super().describe(loader)
        dispatches = is_a(loader, self.module, "DataLoaderDispatcher")
        return facts._replace(prefetched=facts.prefetched + 1, dispatches=dispatches)

    def hook(self, module: Any, audit: Audit) -> None:
        for name in _WRAPPERS:
            self._route_iter(getattr(module, name), audit)

    def begin_epoch(self, loader: Any, audit: Audit) -> Epoch:
        inner = vars(loader).get("base_dataloader", loader)
        return audit.begin_epoch(audit.creations.key_of(inner), audit.creations.of(inner), self.describe(loader), inner)

    def _route_iter(self, cls: Any, audit: Audit) -> None:
        original = cls.__iter__

        @functools.wraps(original)
        def __iter__(loader: Any) -> Iterator[Any]:
            epoch = None
            if not audit.is_nested:
                with audit.session.own_work(HOOKS):
                    epoch = self.begin_epoch(loader, audit)
            yield from original(loader) if epoch is None else audited(audit, epoch, original(loader))

        cls.__iter__ = __iter__
