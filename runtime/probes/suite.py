"""All the probes of one process, and the moments at which they are called."""

from __future__ import annotations

import contextlib
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from types import FrameType
from typing import Any

from .. import board
from ..inspection.reach import reachable
from ..inspection.tracer import Tracer
from ..origins import USER, last_line_of, locate, reports_dead_worker
from ..session import Session, rank, worker_info, worker_label
from .births import Births
from .errors import Errors
from .exits import Exits
from .global_state import GlobalState
from .lines import Lines
from .memory import Memory
from .patches import Patches
from .pickling import Pickling
from .probe import Fetch, Probe
from .randomness import Randomness
from .samples import Samples
from .shared_handles import SharedHandles
from .streams import Streams
from .tasks import Tasks
from .worker_identity import WorkerIdentity

_OTHERS = (
    Lines,
    Errors,
    Exits,
    Patches,
    GlobalState,
    Tasks,
    Memory,
    SharedHandles,
    Samples,
    Randomness,
    Pickling,
    WorkerIdentity,
)
_CENSUS_SPACING = 1.2


class Suite:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.tracer = Tracer(self._failed)
        self._worker_roots: dict[str, object] = {}
        self.target: Callable[[], object] = lambda: None
        self.epoch = 0
        self._failures: set[str] = set()
        self._fetches = self._user_calls = self._last_tick = 0
        self._next_census = 1.0
        self._paused = threading.local()
        self.births, self.streams = Births(self), Streams(self)
        self._probes: list[Probe] = [self.births, self.streams, *(kind(self) for kind in _OTHERS)]
        self.tracer.on_call("data/dataloader.py", "create_fetcher", self._fetcher_made)
        self.tracer.on_call("data/dataloader.py", "__init__", self._iterator_made)
        self.tracer.on_call("_utils/fetch.py", "fetch", lambda frame: self._fetch_ended)
        self.tracer.on_user_call = self._user_called
        session.on_fork.append(self._forked)
        session.on_flush.append(self._flush)
        if session.plan.stage == "checks":
            # Collections then skip torch's own objects: they are quick, and dirty no pages in a worker.
            session.imports.when_imported("torch", lambda torch: gc.freeze())

    def start(self) -> None:
        self.session.imports.around = self._around_import
        self._each("library_imported", "")  # A test has imported torch before we start.
        self.tracer.start()

    def stop(self) -> None:
        self.session.imports.around = None
        self.tracer.stop()
        self._each("flush")

    @property
    def is_loading(self) -> bool:
        """Whether this thread works for a loader now."""
        session = self.session
        is_background = threading.current_thread() is not threading.main_thread()
        if session.plan.stage == "command" and not session.has_consumed:
            return worker_info() is not None
        return session.consumer is not None or is_background or (session.is_child and not session.has_consumed)

    def label(self) -> dict[str, Any]:
        own = worker_label() if self.session.is_child else {}
        return {**own, "epoch": self.epoch, "rank": rank()[0], "loader": self.session.loader}

    def roots(self) -> dict[str, object]:
        """What is being read. The main process looks it up each time, so that we keep no loader alive."""
        loader = self.births.latest() if self.births.latest else None
        inner = {"dataset": loader.dataset, "collate_fn": loader.collate_fn} if loader is not None else {}
        return self._worker_roots or {**inner, "loader": self.target()}

    def _each(self, method: str, *arguments: Any) -> list[Any]:
        results = []
        with self.tracer.switched(on=False):
            for probe in self._probes:
                try:
                    results.append(getattr(probe, method)(*arguments))
                except Exception as error:
                    self._failed(getattr(probe, method), error)
        return results

    def _failed(self, hook: Callable[..., Any], error: Exception) -> None:
        if reports_dead_worker(error):
            return  # torch finds that out again when it next waits for a batch.
        cause = last_line_of(error)
        for check in getattr(getattr(hook, "__self__", None), "checks", None) or ["probes"]:
            if check not in self._failures:
                self._failures.add(check)
                self.session.log.write("skipped", check=check, reason=f"its probe failed: {cause}")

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
        self.epoch = self._fetches = self._user_calls = self._last_tick = 0
        self._next_census = 1
        self._each("forked")

    def _flush(self) -> None:
        if self.session.is_child and not self.session.has_consumed and self.tracer.active and self._last_tick:
            self.census("tick", self._last_tick)
            if self.session.board[board.PASS] <= 1 and self.session.plan.stage == "checks":
                self.compare("worker")
        self._each("flush")

    def _iterator_made(self, frame: FrameType) -> None:
        if frame.f_code.co_varnames[:2] == ("self", "loader") and "_base_seed" in frame.f_code.co_names:
            self._each("loader_starts", frame.f_locals["loader"])

    def _fetcher_made(self, frame: FrameType) -> None:
        self.epoch, self._fetches = self.epoch + 1, 0
        if self.session.is_child and worker_label():
            self.session.log.catch_fatal_signals()  # torch has just installed handlers that print no stack.
            self._worker_roots = {name: frame.f_locals[name] for name in ("dataset", "collate_fn")}
            self._each("worker_starts", frame.f_locals["dataset"], list(reachable(self._worker_roots)))
            self.census("epoch")

    def _fetch_ended(self, frame: FrameType, batch: Any) -> None:
        variables = frame.f_locals
        fetcher, data = variables["self"], variables.get("data")
        iterable = hasattr(fetcher, "dataset_iter")
        samples = (
            []
            if batch is None or data is None
            else data
            if fetcher.auto_collation and isinstance(data, list)
            else [data]
        )
        self._fetches += 1
        exhausted = iterable and (fetcher.ended or batch is None)
        self._each(
            "fetched", Fetch(self._fetches, iterable, variables.get("possibly_batched_index"), samples, exhausted)
        )
        if self.session.is_child and not self.session.has_consumed:
            self.tick(self._fetches, force=batch is None)
            if not self.session.board[board.PROBING]:
                self.session.flush()
                self.stop()

    def _user_called(self) -> None:
        """Workers that are not a DataLoader's have no fetches to count."""
        if self.session.is_child and not (self.epoch or self.session.has_consumed or worker_info()):
            self._user_calls += 1
            if self.session.board[board.BATCHES] or self.session.board[board.WAITING]:
                self.tick(self._user_calls)

    def tick(self, number: int, force: bool = False) -> None:
        """Batch `number` of an epoch has passed. Censuses thin out, so that their cost grows slower than the run."""
        if number <= self._last_tick:
            self._next_census = 1
        self._last_tick = number
        if force or number >= self._next_census:
            self._next_census = number * _CENSUS_SPACING
            self.census("tick", number)
        if self.tracer.active and not self.tracer.is_installed and not self.session.is_child:
            self._tracing_lost()

    def _tracing_lost(self) -> None:
        if sys.gettrace() is None:
            self.tracer.start()  # A RecursionError uninstalls a trace function.
        elif "tracing" not in self._failures:
            self._failures.add("tracing")
            self.session.log.write("untraced")

    def census(self, moment: str, tick: int = 0) -> None:
        fields = {name: value for part in self._each("census", moment) for name, value in part.items()}
        self.session.log.write(
            "census", moment=moment, tick=tick, run=self.session.board[board.PASS], **self.label(), **fields
        )

    def leftovers(self) -> int:
        return sum(self._each("leftovers"))

    def compare(self, moment: str) -> None:
        self._each("compare", moment)
