"""The loader that is tuned, as the first run showed it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.model import Loader
from loadaudit.auditor.verify.loaders import summary_of
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.auditor.verify.stage_times import copy_share
from loadaudit.runtime.events.resources import ResourceSnapshot
from loadaudit.runtime.events.run import EpochEnded, TrainingSeen
from loadaudit.runtime.events.samples import IterationStarted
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

    @property
    def batch_bytes(self) -> int:
        return max((each.batch_bytes for each in self.record.of(Window, self.record.recording.timed)), default=0)
