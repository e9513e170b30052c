"""What a probe can be told, and what the probes of a process share."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..events.resources import ResourceSnapshot
from ..families.creations import Creations
from ..families.fetching import Fetch, Reading
from ..inspection.descriptors import Openings
from ..inspection.reach import Held
from ..samples.walk import Rows
from ..session import Session, worker_info
from ..tracing.model_calls import ModelCalls
from ..tracing.tracer import Tracer


@dataclass
class Context:
    session: Session
    tracer: Tracer
    creations: Creations
    openings: Openings
    model_calls: ModelCalls
    roots: Callable[[], dict[str, object]]
    """What is being read, by name."""

    @property
    def is_loading(self) -> bool:
        """Whether this thread works for a loader now."""
        session = self.session
        if session.plan.is_command and not session.has_consumed:
            return worker_info() is not None or bool(session.reader.loader)
        is_background = threading.current_thread() is not threading.main_thread()
        return session.consumer is not None or is_background or session.is_helper


class Probe:
    """It must not change what the loader yields or keep it alive, nor cost more for a larger dataset."""

    def __init__(self, context: Context) -> None:
        self.context, self.session, self.tracer, self.log = (
            context,
            context.session,
            context.tracer,
            context.session.log,
        )
        self.install()

    def install(self) -> None:
        """Register with the tracer, the audit hook and the import watcher."""

    def forked(self) -> None:
        """This is a new process. Counts start again."""

    def library_imported(self, name: str) -> None:
        """The tracer was off while that ran."""

    def iteration_starts(self, loader: Any) -> None:
        """A DataLoader begins one of its first epochs, also after its checks pass."""

    def reading_starts(self, reading: Reading, held: list[Held]) -> None:
        """A reader begins an epoch, after any `worker_init_fn`. `held` is what its dataset and collate_fn hold."""

    def fetch_starts(self, reading: Reading) -> None:
        pass

    def fetched(self, fetch: Fetch) -> None:
        """A stream's last fetch has no samples."""

    def collated(self, reading: Reading, batch: Any) -> None:
        pass

    def received(self, batch: Any, rows: Rows) -> None:
        """In the consumer."""

    def epoch_ended(self, complete: bool) -> None:
        """In the consumer."""

    def snapshot(self, snapshot: ResourceSnapshot) -> None:
        """Fill in what this process holds now."""

    def leftovers(self) -> int:
        return 0

    def compare(self, moment: str) -> None:
        """Record what differs from the start of the process."""

    def flush(self) -> None:
        pass
