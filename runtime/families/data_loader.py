"""torch's DataLoader and its subclasses, and a wrapper that holds one."""

from __future__ import annotations

import functools
import weakref
from typing import Any

from ..events.run import LoaderFacts
from ..inspection.description import as_integer, inner_data_loader, is_data_loader, is_stream
from ..passes.epoch import Epoch
from ..session import Session
from .family import Audit, Family, call_before


class DataLoaders(Family):
    name = "DataLoader"
    module = "torch.utils.data.dataloader"

    def owns(self, loader: object) -> bool:
        return is_data_loader(loader)

    def describe(self, loader: Any) -> LoaderFacts:
        inner = inner_data_loader(loader)
        workers, batch_size = int(inner.num_workers), None
        if inner.batch_sampler is not None:
            batch_size = as_integer(inner.batch_size or getattr(inner.batch_sampler, "batch_size", None)) or 0
        facts = super().describe(loader)
        return facts._replace(
            workers=workers,
            prefetched=workers * int(inner.prefetch_factor or 0),
            persistent=bool(inner.persistent_workers),
            is_stream=is_stream(inner.dataset),
            batch_size=batch_size,
        )

    def hook(self, module: Any, audit: Audit) -> None:
        """At the iterator, which a subclass cannot get round."""
        epochs: weakref.WeakKeyDictionary[Any, Epoch] = weakref.WeakKeyDictionary()

        def begin(iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
            if not audit.is_nested:
                epochs[iterator] = self.begin_epoch(loader, audit)

        on_each_epoch(module, begin, audit.session)
        route_next(module._BaseDataLoaderIter, epochs, audit)


class Wrappers(DataLoaders):
    name = "wrapper"
    module = ""

    def owns(self, loader: object) -> bool:
        return inner_data_loader(loader) is not None


def on_each_epoch(module: Any, action: Any, session: Session) -> None:
    def reset(iterator: Any, loader: Any, first_iter: bool = False) -> None:
        if not first_iter:
            action(iterator, loader)

    call_before(module._BaseDataLoaderIter, "__init__", action, session)
    call_before(module._BaseDataLoaderIter, "_reset", reset, session)


def route_next(cls: Any, epochs: weakref.WeakKeyDictionary[Any, Epoch], audit: Audit) -> None:
    original = cls.__next__

    @functools.wraps(original)
    def __next__(iterator: Any) -> Any:
        if audit.is_nested or (epoch := epochs.get(iterator)) is None:
            return original(iterator)
        return audit.next(epoch, lambda: original(iterator))

    cls.__next__ = __next__
