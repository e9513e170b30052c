"""One iteration over a loader. Every batch that the loop receives passes through here, and so into the ledger."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter
from typing import Any

from ..events.run import EpochEnded
from ..events.samples import Source
from ..events.timing import FirstBatch
from ..inspection.reach import is_a
from ..plan import LEDGER
from ..samples.recorder import Recorder
from ..samples.walk import Rows, rows_of_batch
from ..session import Session
from ..timing.replay import ReplayCache

_ANNOUNCED = 50


class Epoch:
    def __init__(
        self, session: Session, number: int, length: int | None, is_recorded: bool, batch_size: int | None = None
    ) -> None:
        self._session, self.number, self.length, self.batch_size = session, number, length, batch_size
        self.reader = session.reader
        self.began, self._own_seconds = perf_counter(), session.own_seconds
        self.drawn = 0
        self.seconds = 0.0
        """From its start to its end, once it has ended."""
        self.was_read = self.has_ended = self.ran_out = False
        self.ahead, self.owed = ReplayCache(), 0
        """Batches that were drawn ahead for replay, and how many the consumer has still to get."""
        self.stop_is_due = False
        """The loader ran out while batches were still owed."""
        self.can_draw_ahead = True
        """False where the loop says which batch it wants."""
        self.was_abandoned = False
        self.recorder: Recorder | None = None
        if is_recorded and LEDGER in session.plan.probes:
            self.recorder = Recorder(session, Source.LOOP, self.reader, number)
        self.has_inner_loader = self._has_own_rows = False

    def draw(self, fetch: Callable[[], Any], traced: bool = False) -> Any:
        session, self.was_read = self._session, True
        try:
            batch = session.pull(fetch)
        except StopIteration:
            if self.recorder and not self.ran_out:
                session.record(self.recorder.write, True)
            self.ran_out = True
            session.deliveries.clear()
            self.end(complete=True)
            raise
        self.drawn += 1
        if self.drawn == 1 and self.number <= _ANNOUNCED and not self.has_ended:
            session.log.write(FirstBatch(self._elapsed(), traced))
        if self.recorder:
            session.record(self._record, self.recorder, batch)
        else:
            session.deliveries.clear()
        return batch

    def _record(self, recorder: Recorder, batch: Any) -> None:
        delivered, self._session.deliveries = self._session.deliveries, []
        self.has_inner_loader |= bool(delivered)
        if delivered and delivered[-1][1] == id(batch) and not self._has_own_rows:
            # The fetch has recorded this very batch. Any that came before it were skipped.
            rows, delivered = Rows(0, {}), delivered[-1:]
        else:
            rows, self._has_own_rows = rows_of_batch(batch, self.batch_size), True
        if self.has_inner_loader:
            # Copying from a device is slow, and the fetches have shown these samples.
            on_cpu = {path: column for path, column in rows.columns.items() if not _is_on_device(column)}
            rows = Rows(rows.size, on_cpu)
        recorder.add(rows, deliveries=[delivery for delivery, _ in delivered])
        if self.drawn == self.length:
            recorder.write(ended=True)  # Lightning counts, and never asks for the batch after the last.

    def _elapsed(self) -> float:
        return perf_counter() - self.began - (self._session.own_seconds - self._own_seconds)

    def abandon(self) -> None:
        """Whatever else is drawn from it reaches neither the loop nor the ledger."""
        if self.recorder:
            self._session.record(self.recorder.write)
        self.recorder, self.was_abandoned = None, True
        self.end(complete=False)

    def end(self, complete: bool) -> None:
        if self.has_ended:
            return
        self.has_ended, self.seconds = True, self._elapsed()
        if self.number <= _ANNOUNCED:
            ended = EpochEnded(self.drawn, complete, self.length, self.seconds, self.number, reader=self.reader)
            self._session.log.write(ended)


def _is_on_device(column: Any) -> bool:
    return is_a(column, "torch", "Tensor") and not column.is_cpu
