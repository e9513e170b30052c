from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import (
    dry_run,
)
from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.runtime.events.resources import (
    Unpicklable,
)
from loadaudit.runtime.events.samples import IterationStarted
from loadaudit.runtime.plan import Task


def _could_be_spawned(loader: LoaderRecord) -> bool:
    return any(each.workers and not each.is_forked for each in loader.of(IterationStarted))


@check(
    "unpicklable",
    uses=[Task.PICKLING],
    needs=[dry_run(Task.PICKLING, "pickling the dataset")],
    applies=_could_be_spawned,
)
def unpicklable(recording: Recording) -> Iterator[Observation]:
    groups: dict[object, list[Unpicklable]] = {}
    for event in recording.of(Unpicklable):
        places = users_first([*event.lines, *recording.made_at(event)])
        groups.setdefault((places[0], event.holder.partition(".")[0]), []).append(event)
    for first, *others in groups.values():
        fails = "pickles but cannot be loaded" if first.loads else "cannot be pickled"
        more = [each for each in dict.fromkeys(each.holder for each in others) if each != first.holder]
        likewise = f"likewise {', '.join(more[:4])}" if more else ""
        is_users = any(each.is_users for each in (first, *others))
        remedy = "make it loadable from its module alone, by pickle" if first.loads else None
        yield Observation(
            f"`{first.holder}` {fails}, so spawned workers cannot start (macOS, Windows, Python 3.14)",
            users_first([*first.lines, *recording.made_at(first)]),
            [f"{first.holder}: {first.error}", *filter(None, [first.dill, likewise])],
            severity=None if is_users else "note",
            remedy=remedy if is_users else 'a library holds it; there, pass `multiprocessing_context="fork"`',
            subject=first.holder,
            related=[(frame, "the loader is made here") for frame in recording.made_at(first)[:1]],
            loader=first.reader.loader,
        )
