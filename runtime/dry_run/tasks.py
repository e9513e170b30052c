"""A fork is parked as a DataLoader begins its first epoch, and works only when the run has been measured.

So it sees the sampler and the dataset as they were then, and whatever it sets off can no longer disturb the run.
"""

from __future__ import annotations

import contextlib
import functools
import mmap
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from ..events.dry_run import DryRunEnded
from ..families.creations import Creations
from ..inspection.description import has_fork_context
from ..inspection.digests import digest_sample
from ..inspection.generators import PinnedStream, global_generators, state_digest
from ..inspection.reach import is_a
from ..origins import Stack, describe_error
from ..session import Session
from ..tracing.tracer import Tracer
from . import contents, forks, indices, mutation, pickling

_MAX_SURVEYS = 4
_READING_SECONDS, _SAMPLER_SECONDS, _PICKLING_SECONDS, _GRACE = 2.0, 30.0, 10.0, 3.0
_TRIAL_SAMPLES = 64
_SECONDS, _COMPARES = range(2)


class DryRuns:
    def __init__(self, session: Session, creations: Creations, tracer: Tracer) -> None:
        self._session, self._creations, self._tracer = session, creations, tracer
        self._parked: dict[tuple[Stack, str], int] = {}
        self._orders: memoryview[float] | None = None
        session.on_fork.append(self._forked)

    def _forked(self) -> None:
        self._parked, self._orders = {}, None

    def park(self, loader: Any, indices_from: tuple[Any, Iterator[Any]] | None = None) -> None:
        session = self._session
        key = self._creations.of(loader), session.reader.loader
        if key in self._parked or len(self._parked) >= _MAX_SURVEYS or session.is_helper:
            return
        self._orders = orders = self._orders or memoryview(mmap.mmap(-1, 16)).cast("d")
        parent = os.getpid()

        def wait_and_work() -> None:
            self._tracer.stop()
            while not orders[_SECONDS]:
                if os.getppid() != parent:
                    return
                time.sleep(0.02)
            _Survey(session, loader, indices_from, orders[_SECONDS], bool(orders[_COMPARES])).run()

        with self._tracer.switched(on=False), session.own_work("survey"):
            self._parked[key] = forks.fork(session, wait_and_work)

    def run(self, epoch_seconds: float, compares: bool) -> None:
        """`epoch_seconds` is what a whole epoch took, if one ended. `compares` is with other ranks."""
        if self._orders is not None and not self._orders[_SECONDS]:
            self._orders[_COMPARES] = compares
            self._orders[_SECONDS] = _READING_SECONDS + min(epoch_seconds, 10 * _READING_SECONDS)
            forks.wait_for(self._session, self._parked.values(), 10 * _SAMPLER_SECONDS)


class _Survey:
    def __init__(
        self, session: Session, loader: Any, indices_from: tuple[Any, Any] | None, seconds: float, compares: bool
    ) -> None:
        self._session, self._log, self._loader = session, session.log, loader
        self._indices_from, self._seconds, self._compares = indices_from, seconds, compares

    def run(self) -> None:
        loader, is_rank = self._loader, self._session.plan.stage == "ranks"
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        sys.modules["torch"].set_num_threads(1)  # OpenMP's threads are gone in a fork.
        if loader.num_workers and not has_fork_context(loader) and not is_rank:
            self._task("pickling", _PICKLING_SECONDS, lambda: pickling.try_pickling(loader, self._log))
        if self._indices_from is None:
            return self._read_stream()
        with _one_rank_at_a_time(self._session.folder):
            self._task("sampler", _SAMPLER_SECONDS, self._ask_sampler)
        can_read = is_rank or self._task("mutation", self._seconds, self._find_drift)
        if can_read and self._compares:
            self._task("contents", self._seconds, self._read_by_index)
        return None

    def _task(self, name: str, seconds: float, *parts: Callable[[], object]) -> bool:
        """Each part runs in a fork of its own, so that none changes what another sees."""

        def work(part: Callable[[], object]) -> None:
            try:
                part()
            except BaseException as error:
                self._log.write(DryRunEnded(name, describe_error(error, with_ours=True).last_line))
            else:
                self._log.write(DryRunEnded(name))

        pids = [forks.fork(self._session, functools.partial(work, part)) for part in parts]
        if not (in_time := forks.wait_for(self._session, pids, seconds + _GRACE)):
            self._log.write(DryRunEnded(name, f"it took over {seconds + _GRACE:.0f} s"))
        return in_time

    def _batches(self) -> Iterator[list[Any]]:
        assert self._indices_from
        return indices.index_batches(self._loader, *self._indices_from)

    def _ask_sampler(self) -> None:
        self._log.write(indices.ask_sampler(self._loader, self._batches(), _SAMPLER_SECONDS))

    def _as_worker(self) -> None:
        if self._loader.num_workers:
            forks.become_worker(self._loader, 0, self._loader.num_workers)

    def _find_drift(self) -> None:
        self._as_worker()
        if drift := mutation.find_drift(self._loader, self._seconds / 2):
            self._log.write(drift)

    def _read_by_index(self) -> None:
        # The sampler may draw from the generators that a worker reseeds.
        batches = [batch for batch, _ in zip(self._batches(), range(contents.MAX_READ + 1), strict=False)]
        self._as_worker()
        self._log.write(contents.fingerprint(self._loader.dataset))
        contents.record(self._log, contents.read_by_index(self._loader, iter(batches)), True, self._seconds)

    def _read_stream(self) -> None:
        workers = self._loader.num_workers
        if is_a(self._loader.dataset, "torch.utils.data", "IterDataPipe"):
            return  # torch itself shards those, as it starts each worker.
        if workers > 1 or self._compares or self._session.plan.trial == "data":
            readers = range(workers) if workers else [None]
            for is_pinned in (False, True):
                parts = (functools.partial(self._read_share, each, workers, is_pinned) for each in readers)
                if not self._task("stream", self._seconds, *parts):
                    break
        if workers < 2 and self._session.plan.stage != "ranks":
            parts = (functools.partial(self._read_share, each, 2, False, _TRIAL_SAMPLES) for each in range(2))
            self._task("more-workers", _READING_SECONDS / 2, *parts)

    def _read_share(self, worker: int | None, workers: int, is_pinned: bool, most: int = contents.MAX_READ) -> None:
        self._session.reader = self._session.reader._replace(worker=worker, workers=workers)
        if worker is not None:
            forks.become_worker(self._loader, worker, workers)
        stream = iter(self._loader.dataset)
        samples = map(digest_sample, _while_it_draws(stream) if is_pinned else stream)
        seconds = self._seconds if most == contents.MAX_READ else _READING_SECONDS / 2
        with contextlib.suppress(_DrawsNothing):
            contents.record(self._log, samples, is_pinned, seconds, most)


class _DrawsNothing(Exception):
    """Pinning would change nothing."""


def _while_it_draws(stream: Iterator[Any]) -> Iterator[Any]:
    """The stream, pinned from its third sample on, if its second draws from a global generator."""
    first = [sample for _, sample in zip(range(1), stream, strict=False)]
    before = [state_digest(each) for each in global_generators().values()]
    first += [sample for _, sample in zip(range(1), stream, strict=False)]
    if len(first) == 2 and before == [state_digest(each) for each in global_generators().values()]:
        raise _DrawsNothing
    yield from first
    yield from PinnedStream(stream, has_begun=True)


@contextlib.contextmanager
def _one_rank_at_a_time(folder: str) -> Iterator[None]:
    """Walking a list of indices copies its pages."""
    import fcntl

    with open(os.path.join(folder, "plan.json"), "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
