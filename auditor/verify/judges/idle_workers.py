"""LA919: a reader's share is empty."""

from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.judges.check import Observation, check, each_loader
from loadaudit.auditor.verify.judges.evidence import ACCOUNTING, has_ranks, watched, whole_run
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.samples import IterationStarted


def _has_readers(loader: LoaderRecord) -> bool:
    return has_ranks(loader) or any(each.workers > 1 for each in loader.of(IterationStarted))


@check("idle-workers", uses=ACCOUNTING, needs=[watched, whole_run], applies=_has_readers)
@each_loader
def idle_workers(loader: LoaderRecord) -> Iterator[Observation]:
    accounts = accounts_of(loader)
    idle_ranks = [each.rank for each in accounts.ranks if each.batches == 0]
    if loader.trains and 0 < len(idle_ranks) < len(accounts.ranks):
        evidence = f"no batch for rank {', '.join(map(str, idle_ranks))} of {len(accounts.ranks)}"
        yield Observation("a rank gets no data at all", loader.made, [evidence], subject="ranks")
    for record in dict.fromkeys([accounts.alone, *accounts.ranks]):
        epoch = record.epoch.selection
        is_enough_for_all = epoch.batches >= record.readers or not epoch.is_whole
        if record.idle_workers and is_enough_for_all:
            evidence = f"no sample for worker {', '.join(map(str, record.idle_workers))} of {record.readers}"
            message = "some workers get nothing to read, so the others do all the loading"
            yield Observation(message, loader.recording.made_at(record.inner), [evidence], severity="note")
