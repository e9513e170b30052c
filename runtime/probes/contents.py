"""What each batch holds as the loop receives it, and as the model is given it."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from ..contents.summaries import Summaries
from ..events.contents import BatchSeen, ModelFed
from ..samples.walk import Rows, rows_of_batch
from .probe import Probe

_MAX_BATCHES, _MAX_MODEL_CALLS = 256, 64


class Contents(Probe):
    def install(self) -> None:
        self.forked()
        self.context.model_calls.listeners.append(self._model_called)

    def forked(self) -> None:
        shows_samples = self.session.plan.shows_samples
        self._summaries: dict[tuple[str, str], Summaries] = defaultdict(lambda: Summaries(shows_samples))
        self._unused_rows = 0
        """Of the latest batch, until a model is given as many."""

    def received(self, batch: Any, rows: Rows) -> None:
        summaries = self._summaries[self.session.reader.loader, ""]
        if summaries.batches < _MAX_BATCHES and rows.size:
            self.log.write(BatchSeen(rows.size, summaries.of(rows)))
            self._unused_rows = rows.size

    def _model_called(self, model: str, inputs: dict[str, Any]) -> None:
        summaries = self._summaries[self.session.reader.loader, model]
        if not self._unused_rows or summaries.batches >= _MAX_MODEL_CALLS:
            return
        with self.session.own_work(type(self).__name__):
            rows = rows_of_batch(inputs, self._unused_rows)
            if rows.size == self._unused_rows:
                self._unused_rows = 0
                self.log.write(ModelFed(model, rows.size, summaries.of(rows)))
