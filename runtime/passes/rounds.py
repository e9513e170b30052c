"""Notice that a small stream with no end has gone round several times, so that drawing on can stop."""

from __future__ import annotations

import statistics
from typing import Any

from ..samples.digests import WIDTH, digest_column
from ..samples.walk import rows_of_batch

_MARKED_ROWS, _MAX_ROWS = 64, 50_000
_ROUNDS = 4


class Rounds:
    def __init__(self, batch_size: int | None) -> None:
        self._batch_size, self._rows = batch_size, 0
        self._times_seen: dict[bytes, int] = {}
        """For the first few distinct rows."""
        self.has_gone_round = False

    def see(self, batch: Any) -> None:
        if self._rows > _MAX_ROWS:
            return
        rows = rows_of_batch(batch, self._batch_size)
        columns = [digest_column(column) for column in rows.columns.values()]
        for start in range(0, rows.size * WIDTH, WIDTH):
            row = b"".join(column[start : start + WIDTH] for column in columns)
            if row in self._times_seen or self._rows < _MARKED_ROWS:
                self._times_seen[row] = self._times_seen.get(row, 0) + 1
        self._rows += rows.size
        self.has_gone_round = statistics.median_low(self._times_seen.values() or [0]) > _ROUNDS
