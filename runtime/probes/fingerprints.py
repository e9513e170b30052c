"""For `tune`: what a few fixed indices give, in each worker and epoch."""

from __future__ import annotations

from ..dry_run.reading import read_fixed_indices
from ..families.fetching import Fetch
from .probe import Probe


class Fingerprints(Probe):
    def fetched(self, fetch: Fetch) -> None:
        reading = fetch.reading
        is_first = reading.fetches == 1 and reading.reader.epoch <= self.session.plan.recorded_epochs
        if is_first and not reading.is_stream:
            read_fixed_indices(self.session, reading.dataset, reading.reader)
