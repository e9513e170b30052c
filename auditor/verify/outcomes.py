"""The outcome of each check on each loader, and what the report lists as not checked."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from loadaudit.auditor.report.model import NotChecked, Outcome, Status
from loadaudit.auditor.verify.accounts.loader_accounts import OTHER_RANKS, accounts_of
from loadaudit.auditor.verify.faults import Faults
from loadaudit.auditor.verify.judges.check import Check
from loadaudit.auditor.verify.loaders import name_of
from loadaudit.auditor.verify.places import place_name
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.runtime.events.run import LoaderStarted
from loadaudit.runtime.origins import Stack, owners_of

_NAMED = 3


@dataclass
class Coverage:
    """Of one check on one loader, as far as it goes without the findings."""

    outcome: Outcome
    gaps: Sequence[str] = ()
    """What was left out of a check that was decided."""

    @property
    def is_whole(self) -> bool:
        return self.outcome.outcome is Status.PASSED and not self.gaps


def coverage_of(check: Check, loader: LoaderRecord, faults: Faults) -> Coverage:
    coverage = None
    with faults.own_work(check.name):
        coverage = _coverage(check, loader)
    cannot_apply = coverage and coverage.outcome.outcome is Status.NOT_APPLICABLE and not faults.hides_loaders
    if (fault := faults.behind(check)) and not cannot_apply:
        return Coverage(Outcome(Status.UNDECIDED, f"loadaudit itself failed ({fault.part}): {fault.error}"))
    assert coverage
    return coverage


def _coverage(check: Check, loader: LoaderRecord) -> Coverage:
    if not check.applies(loader):
        return Coverage(Outcome(Status.NOT_APPLICABLE))
    for evidence in check.needs:
        if (lack := evidence(loader)) is not None:
            return Coverage(Outcome(Status.UNDECIDED, lack))
    outcome = check.concludes(loader) if check.concludes else Outcome(Status.PASSED)
    return Coverage(outcome, [gap for evidence in check.wants if (gap := evidence(loader)) is not None])


def was_decided(outcomes: dict[LoaderRecord, Outcome]) -> bool:
    """For every loader that the run's verdict is about."""
    applicable = {loader: each for loader, each in outcomes.items() if each.outcome is not Status.NOT_APPLICABLE}
    leading = [each for loader, each in applicable.items() if loader.leads] or list(applicable.values())
    has_failed = any(each.outcome is Status.FAILED for each in applicable.values())
    return has_failed or (bool(leading) and all(each.outcome is Status.PASSED for each in leading))


def gaps_of(check: Check, coverage: dict[LoaderRecord, Coverage]) -> Iterator[NotChecked]:
    """One for each reason. It names its loaders, unless the first is among them."""
    by_reason: dict[str, list[LoaderRecord]] = defaultdict(list)
    for loader, own in coverage.items():
        for reason in [own.outcome.detail] if own.outcome.outcome is Status.UNDECIDED else own.gaps:
            by_reason[reason].append(loader)
    for reason, loaders in by_reason.items():
        is_of_first = loaders[0] is loaders[0].recording.loaders[0]
        yield NotChecked(check.name, reason if is_of_first else f"{listed([*map(name_of, loaders)])}: {reason}")


def unaudited(recording: Recording) -> Iterator[NotChecked]:
    """The loaders and the ranks that no check has seen."""
    if names := _names(recording.never_ran):
        yield NotChecked("loader", f"{listed(names)} {'were' if names[1:] else 'was'} made, but never ran")
    if names := _names([each.made for each in recording.of(LoaderStarted) if not each.is_wanted]):
        yield NotChecked(
            "other-loaders", f"{listed(names)} {'are' if names[1:] else 'is'} not the one that --loader names"
        )
    if recording.is_command and not recording.is_scan and recording.loaders:
        accounts = accounts_of(recording.loaders[0])
        if len(accounts.ranks) < accounts.world > 1:
            yield NotChecked("other-ranks", OTHER_RANKS)


def _names(stacks: Sequence[Stack]) -> list[str]:
    names = (" via ".join(place_name((frame,)) for frame in owners_of(each)[:2]) for each in stacks)
    return list(dict.fromkeys(names))


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if names[_NAMED:] else ""
    return ", ".join(names[:_NAMED]) + more
