"""Batches drawn under the probes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..passes.epoch import Epoch
from .probe_set import ProbeSet


class ChecksPass:
    def __init__(self, probes: ProbeSet) -> None:
        self._probes = probes
        self.batches = 0

    def next(self, epoch: Epoch, fetch: Callable[[], Any]) -> Any:
        batch = epoch.draw(fetch, traced=True)
        self.batches += 1
        self._probes.received(batch, epoch.batch_size)
        return batch
