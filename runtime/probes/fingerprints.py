"""For `tune`: what a few fixed indices give, in each worker and epoch."""

from __future__ import annotations

import dataclasses

from ..dry_run.contents import fingerprint
from ..families.fetching import Fetch
from .probe import Probe
from .samples import COMPARED_EPOCHS


class Fingerprints(Probe):
    def fetched(self, fetch: Fetch) -> None:
        reading = fetch.reading
        is_first = reading.fetches == 1 and reading.reader.epoch <= COMPARED_EPOCHS
        if (
            self.session.plan.trial == "data"
            and is_first
            and not reading.is_stream
            and hasattr(reading.dataset, "__len__")
        ):
            self.log.write(dataclasses.replace(fingerprint(reading.dataset), is_live=True))
