"""When to stop reading a stream or a sampler that may have no end."""

from __future__ import annotations

import time
from typing import Any

from ..events.scan import ScanEnding
from ..samples.digests import digest_of

_TIMEOUTS, _TIMEOUTS_IF_ENDLESS = 10, 0.5
_FEWEST_REPEATS, _FEWEST_KINDS, _MAX_REMEMBERED = 512, 2, 2**20


class Bound:
    def __init__(self, timeout: float, promised: int | None) -> None:
        """No clock stops it before the `promised` number of items."""
        self._began, self._timeout, self._promised = time.monotonic(), timeout, promised or 0
        self._seen: set[bytes] = set()
        self._count = self.repeats_in_a_row = 0
        self.is_endless = False
        """Its code shows that it has no end."""

    def passed(self, item: Any) -> ScanEnding | None:
        self._count += 1
        if len(self._seen) < _MAX_REMEMBERED:
            digest = digest_of(item)
            self.repeats_in_a_row = self.repeats_in_a_row + 1 if digest in self._seen else 0
            self._seen.add(digest)
        if self._count <= self._promised:
            return None
        may_go_round = self.is_endless or len(self._seen) >= _FEWEST_KINDS
        if may_go_round and self.repeats_in_a_row >= max(_FEWEST_REPEATS, len(self._seen) // 4):
            return ScanEnding.WENT_ROUND
        allowed = self._timeout * (_TIMEOUTS_IF_ENDLESS if self.is_endless else _TIMEOUTS)
        return ScanEnding.OUT_OF_TIME if time.monotonic() - self._began > allowed else None
