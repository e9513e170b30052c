"""Our own faults, in the run and in the judging. Each reaches the report, and leaves the checks behind it undecided."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator, Sequence

from loadaudit.auditor.report.model import OwnError
from loadaudit.auditor.verify.event_files import EVENTS
from loadaudit.auditor.verify.judges.check import Check
from loadaudit.auditor.verify.run import Run
from loadaudit.runtime.events.run import OwnFault
from loadaudit.runtime.plan import LEDGER, Task
from loadaudit.runtime.session import DRIVER, DRY_RUN, HOOKS, TRACER

_BENEATH_EVERYTHING = (DRIVER, HOOKS, EVENTS)


class Faults:
    def __init__(self, runs: Sequence[Run]) -> None:
        self._by_part: dict[str, OwnError] = {}
        for event in (each for run in runs for each in run.of(OwnFault)):
            self._by_part.setdefault(event.part, OwnError(event.part, event.error.last_line, event.error.text))

    @property
    def every(self) -> list[OwnError]:
        return list(self._by_part.values())

    @property
    def hides_loaders(self) -> bool:
        """What kind of loader it is may not have been seen, so no check can be said not to apply."""
        return any(part in self._by_part for part in (*_BENEATH_EVERYTHING, "Readers"))

    @contextlib.contextmanager
    def own_work(self, part: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            last_line = traceback.format_exception_only(error)[-1].strip()
            self._by_part.setdefault(part, OwnError(part, last_line, "".join(traceback.format_exception(error))))

    def behind(self, check: Check) -> OwnError | None:
        """One that has taken evidence from the check."""
        parts = [check.name, *_BENEATH_EVERYTHING, *(getattr(each, "value", each) for each in check.uses)]
        if any(isinstance(each, Task) for each in check.uses):
            parts.append(DRY_RUN)
        if any(type(each) is str and each != LEDGER for each in check.uses):
            parts += [TRACER, "Readers"]
        return next((self._by_part[part] for part in parts if part in self._by_part), None)

    def spoils(self, check: Check) -> bool:
        """Whether what the check has found may be our own doing: rows that we failed to record look lost."""
        return LEDGER in check.uses and any(part in self._by_part for part in (LEDGER, *_BENEATH_EVERYTHING))
