"""The loader that is tuned, as the first run showed it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.model import Loader
from loadaudit.auditor.system.paths import shown
from loadaudit.auditor.verify.crossings import program_of
from loadaudit.auditor.verify.loaders import summary_of
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.auditor.verify.safety import Move, Obstacle, moves_of
from loadaudit.auditor.verify.sources import on_deep_stack
from loadaudit.auditor.verify.stage_times import copy_share
from loadaudit.rules.tuning.calls import is_guarded
from loadaudit.runtime.events.resources import ResourceSnapshot
from loadaudit.runtime.events.run import EpochEnded, TrainingSeen
from loadaudit.runtime.events.samples import IterationStarted
from loadaudit.runtime.events.state import Border, LoopEntered
from loadaudit.runtime.events.timing import Window
from loadaudit.runtime.origins import Stack

Settings = dict[str, int | bool]
THREADS = "worker_threads"
"""Not an argument of the DataLoader: a limit for native libraries, which they read from the environment."""
THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "NUMEXPR_NUM_THREADS")


@dataclass
class Subject:
    record: LoaderRecord
    started: IterationStarted

    @classmethod
    def of(cls, run: Recording, first: Loader) -> Subject:
        record = next(each for each in run.loaders if summary_of(each) is first)
        inner = record.of(IterationStarted)
        if not inner or len({each.made for each in inner}) > 1 or not inner[0].made:
            raise Refusal(f"tune sets the arguments of one DataLoader, and {first.name} is not one, nor holds just one")
        return cls(record, inner[0])

    @property
    def summary(self) -> Loader:
        return summary_of(self.record)

    @property
    def made(self) -> Stack:
        return self.started.made

    @cached_property
    def current(self) -> Settings:
        started = self.started
        return {
            "num_workers": started.workers,
            "prefetch_factor": started.prefetch_factor or 2,
            "persistent_workers": started.persistent,
            "pin_memory": started.pin_memory,
        }

    def settings_with(self, changes: Settings) -> Settings:
        """All that a DataLoader would then have."""
        own = {name: changes.get(name, value) for name, value in self.current.items()}
        return own if own["num_workers"] else own | {"prefetch_factor": 2, "persistent_workers": False}

    def moves(self, changes: Settings) -> set[Move]:
        workers = self.current["num_workers"]
        persists, prefetches = bool(changes.get("persistent_workers")), "prefetch_factor" in changes
        return moves_of(workers, changes.get("num_workers", workers), persists, prefetches)

    def missing_guard(self) -> Obstacle | None:
        """A worker that is not forked imports the script, and so would run its training again."""
        stacks = [each.stack for each in self.record.of(LoopEntered) if each.stack]
        if self.current["num_workers"] or all(each.forks for each in self.record.of(Border)) or not stacks:
            return None
        start = stacks[0][-1]
        module = on_deep_stack(lambda: program_of(self.record).module(start.path))
        if start.function != "<module>" or module is None or is_guarded(module, start.line):
            return None
        remedy = 'put the training under `if __name__ == "__main__":`, since each worker imports the script'
        return Obstacle(Move.INTO_WORKERS, remedy, f"{shown(start.path)}:{start.line}")

    @property
    def loading_files(self) -> list[str]:
        """The user's, whose code a fetch or the sampler runs."""
        return sorted({function.path for each in self.record.of(Border) for function in each.functions})

    @property
    def repeats(self) -> bool:
        """Whether it may have a second epoch."""
        return self.started.loop.epochs != 1

    @cached_property
    def length(self) -> int | None:
        ended = (each.batches for each in self.record.of(EpochEnded) if each.complete)
        return next(ended, self.record.facts.length)

    @property
    def trains(self) -> bool:
        """Whether backward passes were seen, which later runs must wait for too."""
        return any(each.trains for each in self.record.of(TrainingSeen))

    @property
    def uses_gpu(self) -> bool:
        return any(each.uses_gpu for each in self.record.of(Window, self.record.recording.timed))

    @property
    def cpu_share(self) -> float:
        """Of the loading time."""
        hot = self.summary.hot_lines
        return sum(each.cpu_share for each in hot) / (sum(each.share for each in hot) or 1)

    @property
    def copy_share(self) -> float:
        """Of the wait."""
        return copy_share(self.record)

    @property
    def worker_megabytes(self) -> float:
        """What a worker holds at most. A forked one shares much of that."""
        return max((each.private_mb or 0 for each in self.record.of(ResourceSnapshot)), default=0)
