from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.system.paths import shown_data
from loadaudit.auditor.verify.judges.check import Harm, Skipped, check, users_first
from loadaudit.auditor.verify.recording import Recording, frames


@check(
    "LA909", "shared-handle", severity="error", remedy="keep the path, and open the file at first use in each worker"
)
def shared_handle(run: Recording) -> Iterator[Harm | Skipped]:
    """Several workers move one file offset, so they read each other's bytes.

    The file was opened before the fork. `os.pread`, memory maps and logs that are appended to are healthy. It also
    confirms forked streams, by a read of one that is already drained or closed.
    """
    moved = [each for each in run.of("offset-moved") if each.get("workers", 0) > 1]
    for holder in dict.fromkeys(each["holder"] for each in moved):
        event = max((each for each in moved if each["holder"] == holder), key=lambda each: each["offsets"])
        evidence = (
            f"{event['workers']} workers inherit {holder} ({shown_data(event['file'] or '?')}), "
            f"and moved its one offset to {event['offsets'] - 1} other places"
        )
        places = users_first(frames(event["stack"])) or run.made_at(event)
        yield Harm("all workers read through this one handle, so they get each other's bytes", places, [evidence])
    for event in run.of("drained"):
        evidence = f"a stream was already drained or closed when it was read, {counted(event['count'], 'time')}"
        related = [(frames(event["stack"])[0], "it is read here")]
        yield Harm(
            "two readers share one stream", frames(event["forks"]), [evidence], only_confirms=True, related=related
        )
