"""Run one stage in a child process, within its bounds, and leave nothing of it behind."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

import psutil

from loadaudit.auditor.verify import processes
from loadaudit.auditor.verify.isolation.keeper import Child
from loadaudit.auditor.verify.isolation.views import Isolation, View
from loadaudit.auditor.verify.launch import Program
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


def supervise(
    isolation: Isolation, command: Program, plan: Plan, watch: Watch, loader_timeout: float | None = None
) -> Stage:
    with isolation.view() as view:
        plan._replace(root=view.cwd).save(view.folder)
        board.create_board(view.folder)
        run = _Run(view, plan, watch, loader_timeout or watch.timeout)
        try:
            run.start(command)
            run.wait()
        finally:
            with processes.uninterrupted():
                run.end()
        return run.stage


class _Run:
    def __init__(self, view: View, plan: Plan, watch: Watch, loader_timeout: float) -> None:
        self._view, self._watch, self._loader_timeout = view, watch, loader_timeout
        self._board = board.open_board(view.folder)
        self._board[board.PROBING] = 1
        self._reader = EventReader(view.folder)
        self.stage = Stage(plan.stage, self._reader.events, self._reader.stacks)
        self._child: Child | None = None
        self._output = b""
        self._pump: threading.Thread | None = None
        self._cpu = 0.0

    def start(self, command: Program) -> None:
        self._child = self._view.launch(command)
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
        processes.send([each for each in self._view.processes() if each.pid in ours], STACKS_SIGNAL)
        time.sleep(0.3)

    def end(self) -> None:
        if self._child is None:
            return
        if self._child.poll() is None:
            self._board[board.FLUSH] = 1
            time.sleep(0.15)
        self.stage.output = self._view.real_paths(self._output.decode(errors="replace"))
        self._view.end()
        if self._pump and self.stage.exit_code is not None:
            self._pump.join(1)
            self.stage.output = self._view.real_paths(self._output.decode(errors="replace"))
        self._reader.read()
        self.stage.batches = self._board[board.BATCHES]
