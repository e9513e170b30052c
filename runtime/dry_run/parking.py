"""A fork is parked as a DataLoader begins its first epoch, and works only when the run has been measured.

So it sees the sampler and the dataset as they were then, and whatever it sets off can no longer disturb the run.
"""

from __future__ import annotations

import itertools
import mmap
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any

from ..families.creations import Creations
from ..origins import Stack
from ..session import DRY_RUN, Session
from ..tracing.tracer import Tracer
from . import forks
from .orders import Orders
from .tasks import SAMPLER_SECONDS, DryRun

MAX_PARKED = 4
_CELLS = 1 + len(Orders._fields)
"""The first lets the fork go, and the others hold its orders."""


class DryRuns:
    def __init__(self, session: Session, creations: Creations, tracer: Tracer) -> None:
        self._session, self._creations, self._tracer = session, creations, tracer
        self._parked: dict[tuple[Stack, str], tuple[int, memoryview[float]]] = {}
        session.on_fork.append(self._parked.clear)

    def park(self, loader: Any, sampled: tuple[Any, Iterator[Any]] | None = None) -> None:
        """`sampled` is a map-style loader's first index, and its sampler's iterator."""
        session = self._session
        key = self._creations.of(loader), session.reader.loader
        waiting = sum(not cells[0] for _, cells in self._parked.values())
        if key in self._parked or waiting >= MAX_PARKED or session.is_helper or not session.plan.tasks:
            return
        cells, parent = memoryview(mmap.mmap(-1, 8 * _CELLS)).cast("d"), os.getpid()

        def wait_and_work() -> None:
            self._tracer.stop()
            while not cells[0]:
                if os.getppid() != parent:
                    return
                time.sleep(0.02)
            indices = itertools.chain([sampled[0]], sampled[1]) if sampled else None
            DryRun(session, loader, indices, Orders(*cells[1:])).run()

        with self._tracer.switched(on=False), session.own_work(DRY_RUN):
            self._parked[key] = forks.fork(session, wait_and_work), cells

    def run(self, orders: Mapping[str, Orders]) -> None:
        """Takes the orders by the key of the audited loader."""
        waiting = []
        for (_, loader), (pid, cells) in self._parked.items():
            if not cells[0]:
                for position, value in enumerate(orders.get(loader, Orders(0, 0, False)), start=1):
                    cells[position] = value
                cells[0] = 1
                waiting.append(pid)
        forks.wait_for(self._session, waiting, 10 * SAMPLER_SECONDS)
