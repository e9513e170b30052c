"""Give each static finding its verdict, and make a finding of each observation that no rule foresaw."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from loadaudit.auditor.catalogue.entries import static_entries
from loadaudit.auditor.check.linting import Linted
from loadaudit.auditor.report.model import Finding, NotChecked, Related, Report, Status
from loadaudit.auditor.system.paths import fingerprint, shown
from loadaudit.auditor.verify.judges.check import Check, Observation
from loadaudit.auditor.verify.matching import foreseen
from loadaudit.auditor.verify.outcomes import Coverage
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.runtime.events.code import LineRan
from loadaudit.runtime.events.run import LoaderStarted
from loadaudit.runtime.origins import USER, Frame, Stack, installed_package

_MAX_EVIDENCE = 4
_MAX_RELATED = 3


@dataclass(frozen=True)
class Measured:
    """An observation, and the finding that it has made or confirmed."""

    finding: Finding
    observation: Observation

    def is_about(self, loader: LoaderRecord) -> bool:
        known = [each.key for each in loader.recording.loaders]
        return (
            loader.key in (self.observation.loader, self.observation.other_loader)
            or self.observation.loader not in known
        )


def join(
    recording: Recording,
    observations: Sequence[tuple[Check, Observation]],
    coverage: Mapping[str, Mapping[LoaderRecord, Coverage]],
    report: Report,
) -> list[Measured]:
    """`coverage` is by the name of the check. What it returns holds the suppressed findings too."""
    static = {id(linted): linted for linted in recording.sources.user_findings() if linted.finding.code != "LA002"}
    for linted in static.values():
        linted.finding.verdict = _verdict_unless_confirmed(recording, linted, coverage)
    observed: dict[str, Finding] = {}
    suppressed: set[str] = set()
    measured: list[Measured] = []
    for check, observation in sorted(
        observations, key=lambda pair: (pair[1].severity == "note", pair[1].only_confirms)
    ):
        findings = []
        for linted in foreseen(recording, check, observation):
            static[id(linted)] = linted
            _confirm(linted.finding, check, observation)
            findings.append(linted.finding)
        if not findings and observation.places and not observation.only_confirms:
            finding = _observed(recording, check, observation)
            if _is_suppressed(recording, check, observation):
                suppressed.add(finding.fingerprint)
            else:
                finding = observed.setdefault(finding.fingerprint, finding)
            findings.append(finding)
        for finding in findings:
            _add_evidence(finding, observation, [each.observation for each in measured if each.finding is finding])
            measured.append(Measured(finding, observation))
    for linted in static.values():
        finding = linted.finding
        runtime_codes = {check.code for check, _ in observations if check.name == finding.check}
        if finding.code == "LA001":
            report.not_checked.append(NotChecked("lint", f"{finding.path}: {finding.message}"))
        elif linted.suppressed or runtime_codes & recording.sources.suppressed_codes(
            linted.path, linted.diagnostic.start[0]
        ):
            suppressed.add(finding.fingerprint)
        else:
            report.findings.append(finding)
    report.findings += observed.values()
    report.findings.sort(key=lambda finding: finding.order)
    report.suppressed = len(suppressed)
    return measured


def _verdict_unless_confirmed(
    recording: Recording, linted: Linted, coverage: Mapping[str, Mapping[LoaderRecord, Coverage]]
) -> str:
    first, last = linted.diagnostic.statement_lines
    if not recording.times_run(linted.path, first, last):
        sees_lines = all(each.is_whole for each in coverage.get("unraised-exception", {}).values())
        is_known = sees_lines and "unraised-exception" in coverage
        is_known &= not recording.may_have_run(linted.path, linted.diagnostic.start[0])
        return "not-reached" if is_known else "untested"
    by_loader = coverage.get(static_entries()[linted.finding.code].check or "", {})
    own = [by_loader[each] for each in _loaders_at(recording, linted.path, first, last) if each in by_loader]
    own = [each for each in own if each.outcome.outcome is not Status.NOT_APPLICABLE]
    return "ran-clean" if own and all(each.is_whole for each in own) else "untested"


def _loaders_at(recording: Recording, path: str, first: int, last: int) -> list[LoaderRecord]:
    """Those that the statement may be about. None if one of them may be a loader that was not audited."""

    def makes(stack: Stack) -> bool:
        return any(frame.path == path and first <= frame.line <= last for frame in stack)

    unaudited = [*recording.never_ran, *(each.made for each in recording.of(LoaderStarted) if not each.is_wanted)]
    if any(map(makes, unaudited)):
        return []
    if made_here := [each for each in recording.loaders if makes(each.made)]:
        return made_here
    runs = [each for each in recording.of(LineRan) if each.path == path and first <= each.line <= last]
    ran_for_a_loader = any(each.reader.loader for each in runs) or not recording.is_command
    return recording.loaders if ran_for_a_loader or not unaudited else []


def _confirm(finding: Finding, check: Check, observation: Observation) -> None:
    if finding.verdict != "confirmed":
        finding.verdict, finding.check = "confirmed", check.name
        finding.severity = observation.severity or finding.severity
        finding.remedy = _remedy(observation.remedy or finding.remedy, finding.path)
        known = {(each.path, each.line) for each in finding.related} | {(finding.path, finding.line)}
        finding.related += [
            each for each in _related(observation, [*observation.places[:1]]) if (each.path, each.line) not in known
        ]


def _remedy(remedy: str, path: str) -> str:
    """An installed package is not the user's to edit."""
    if not (package := installed_package(os.path.abspath(path))):
        return remedy
    return f"this is in {package}: upgrade it, avoid the option that leads here, or ask its authors to {remedy}"


def _add_evidence(finding: Finding, observation: Observation, earlier: Sequence[Observation]) -> None:
    """The same measurement in another worker or pass adds nothing."""
    is_weaker = observation.severity == "note" and finding.severity != "note"
    is_news = all((each.subject, each.measure) != (observation.subject, observation.measure) for each in earlier)
    if not finding.evidence or (len(finding.evidence) < _MAX_EVIDENCE and is_news and not is_weaker):
        finding.evidence += [each for each in observation.evidence if each not in finding.evidence]


def _related(observation: Observation, others: Sequence[Frame]) -> list[Related]:
    named = [Related(shown(frame.path), frame.line, message) for frame, message in observation.related]
    leading = [Related(shown(frame.path), frame.line, f"in `{frame.function}`") for frame in others if frame.function]
    return list({(each.path, each.line): each for each in (*leading, *named)}.values())[-_MAX_RELATED:]


def _observed(recording: Recording, check: Check, observation: Observation) -> Finding:
    at, *rest = dict.fromkeys(observation.places)
    source = recording.sources.line(at.path, at.line)
    # One line of the user's and one of a library's say how the run got there.
    others = [next((frame for frame in rest if (frame.origin == USER) == users), None) for users in (True, False)]
    related = [
        each
        for each in _related(observation, [frame for frame in others if frame])
        if (each.path, each.line) != (shown(at.path), at.line)
    ]
    return Finding(
        code=check.code,
        name=check.name,
        severity=observation.severity or check.entry.severity,
        path=shown(at.path),
        line=at.line,
        column=len(source) - len(source.lstrip()) + 1,
        message=observation.message,
        fingerprint=fingerprint(
            check.code, at.path, f"{recording.sources.identity(at.path, at.line)} {observation.subject}"
        ),
        source=source,
        remedy=_remedy(observation.remedy or check.entry.remedy, at.path),
        related=related,
        verdict="observed",
        check=check.name,
    )


def _is_suppressed(recording: Recording, check: Check, observation: Observation) -> bool:
    """By the check's own code, or by that of a rule that it confirms, at any of the user's lines that it names."""
    codes = {check.code, *(code for code, entry in static_entries().items() if entry.check == check.name)}
    named = [
        *observation.places[:1],
        *[frame for frame in observation.places if frame.origin == USER][:2],
        *(frame for frame, _ in observation.related),
    ]
    return any(codes & recording.sources.suppressed_codes(frame.path, frame.line) for frame in named)
