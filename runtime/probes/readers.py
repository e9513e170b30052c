"""What a DataLoader's settings promise, and what each of its readers is given."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from ..events.log import Tally
from ..events.samples import IdentityAsked, IterationStarted
from ..families.fetching import Fetch
from ..inspection.description import beneath_subsets, has_fork_context, is_stream, length_of, stream_beneath_ranks
from ..inspection.samplers import describe_sampler
from ..inspection.syntax import loop_around
from ..origins import is_through_torch, stack_of
from ..samples.shards import record_shards
from .probe import Probe


class Readers(Probe):
    def install(self) -> None:
        self._asked = Tally(self.log)
        self.tracer.on_call("_utils/worker.py", "get_worker_info", self._identity_asked)

    def forked(self) -> None:
        self._asked.clear()

    def _identity_asked(self, frame: FrameType) -> None:
        if frame.f_back and not is_through_torch(frame.f_back):
            self._asked.add(self.session.reader.data_loader, lambda: IdentityAsked(stack_of(frame)))

    def iteration_starts(self, loader: Any) -> None:
        started = IterationStarted(
            made=self.context.creations.of(loader),
            workers=int(loader.num_workers),
            is_stream=is_stream(loader.dataset),
            persistent=bool(loader.persistent_workers),
            prefetch_factor=None if loader.prefetch_factor is None else int(loader.prefetch_factor),
            pin_memory=bool(loader.pin_memory),
            has_init_fn=loader.worker_init_fn is not None,
            is_forked=has_fork_context(loader),
            size=None,
            sampler=describe_sampler(loader),
            loop=loop_around(sys._getframe()),
            dataset_id=id(loader.dataset),
            is_dealt_to_ranks=stream_beneath_ranks(loader.dataset) is not loader.dataset,
        )
        if not started.is_stream:
            started.size, started.whole_size = length_of(loader.dataset), length_of(beneath_subsets(loader.dataset)[0])
        self.log.write(started)

    def fetched(self, fetch: Fetch) -> None:
        reading = fetch.reading
        if reading.is_stream and reading.fetches == 1 and reading.reader.epoch <= self.session.plan.recorded_epochs:
            record_shards(self.session, fetch.fetcher.dataset_iter, reading.reader, 0)
