"""All the probes of one process, and the moments at which they are called."""

from __future__ import annotations

import contextlib
import gc
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from typing import Any

from .. import shared_flags
from ..dry_run.parking import DryRuns
from ..events.resources import ResourceSnapshot
from ..events.run import ChecksRan, TracerLost
from ..events.samples import ReaderStarted
from ..families.creations import Creations
from ..families.fetching import Fetch, Reading
from ..inspection.description import is_stream
from ..inspection.descriptors import Openings
from ..inspection.reach import reachable
from ..origins import USER, locate
from ..plan import Pass
from ..samples.walk import rows_of_batch
from ..session import HOOKS, TRACER, Session, worker_info
from ..tracing.choice import hide_from_dynamo, make_tracer
from ..tracing.model_calls import ModelCalls
from .probe import Context, Probe
from .registry import PROBES

_SNAPSHOT_SPACING = 1.2


class ProbeSet:
    def __init__(self, session: Session, creations: Creations) -> None:
        self.session = session
        self.tracer = make_tracer(self._failed)
        self.dry_runs = DryRuns(session, creations, self.tracer)
        self.target: Callable[[], object] = lambda: None
        self._latest: Callable[[], Any] = lambda: None
        self._worker_reading: Reading | None = None
        self._user_calls = self._last_tick = 0
        self._next_snapshot = 1.0
        self._is_lost = self._has_rested = False
        self._paused = threading.local()
        self.model_calls = ModelCalls(session, self.tracer)
        context = Context(session, self.tracer, creations, Openings(session), self.model_calls, self._roots)
        self._probes: list[Probe] = []
        for name, probe in PROBES.items():
            if name in session.plan.probes:
                with session.own_work(name):
                    self._probes.append(probe(context))
        self.tracer.on_user_call = self._user_called
        session.on_fork.append(self._forked)
        session.on_flush.append(self._flush)
        session.imports.hook("torch._dynamo.eval_frame", self._hide_from_dynamo)
        if not session.plan.is_command:
            # Collections then skip torch's own objects: they are quick, and dirty no pages in a worker.
            session.imports.hook("torch", lambda torch: gc.freeze())

    def _hide_from_dynamo(self, eval_frame: Any) -> None:
        with self.session.own_work(TRACER):
            hide_from_dynamo(eval_frame)

    def start(self) -> None:
        if not self.tracer.active:
            self.session.imports.around = self._around_import
            self._each("library_imported", "")  # A test has imported torch before we start.
            self.tracer.start()

    def stop(self) -> None:
        if self.tracer.active:
            self._check_tracer()
            self.session.imports.around = None
            self.tracer.stop()
            self._each("flush")

    def _roots(self) -> dict[str, object]:
        """The main process looks them up each time, so that we keep no loader alive."""
        holder = self._worker_reading or self._latest()
        inner = {"dataset": holder.dataset, "collate_fn": holder.collate_fn} if holder is not None else {}
        return inner if self._worker_reading else {**inner, "loader": self.target()}

    def _each(self, method: str, *arguments: Any) -> list[Any]:
        results = []
        with self.tracer.switched(on=False):
            for probe in self._probes:
                try:  # Not `own_work`, which would cost more than most probes do for a batch.
                    results.append(getattr(probe, method)(*arguments))
                except Exception as error:
                    self.session.fail(type(probe).__name__, error)
        return results

    def _failed(self, hook: Callable[..., Any], error: Exception) -> None:
        owner = getattr(hook, "__self__", None)
        self.session.fail(type(owner).__name__ if owner in self._probes else TRACER, error)

    def _around_import(self, spec: ModuleSpec) -> contextlib.AbstractContextManager[None] | None:
        is_users, paused = locate(spec.origin or "<>")[1] == USER, getattr(self._paused, "value", False)
        return self._importing(spec.name, pause=not is_users) if is_users == paused else None

    @contextlib.contextmanager
    def _importing(self, name: str, pause: bool) -> Iterator[None]:
        """Tracing would double the time that a library takes to import."""
        self._paused.value = pause
        try:
            with self.tracer.switched(on=not pause):
                yield
        finally:
            self._paused.value = not pause
        if pause:
            self._each("library_imported", name)

    def _forked(self) -> None:
        self._user_calls = self._last_tick = 0
        self._next_snapshot, self._worker_reading = 1, None
        self.tracer.forked()
        self._each("forked")

    def _flush(self) -> None:
        if self.session.is_helper and self.tracer.active and self._last_tick:
            self.snapshot("tick", self._last_tick)
            if self.session.flags[shared_flags.ROUND] <= 1 and Pass.BREAKS in self.session.plan.passes:
                self.compare("worker")
        self._each("flush")

    def iteration_starts(self, loader: Any) -> None:
        self._latest, began = weakref.ref(loader), time.perf_counter()
        if self.session.mode != shared_flags.FIXED_SEED:
            self._each("iteration_starts", loader)
        self.session.own_seconds += time.perf_counter() - began
        if is_stream(loader.dataset) and self.tracer.active:
            self.dry_runs.park(loader)

    def first_index(self, loader: Any, index: Any, rest: Any) -> None:
        if not is_stream(loader.dataset) and self.tracer.active:
            self.dry_runs.park(loader, (index, rest))

    def reading_starts(self, reading: Reading) -> None:
        is_worker = reading.reader.worker is not None
        if self.session.mode != shared_flags.CHECKING:
            return self.rest() if is_worker else None
        if is_worker and self._has_rested:
            self.start()
        with self.tracer.switched(on=False), self.session.own_work(HOOKS):
            held = list(reachable({"dataset": reading.dataset, "collate_fn": reading.collate_fn}))
            self._each("reading_starts", reading, held)
        self.session.log.write(ReaderStarted())
        if is_worker:
            self._worker_reading = reading
            self.snapshot("epoch")
        else:
            self._latest = weakref.ref(reading)  # The loader itself may be gone by now.
        return None

    def fetch_starts(self, reading: Reading) -> None:
        self._each("fetch_starts", reading)

    def fetched(self, fetch: Fetch) -> None:
        self._each("fetched", fetch)
        if fetch.reading is self._worker_reading:
            self.tick(fetch.reading.fetches, force=not fetch.samples)

    def collated(self, reading: Reading, batch: Any) -> None:
        self._each("collated", reading, batch)

    def rest(self) -> None:
        if self.tracer.active:
            self.session.flush()
            self.stop()
            self._has_rested = True

    def _user_called(self) -> None:
        """Workers that are not a DataLoader's have no fetches to count."""
        session = self.session
        if session.is_helper and worker_info() is None:
            self._user_calls += 1
            if session.flags[shared_flags.BATCHES] or any(session.flags[shared_flags.WAITING]):
                self.tick(self._user_calls)

    def tick(self, number: int, force: bool = False) -> None:
        """Batch `number` of an epoch has passed. Snapshots thin out, so that their cost grows slower than the run."""
        if number <= self._last_tick:
            self._next_snapshot = 1
        self._last_tick = number
        if force or number >= self._next_snapshot:
            self._next_snapshot = number * _SNAPSHOT_SPACING
            self.snapshot("tick", number)
        if self._worker_reading or not self.session.is_helper:
            self._check_tracer()

    def _check_tracer(self) -> None:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and self.tracer.active and not self._is_lost and not self.tracer.recover():
            self._is_lost = True
            self.session.log.write(TracerLost())

    def snapshot(self, moment: str, tick: int = 0) -> None:
        snapshot = ResourceSnapshot(moment, tick, self.session.flags[shared_flags.ROUND])
        self._each("snapshot", snapshot)
        self.session.log.write(snapshot)

    def received(self, batch: Any, batch_size: int | None) -> None:
        with self.tracer.switched(on=False), self.session.own_work(HOOKS):
            self._each("received", batch, rows_of_batch(batch, batch_size))

    def epoch_ended(self, complete: bool) -> None:
        self._each("epoch_ended", complete)

    def leftovers(self) -> int:
        return sum(self._each("leftovers"))

    def compare(self, moment: str) -> None:
        self._each("compare", moment)

    def attest(self, batches: int) -> ChecksRan:
        self._check_tracer()
        return ChecksRan(batches)
