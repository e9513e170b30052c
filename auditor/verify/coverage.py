"""The one place that compares what each check needs with what was recorded."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from loadaudit.auditor.ledger.faults import OTHER_RANKS
from loadaudit.auditor.report.model import NotChecked
from loadaudit.auditor.verify.judges.check import Check
from loadaudit.auditor.verify.loaders import place_name, summary_of
from loadaudit.auditor.verify.recording import Recording
from loadaudit.runtime.events.run import LoaderMade, LoaderStarted
from loadaudit.runtime.events.samples import IterationStarted
from loadaudit.runtime.origins import Stack, users_of


@dataclass
class Coverage:
    decided: bool = False
    """It had all that it needs, for every loader that the verdict is about."""
    gaps: list[str] = field(default_factory=list)

    @property
    def is_whole(self) -> bool:
        return self.decided and not self.gaps


def coverage_of(check: Check, recording: Recording) -> Coverage:
    loaders = [each for each in recording.loaders if check.applies(each)]
    found = Coverage(decided=bool(loaders))
    for loader in loaders:
        lacking = next(filter(None, (evidence(loader) for evidence in check.needs)), "")
        if lacking and (loader.leads or not any(each.leads for each in loaders)):
            found.decided = False
        whose = "" if loader is recording.loaders[0] else f"{summary_of(loader).name}: "
        reasons = [whose + lacking] if lacking else [evidence(loader) for evidence in check.wants]
        found.gaps += [each for each in reasons if each and each not in found.gaps]
    return found


def unaudited(recording: Recording) -> Iterator[NotChecked]:
    """The loaders and the ranks that no check has seen."""
    ran = {each.made for each in recording.of(IterationStarted)} | {each.made for each in recording.of(LoaderStarted)}
    for name in _names(each.made for each in recording.of(LoaderMade) if each.made not in ran and users_of(each.made)):
        yield NotChecked("loader", f"{name} was made, but never ran")
    for name in _names(each.made for each in recording.of(LoaderStarted) if not each.is_wanted):
        yield NotChecked("other-loaders", f"{name} is not the one that --loader names")
    if recording.is_command and any(
        len(each.ranks) < each.world_size > 1 for each in map(summary_of, recording.loaders[:1])
    ):
        yield NotChecked("other-ranks", OTHER_RANKS)


def _names(stacks: Iterator[Stack]) -> Collection[str]:
    return dict.fromkeys(" via ".join(place_name((frame,)) for frame in users_of(each)[:2]) for each in stacks)
