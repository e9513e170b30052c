from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.verify.accounts import accounts_of
from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import has_ranks, probe, whole_run
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.runtime.events.samples import IterationStarted


def _has_readers(loader: LoaderRecord) -> bool:
    return has_ranks(loader) or any(each.workers > 1 for each in loader.of(IterationStarted))


@check(
    "LA919",
    "idle-workers",
    severity="error",
    remedy="split the data into at least as many shards as there are workers on all ranks",
    needs=[probe("Samples"), whole_run],
    applies=_has_readers,
)
def idle_workers(recording: Recording) -> Iterator[Observation]:
    """A worker or a rank gets nothing to read.

    For a worker it is a note. An epoch with fewer batches than workers is healthy.
    """
    for loader in recording.loaders:
        accounts = accounts_of(loader)
        batches = {each.rank: each.share.batches for each in accounts.ranks if loader.trains}
        if (idle := [rank for rank, count in batches.items() if count == 0]) and len(idle) < len(batches):
            evidence = f"no batch for rank {', '.join(map(str, idle))} of {len(batches)}"
            yield Observation("a rank gets no data at all", loader.made, [evidence], subject="ranks")
        for workers in (each for each in accounts.between_workers if each.started.reader.epoch == 1):
            idle = [worker for worker, read in workers.reads.items() if read.is_idle]
            fetched = sum(read.batches for read in workers.reads.values())
            if idle and (fetched >= workers.started.workers or not workers.complete):
                evidence = f"no sample for worker {', '.join(map(str, idle))} of {workers.started.workers}"
                message = "some workers get nothing to read, so the others do all the loading"
                yield Observation(message, recording.made_at(workers.started), [evidence], severity="note")
