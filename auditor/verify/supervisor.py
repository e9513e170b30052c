"""Run one stage in a child process, within its bounds, and leave nothing of it behind."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import psutil

from loadaudit.auditor.verify import processes
from loadaudit.auditor.verify.launch import Child, Program, launch
from loadaudit.auditor.verify.recording import EventReader, Stage
from loadaudit.runtime import board
from loadaudit.runtime.events import STACKS_SIGNAL
from loadaudit.runtime.plan import Plan

_POLL = 0.03
_KEPT_OUTPUT = 8000
_EXIT_GRACE = 3.0
_RANK_GRACE = 10.0
# Outside the loader, a process that is visibly at work, say building a model, gets this many timeouts.
_BUSY_TIMEOUTS = 10


@dataclass
class Watch:
    """How the caller follows a run."""

    timeout: float
    on_progress: Callable[[str, int], None] = lambda activity, batches: None
    on_output: Callable[[str], None] | None = None
    unfinished: set[str] = field(default_factory=set)
    """Filled with the files that were being written when the run was ended."""


def supervise(command: Program, plan: Plan, watch: Watch, loader_timeout: float | None = None) -> Stage:
    with _run_folder() as folder:
        plan.save(folder)
        board.create_board(folder)
        run = _Run(folder, plan, watch, loader_timeout or watch.timeout)
        try:
            run.start(command)
            run.wait()
        finally:
            with uninterrupted():
                run.end()
        return run.stage


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """A second Ctrl-C must not cut the clean-up short."""
    numbers = (
        (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    )
    before = {number: signal.signal(number, signal.SIG_IGN) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _run_folder() -> Iterator[str]:
    folder = os.path.realpath(tempfile.mkdtemp(prefix="loadaudit-"))
    command = [sys.executable, "-m", processes.__name__, folder, str(os.getpid())]
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # Started from the empty folder, where no file of the user's can shadow a module.
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, cwd=folder, start_new_session=True, **quiet) as janitor:
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            janitor.kill()


class _Run:
    def __init__(self, folder: str, plan: Plan, watch: Watch, loader_timeout: float) -> None:
        self._folder, self._watch, self._loader_timeout = folder, watch, loader_timeout
        self._board = board.open_board(folder)
        self._board[board.PROBING] = 1
        self._reader = EventReader(folder)
        self.stage = Stage(plan.stage, self._reader.events, self._reader.stacks)
        self._child: Child | None = None
        self._seen: set[psutil.Process] = set()
        self._output = b""
        self._pump: threading.Thread | None = None
        self._cpu = 0.0

    def start(self, command: Program) -> None:
        self._child = launch(command, self._folder)
        self._pump = threading.Thread(target=self._read_output, args=(self._child.stdout,), daemon=True)
        self._pump.start()

    def _read_output(self, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := os.read(pipe.fileno(), 2**16):
                self._output = (self._output + chunk)[-_KEPT_OUTPUT:]
                if self._watch.on_output:
                    self._watch.on_output(chunk.decode(errors="replace"))

    def wait(self) -> None:
        assert self._child
        progress, advanced = -1, time.monotonic()
        worked = looked = advanced
        finished_at: float | None = None
        while (code := self._child.poll()) is None:
            time.sleep(_POLL)
            now = time.monotonic()
            self._reader.read()
            self._watch.on_progress(self._reader.activity, self._board[board.BATCHES])
            if self._board[board.PROGRESS] != progress:
                self.stage.longest_gap = max(self.stage.longest_gap, now - advanced)
                progress, advanced, worked = self._board[board.PROGRESS], now, now
            if now - looked > 0.5:
                looked, worked = now, now if self._is_working() else worked
            if self._reader.finished:
                finished_at = finished_at or now
                if self._is_over(now - finished_at, now - advanced):
                    return
            elif self._is_stuck(now - advanced, now - worked):
                self.stage.stalled_for, self.stage.ended_in_loader = now - advanced, self._in_loader
                self._ask_for_stacks()
                return
        self.stage.exit_code, self.stage.ended_in_loader = code, self._in_loader

    @property
    def _in_loader(self) -> bool:
        return any(self._board[board.WAITING :])

    def _is_stuck(self, stalled: float, idle: float) -> bool:
        if self._in_loader:
            return stalled > self._loader_timeout
        return idle > self._watch.timeout or stalled > _BUSY_TIMEOUTS * self._watch.timeout

    def _is_working(self) -> bool:
        assert self._child
        before, self._cpu = self._cpu, 0.0
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(self._child.pid)
            family = [root, *root.children(recursive=True)]
            self._seen.update(family)
            self._cpu = sum(sum(each.cpu_times()[:2]) for each in family)
        return self._cpu - before > 0.05

    def _is_over(self, since_first: float, stalled: float) -> bool:
        if self.stage.name != "command":
            return since_first > _EXIT_GRACE
        loaders = self._reader.loaders
        expected = max(len({each["pid"] for each in loaders}), *(each["local_world"] or 1 for each in loaders))
        elsewhere = max(each["world"] for each in loaders) > expected
        # A rank on another machine may still be in the last step's collective call.
        all_wait = len(self._reader.finished) >= expected and since_first > (2 if elsewhere else 0)
        return all_wait or stalled > _RANK_GRACE

    def _ask_for_stacks(self) -> None:
        ours = {each["pid"] for each in self._reader.events if each["event"] == "process"}
        processes.send(
            [each for each in processes.members(self._folder, self._seen) if each.pid in ours], STACKS_SIGNAL
        )
        time.sleep(0.3)

    def end(self) -> None:
        if self._child is None:
            return
        if self._child.poll() is None:
            self._board[board.FLUSH] = 1
            time.sleep(0.15)
        self.stage.output = self._output.decode(errors="replace")
        self._watch.unfinished |= processes.end_all(self._folder, self._seen)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        if self._pump and self.stage.exit_code is not None:
            self._pump.join(1)
            self.stage.output = self._output.decode(errors="replace")
        self._reader.read()
        self.stage.batches = self._board[board.BATCHES]
        self._remove_temporaries()

    def _remove_temporaries(self) -> None:
        """What the run would have removed itself, had it not been cut short."""
        ended_well = self.stage.exit_code == 0 and (self.stage.name == "command" or self._reader.finished)
        made = [each["path"] for each in self._reader.events if each["event"] == "temporary"]
        for path in made:
            is_scratch = os.path.dirname(path) == tempfile.gettempdir()
            if is_scratch and (not ended_well or os.path.basename(path).startswith("pymp-")):
                with contextlib.suppress(OSError):
                    shutil.rmtree(path) if os.path.isdir(path) else os.unlink(path)
        for pid in {each["pid"] for each in self._reader.events}:
            for path in glob.glob(f"/dev/shm/torch_{pid}_*"):
                with contextlib.suppress(OSError):
                    os.unlink(path)
