"""What each reader of a DataLoader is given, and what it fetches."""

from __future__ import annotations

import sys
import weakref
from types import FrameType
from typing import Any

from ..events.log import Tally
from ..events.samples import Fetched, IdentityAsked, Indices, IterationStarted, ShardsGiven
from ..families.fetching import Fetch, Reading
from ..inspection.description import describe_sampler, has_fork_context, is_stream, length_of
from ..inspection.digests import digest, digest_sample
from ..inspection.shards import shards_in_progress
from ..inspection.syntax import loop_around
from ..origins import is_through_torch, stack_of
from .probe import Probe

MAX_SAMPLES = 50_000
COMPARED_EPOCHS = 3
_START = 32


class Samples(Probe):
    def install(self) -> None:
        self._asked = Tally(self.log)
        self._starts: weakref.WeakKeyDictionary[Reading, tuple[list[Any], Indices]] = weakref.WeakKeyDictionary()
        self.tracer.on_call("_utils/worker.py", "get_worker_info", self._identity_asked)

    def forked(self) -> None:
        self._asked.clear()

    def _identity_asked(self, frame: FrameType) -> None:
        if frame.f_back and not is_through_torch(frame.f_back):
            self._asked.add(self.session.reader.data_loader, lambda: IdentityAsked(stack_of(frame)))

    def iteration_starts(self, loader: Any) -> None:
        self.log.write(
            IterationStarted(
                made=self.context.creations.of(loader),
                workers=loader.num_workers,
                is_stream=is_stream(loader.dataset),
                persistent=bool(loader.persistent_workers),
                prefetch_factor=loader.prefetch_factor,
                pin_memory=bool(loader.pin_memory),
                has_init_fn=loader.worker_init_fn is not None,
                is_forked=has_fork_context(loader),
                size=None if is_stream(loader.dataset) else length_of(loader.dataset),
                sampler=describe_sampler(loader),
                loop=loop_around(sys._getframe()),
            )
        )

    def fetched(self, fetch: Fetch) -> None:
        reading = fetch.reading
        if reading.reader.epoch > COMPARED_EPOCHS or reading.samples > MAX_SAMPLES:
            return
        if reading.is_stream:
            exhausted = not fetch.samples or bool(fetch.fetcher.ended)
            self.log.write(Fetched([digest_sample(each) for each in fetch.samples], exhausted))
            if reading.fetches == 1:
                names, endless = shards_in_progress(fetch.fetcher.dataset_iter)
                digests = [digest(each.encode(errors="replace")) for each in names]
                self.log.write(ShardsGiven(digests, "".join(names[:1]), endless))
        elif not reading.reader.worker:
            indices, event = self._starts.setdefault(reading, ([], Indices("", [])))
            if len(indices) < _START:
                indices += fetch.indices
                event.samples += [digest_sample(each) for each in fetch.samples[:_START]]
                event.digest = digest(repr(indices[:12]).encode()) if len(indices) >= 12 else ""
                self.log.revise(event)
