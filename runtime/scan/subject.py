"""What a scan reads of a loader, and how."""

from __future__ import annotations

import multiprocessing
from collections.abc import Sequence
from typing import Any

from ..events.scan import ScanEnding
from ..inspection.description import as_integer, inner_data_loader, is_stream, length_of
from ..plan import LEDGER
from ..session import Session
from .bounds import Bound

_MAX_KEYS = 2**24


class Subject:
    def __init__(self, session: Session, loader: Any, has_splits: bool) -> None:
        self.data_loader = inner = inner_data_loader(loader)
        self.is_recorded = has_splits and inner is not None and LEDGER in session.plan.probes
        self.dataset = loader if inner is None else inner.dataset
        self.workers = 0 if inner is None else int(inner.num_workers)
        self.may_be_batch = inner is None or inner.batch_sampler is None
        self.keys: Sequence[Any] | None = None
        """None for a stream."""
        self.ending = ScanEnding.COMPLETE
        """That of the sampler, where the keys are its own."""
        size = length_of(self.dataset)
        if inner is None:
            self.keys = range(size) if size is not None and hasattr(type(loader), "__getitem__") else None
        elif not is_stream(self.dataset):
            self.keys = range(size) if size is not None and self._takes_indices() else self._sampler_keys(session)
        self.size = size if self.keys is None else len(self.keys)

    @property
    def forks(self) -> bool:
        """Only a loader that forks shows that its dataset can bear a fork."""
        if not self.workers:
            return False
        context = self.data_loader.multiprocessing_context or multiprocessing
        method = context.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
        return bool(method == "fork")

    def _keys_of(self, index: Any) -> list[Any]:
        return [index] if self.data_loader.batch_sampler is None else list(index)

    def _takes_indices(self) -> bool:
        first = next(iter(self.data_loader._index_sampler), None)
        return first is None or all(as_integer(key) is not None for key in self._keys_of(first))

    def _sampler_keys(self, session: Session) -> list[Any]:
        sampler = self.data_loader._index_sampler
        is_sized, bound = length_of(sampler) is not None, Bound(session.plan.timeout / 10, None)
        keys: list[Any] = []
        for index in sampler:
            session.beat()
            for key in self._keys_of(index):
                keys.append(key)
                ending = None if is_sized else bound.passed(key)
                if ending or len(keys) >= _MAX_KEYS:
                    self.ending = ending or ScanEnding.OUT_OF_TIME
                    return keys[: len(keys) - bound.repeats_in_a_row]
        return keys
