"""How hard a run works, and how hard the rest of the machine does."""

from __future__ import annotations

import contextlib
import time

import psutil

from loadaudit.auditor.system.machine import allowed_cores


class Load:
    def __init__(self, pid: int) -> None:
        self._pid, self._cores = pid, allowed_cores()
        self._started, self._all_at_start, self._own_at_start = time.monotonic(), self._all(), time.process_time()
        self.run_seconds = self.busy_share = 0.0

    def look(self) -> float:
        """Returns the CPU time that the run has used since the last look."""
        before, seconds = self.run_seconds, 0.0
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(self._pid)
            for process in (root, *root.children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    seconds += sum(process.cpu_times()[:4])
        self.run_seconds = max(seconds, before)
        others = self._all() - self._all_at_start - self.run_seconds - (time.process_time() - self._own_at_start)
        self.busy_share = min(max(others, 0) / (time.monotonic() - self._started) / len(self._cores), 1)
        return self.run_seconds - before

    def _all(self) -> float:
        times = (each for core, each in enumerate(psutil.cpu_times(percpu=True)) if core in self._cores)
        return sum(each.user + each.nice + each.system for each in times)
