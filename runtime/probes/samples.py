"""Digests of the samples that each worker and rank fetches, and of the order in which they are asked for."""

from __future__ import annotations

from .. import board
from ..inspection.digests import digest, digests
from ..session import rank
from .probe import Fetch, Probe

_MAX_SAMPLES = 2048
_ORDER_LENGTH = 12


class Samples(Probe):
    checks = ("duplicate-samples",)

    def install(self) -> None:
        self._recorded = 0
        self._indices: list[object] = []

    def fetched(self, fetch: Fetch) -> None:
        if fetch.number == 1:
            self._recorded, self._indices = 0, []
        label = self.suite.label()
        if not fetch.iterable and len(self._indices) < _ORDER_LENGTH and not label.get("worker"):
            self._indices += fetch.indices if isinstance(fetch.indices, list) else [fetch.indices]
            if len(self._indices) >= _ORDER_LENGTH:
                self.log.write("order", digest=digest(repr(self._indices).encode()), **label)
        compared = rank()[1] > 1 or (fetch.iterable and label.get("workers", 0) > 1)
        if compared and self.session.board[board.PASS] <= 1 and self._recorded < _MAX_SAMPLES:
            self._recorded += len(fetch.samples)
            pairs = [digests(sample) for sample in fetch.samples[:_MAX_SAMPLES]]
            self.log.write("samples", digests=pairs, iterable=fetch.iterable, exhausted=fetch.exhausted, **label)
