"""The plan for the second run of a rehearsal, from what the first has shown."""

from __future__ import annotations

import time

from loadaudit.auditor.verify.run import Run
from loadaudit.runtime.events.restart import CheckpointWritten, DrawnAhead, Stepped, TrainerSeen
from loadaudit.runtime.events.run import EpochEnded, TrainingSeen
from loadaudit.runtime.plan import Plan


def restart_plan(first: Run, plan: Plan) -> Plan | None:
    """None where there is nothing to resume from.

    A checkpoint in a format that we do not notice shows by the weights that a second run starts with.
    """
    steps, trained = first.of(Stepped), {each.reader.loader for each in first.of(TrainingSeen) if each.trains}
    if not (steps and trained and first.ran_to_its_end) or first.has_ranks_elsewhere:
        return None
    if first.has(TrainerSeen) and not first.has(CheckpointWritten):
        return None
    has_epochs = any(each.complete and each.reader.loader in trained for each in first.of(EpochEnded))
    drawn = [position.drawn for each in steps for position in each.positions if position.loader in trained]
    return plan._replace(
        trained_since=time.time() - (time.monotonic() - steps[0].time),
        # Where the end of the epoch is out of reach, as many steps as before show how much is trained on again.
        most_batches=0 if has_epochs or not first.has(DrawnAhead) else max(drawn, default=1),
    )
