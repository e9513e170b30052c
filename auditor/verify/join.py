"""Give each static finding its verdict, and make a finding of each harm that no rule foresaw."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence

from loadaudit.auditor.config.catalogue import static_entries
from loadaudit.auditor.report.model import Finding, NotChecked, Related, Report
from loadaudit.auditor.system.paths import fingerprint, shown
from loadaudit.auditor.verify.judges.check import Check, Observation
from loadaudit.auditor.verify.matching import foreseen
from loadaudit.auditor.verify.recording import Recording
from loadaudit.runtime.origins import USER, Frame, installed_package

_MAX_EVIDENCE = 4
_MAX_RELATED = 3


def join(
    recording: Recording, observations: Sequence[tuple[Check, Observation]], tested: Collection[str], report: Report
) -> None:
    """`tested` names the checks that had all their evidence."""
    static = {id(linted): linted for linted in recording.sources.user_findings() if linted.finding.code != "LA002"}
    for linted in static.values():
        ran = recording.times_run(linted.path, *linted.diagnostic.statement_lines)
        is_tested = static_entries()[linted.finding.code].check in tested
        is_known = "unraised-exception" in tested and not recording.may_have_run(
            linted.path, linted.diagnostic.start[0]
        )
        linted.finding.verdict = (
            "ran-clean" if ran and is_tested else "not-reached" if not ran and is_known else "untested"
        )
    observed: dict[str, Finding] = {}
    suppressed: set[str] = set()
    for check, observation in sorted(
        observations, key=lambda pair: (pair[1].severity == "note", pair[1].only_confirms)
    ):
        if matches := list(foreseen(recording, check, observation)):
            for linted in matches:
                static[id(linted)] = linted
                _confirm(linted.finding, check, observation)
        elif observation.places and not observation.only_confirms:
            finding = _observed(recording, check, observation)
            if _is_suppressed(recording, check, observation):
                suppressed.add(finding.fingerprint)
            else:
                _add_evidence(observed.setdefault(finding.fingerprint, finding), observation)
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


def _confirm(finding: Finding, check: Check, observation: Observation) -> None:
    if finding.verdict != "confirmed":
        finding.verdict, finding.check = "confirmed", check.name
        finding.severity = observation.severity or finding.severity
        finding.remedy = _remedy(observation.remedy or finding.remedy, finding.path)
        known = {(each.path, each.line) for each in finding.related} | {(finding.path, finding.line)}
        finding.related += [
            each for each in _related(observation, [*observation.places[:1]]) if (each.path, each.line) not in known
        ]
    _add_evidence(finding, observation)


def _remedy(remedy: str, path: str) -> str:
    """An installed package is not the user's to edit."""
    if not (package := installed_package(os.path.abspath(path))):
        return remedy
    return f"this is in {package}: upgrade it, avoid the option that leads here, or ask its authors to {remedy}"


def _add_evidence(finding: Finding, observation: Observation) -> None:
    is_weaker = observation.severity == "note" and finding.severity != "note"
    if not finding.evidence or (
        len(finding.evidence) < _MAX_EVIDENCE and not is_weaker and _is_news(finding, observation)
    ):
        finding.evidence += [each for each in observation.evidence if each not in finding.evidence]


def _is_news(finding: Finding, observation: Observation) -> bool:
    """The same measurement in another worker or pass adds nothing."""

    def shape(text: str) -> str:
        return "".join(character for character in text.split(", such as")[0] if character.isalpha())

    return shape(observation.evidence[0]) not in map(shape, finding.evidence)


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
        severity=observation.severity or check.severity,
        path=shown(at.path),
        line=at.line,
        column=len(source) - len(source.lstrip()) + 1,
        message=observation.message,
        fingerprint=fingerprint(
            check.code, at.path, f"{recording.sources.identity(at.path, at.line)} {observation.subject}"
        ),
        source=source,
        remedy=_remedy(observation.remedy or check.remedy, at.path),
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
