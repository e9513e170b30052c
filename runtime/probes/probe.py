"""What a probe can be told."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from ..inspection.reach import Held

if TYPE_CHECKING:
    from .suite import Suite


class Fetch(NamedTuple):
    """One call of a DataLoader's fetcher has ended, in a worker or in the main process."""

    number: int
    iterable: bool
    indices: Any
    samples: list[Any]
    exhausted: bool


class Probe:
    checks: tuple[str, ...] = ()
    """The checks that have no evidence if this probe fails."""

    def __init__(self, suite: Suite) -> None:
        self.suite, self.session, self.tracer, self.log = suite, suite.session, suite.tracer, suite.session.log
        self.install()

    def install(self) -> None:
        """Register with the tracer, the audit hook and the import watcher."""

    def forked(self) -> None:
        """This is a new process. Counts start again."""

    def loader_starts(self, loader: Any) -> None:
        """A DataLoader is about to make an iterator."""

    def worker_starts(self, dataset: Any, held: list[Held]) -> None:
        """A worker begins an epoch, after its `worker_init_fn`. `held` is what its dataset and collate_fn hold."""

    def fetched(self, fetch: Fetch) -> None:
        pass

    def library_imported(self, name: str) -> None:
        """The tracer was off while that ran."""

    def census(self, moment: str) -> dict[str, Any]:
        """What this process holds now."""
        return {}

    def leftovers(self) -> int:
        return 0

    def compare(self, moment: str) -> None:
        """Record what differs from the start of the process."""

    def flush(self) -> None:
        pass
