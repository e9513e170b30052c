"""torchdata's `nodes.Loader`."""

from __future__ import annotations

import sys
import weakref
from typing import Any

from ..inspection.reach import is_a
from ..passes.epoch import Epoch
from .data_loader import route_next
from .family import Audit, Family, call_before


class Nodes(Family):
    name = "nodes"
    module = "torchdata.nodes.loader"

    def owns(self, loader: object) -> bool:
        return is_a(loader, self.module, "Loader")

    def hook(self, module: Any, audit: Audit) -> None:
        epochs: weakref.WeakKeyDictionary[Any, Epoch] = weakref.WeakKeyDictionary()

        def made(loader: Any, *args: Any, **kwargs: Any) -> None:
            audit.creations.note(loader, None, sys._getframe())

        def reset(iterator: Any, *args: Any, **kwargs: Any) -> None:
            if not audit.is_nested:
                epochs[iterator] = self.begin_epoch(iterator.loader, audit)

        call_before(module.Loader, "__init__", made, audit.session)
        call_before(module.LoaderIterator, "reset", reset, audit.session)
        route_next(module.LoaderIterator, epochs, audit)
