from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.verify.judges.check import Observation, check, users_first
from loadaudit.auditor.verify.judges.evidence import (
    surveyed,
)
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.runtime.events.resources import (
    Unpicklable,
)
from loadaudit.runtime.events.samples import IterationStarted


def _could_be_spawned(loader: LoaderRecord) -> bool:
    return any(each.workers and not each.is_forked for each in loader.of(IterationStarted))


@check(
    "LA913",
    "unpicklable",
    remedy="use a module-level function, or leave it out in `__getstate__` and make it again in the worker",
    needs=[surveyed("pickling", "pickling the dataset")],
    applies=_could_be_spawned,
)
def unpicklable(recording: Recording) -> Iterator[Observation]:
    """Spawned workers could not start, as on macOS, on Windows, and on Linux from Python 3.14.

    It names the attribute that cannot be pickled, or loaded again, and says whether dill could send it. It is tried as
    multiprocessing would, so shared values and queues pass. A loader with an explicit fork context is not tried, and
    what only a library holds is a note.
    """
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
        )
