"""Batches drawn under the probes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..events.run import LoaderFacts
from ..events.samples import Delivered
from ..inspection.digests import digest_rows
from ..probes.probe_set import ProbeSet
from ..probes.samples import COMPARED_EPOCHS, MAX_SAMPLES
from .epoch import Epoch


class ChecksPass:
    def __init__(self, probes: ProbeSet, facts: LoaderFacts) -> None:
        self._probes, self._session = probes, probes.session
        self._digests = facts.family not in ("DataLoader", "accelerate")
        self.batches = self._rows = 0

    def next(self, epoch: Epoch, fetch: Callable[[], Any]) -> Any:
        batch = epoch.draw(fetch, traced=True)
        self.batches += 1
        if epoch.drawn == 1:
            self._rows = 0
        if self._digests and epoch.number <= COMPARED_EPOCHS and self._rows < MAX_SAMPLES:
            with self._probes.tracer.switched(on=False), self._session.own_work("Samples"):
                rows = digest_rows(batch)
                self._rows += len(rows)
                self._session.log.write(Delivered(epoch.number, rows))
        return batch
