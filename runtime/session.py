"""One process's part in a run."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

from . import shared_flags
from .events.base import Reader
from .events.log import EventLog
from .events.run import OwnFault, ProcessStarted, UserFiles
from .events.samples import Delivery
from .imports import ImportWatcher
from .origins import USER, describe_error, locate, reports_dead_worker
from .plan import LEDGER, Plan

_INHERITED = "loadaudit-reader"
DRIVER, HOOKS, TRACER, PROFILER, DRY_RUN, SCAN = "driver", "hooks", "tracer", "profiler", "dry run", "scan"
"""The parts of ours that can fail, beside the probes and the dry run's tasks."""


class Session:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.plan = Plan.load(folder)
        self.flags = shared_flags.open_flags(folder)
        self.log = EventLog(folder, lambda: self.reader)
        self.failed_parts: set[str] = set()
        self.imports = ImportWatcher(self.beat, functools.partial(self.fail, HOOKS))
        self.is_child = "--multiprocessing-fork" in sys.orig_argv
        """Whether multiprocessing or a fork made this process."""
        self.is_throwaway = False
        """A fork of our own, in which no hook or probe may act."""
        self.consumer: int | None = None
        """The thread that is inside its loader now."""
        self.has_consumed = False
        self.serves_loader = False
        """A loader forked this process."""
        self.rank_was_asked = False
        self.is_fetch_measured = False
        self.measured_samples: Counter[Reader] = Counter()
        self.own_seconds = 0.0
        """What our looks at a loader have added to the starts of its epochs."""
        self.recording_seconds = 0.0
        """What recording samples has taken, which is no part of the loader's time."""
        self.is_recording = False
        self.deliveries: list[tuple[Delivery, int]] = []
        """The batches that DataLoaders have delivered and the loop has not yet received, each with its `id`."""
        self.writers: list[Callable[[], None]] = []
        """These write what the recorders still hold."""
        self.opened_files: dict[str, None] | None = None
        """While a fetch is watched, the files that it has opened, in their order."""
        self.is_building = False
        """Whether the factory is running."""
        self.on_fork: list[Callable[[], None]] = []
        self.on_flush: list[Callable[[], None]] = []
        self.on_exit: list[Callable[[], None]] = []
        self._reader: Reader | None = None
        self._mode_cell = shared_flags.mode_cell(Reader())
        self._audited: dict[str, list[Callable[..., None]]] = {}
        self._install()

    def _install(self) -> None:
        audited = self._audited

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in audited:
                for callback in audited[event]:
                    callback(*arguments)

        sys.addaudithook(hook)
        self.on_audit("open", self._file_opened)
        os.register_at_fork(after_in_child=self._forked)
        atexit.register(self._exiting)
        self.imports.when_imported("multiprocessing.util", self._notice_when_workers_end)
        self.log.write(ProcessStarted(os.getppid()))

    def _file_opened(self, path: Any, mode: Any, flags: Any) -> None:
        if self.opened_files is not None and not self.is_recording and isinstance(path, (str, os.PathLike)):
            name = str(path)
            if not name.endswith((".py", ".pyc")) and not name.startswith(("/proc/", self.folder)):
                self.opened_files[name] = None

    def _notice_when_workers_end(self, util: Any) -> None:
        # A forked worker runs no atexit handler, and drops the finalizers made before this point.
        util.register_after_fork(self, lambda session: util.Finalize(None, session._exiting, exitpriority=100))

    def _forked(self) -> None:
        self.serves_loader |= self.consumer is not None
        self.is_child, self.consumer, self.has_consumed = True, None, False
        self.deliveries, self.writers, self.opened_files = [], [], None
        self.log.forked()
        if not self.is_throwaway:
            self.log.write(ProcessStarted(os.getppid()))
            for callback in self.on_fork:
                with self.own_work(HOOKS):
                    callback()

    def _exiting(self) -> None:
        if not self.is_throwaway:
            for callback in self.on_exit:
                with self.own_work(HOOKS):
                    callback()
            self.flush()

    @property
    def reader(self) -> Reader:
        if self._reader is None and (inherited := _process_config().get(_INHERITED)):
            self.reader = Reader(*inherited)
        return self._reader or Reader()

    @reader.setter
    def reader(self, reader: Reader) -> None:
        """multiprocessing copies its configuration to each new process, under every start method."""
        if self._reader is None or reader[:2] != self._reader[:2]:
            self._mode_cell = shared_flags.mode_cell(reader)
        self._reader, _process_config()[_INHERITED] = reader, tuple(reader)

    @property
    def mode(self) -> int:
        """What the loader that this process works for asks of it."""
        return self.flags[self._mode_cell if self._reader else shared_flags.mode_cell(self.reader)]

    @mode.setter
    def mode(self, mode: int) -> None:
        self.flags[self._mode_cell] = mode

    @property
    def is_helper(self) -> bool:
        """A child process that loads for another."""
        return self.is_child and not self.has_consumed

    def on_audit(self, event: str, callback: Callable[..., None]) -> None:
        self._audited.setdefault(event, []).append(callback)

    def beat(self) -> None:
        self.flags[shared_flags.PROGRESS] += 1

    def enter_loader(self) -> None:
        self.has_consumed, self.consumer = True, threading.get_ident()
        self.flags[shared_flags.waiting_cell(self.reader.rank)] = 1

    def leave_loader(self) -> None:
        self.consumer = None
        self.flags[shared_flags.waiting_cell(self.reader.rank)] = 0
        self.beat()

    def pull(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run the loader's own code. The profiler counts what runs below this function."""
        self.enter_loader()
        try:
            return function(*arguments)
        finally:
            self.leave_loader()

    @contextlib.contextmanager
    def own_work(self, part: str) -> Iterator[None]:
        """An error of ours must neither reach the user's code nor be taken for theirs."""
        try:
            yield
        except Exception as error:
            self.fail(part, error)

    def record(self, function: Callable[..., object], *arguments: Any) -> None:
        """Run the ledger's own work, whose time is not the loader's. It runs for every batch, so it is kept lean."""
        began, self.is_recording = perf_counter(), True
        trace = sys.gettrace()
        if trace:
            sys.settrace(None)
        try:
            function(*arguments)
        except Exception as error:
            self.fail(LEDGER, error)
        finally:
            if trace:
                sys.settrace(trace)
            self.is_recording = False
            self.recording_seconds += perf_counter() - began

    def fail(self, part: str, error: BaseException) -> None:
        # torch finds a dead worker again when it next waits for a batch.
        if part not in self.failed_parts and not reports_dead_worker(error):
            self.failed_parts.add(part)
            self.log.write(OwnFault(part, describe_error(error, with_ours=True)))

    def flush(self) -> None:
        for write in self.writers:
            self.record(write)
        for callback in self.on_flush:
            with self.own_work(HOOKS):
                callback()

    def list_user_files(self) -> None:
        self.log.write(UserFiles(user_files()))


def user_files() -> list[str]:
    modules = (module for module in list(sys.modules.values()) if type(module) is type(sys))
    files = (vars(module).get("__file__") for module in modules)
    located = (locate(file) for file in files if isinstance(file, str) and "site-packages" not in file)
    return [path for path, origin in located if origin == USER]


def _process_config() -> dict[str, Any]:
    process = getattr(sys.modules.get("multiprocessing.process"), "_current_process", None)
    return getattr(process, "_config", {})


def rank_and_world() -> tuple[int, int]:
    group = getattr(sys.modules.get("torch.distributed.distributed_c10d"), "GroupMember", None)
    if default := getattr(group, "WORLD", None):
        return default.rank(), default.size()
    rank, world = os.environ.get("RANK", os.environ.get("LOCAL_RANK", "")), os.environ.get("WORLD_SIZE", "")
    return int(rank) if rank.isdigit() else 0, int(world) if world.isdigit() else 1


def worker_info() -> Any:
    return getattr(sys.modules.get("torch.utils.data._utils.worker"), "_worker_info", None)
