"""GitLab Code Quality."""

from __future__ import annotations

import hashlib

from loadaudit.auditor.report import phrases
from loadaudit.auditor.report.as_json import dumps
from loadaudit.auditor.report.escaping import plain
from loadaudit.auditor.report.model import Report
from loadaudit.auditor.report.repository import repository_path

_SEVERITIES = {"error": "critical", "warning": "major", "note": "info"}


def render(report: Report) -> str:
    entries = []
    for loader, lines in phrases.question_lines(report):
        entries.append(
            _entry(
                "; ".join(lines),
                "questions",
                _digest(loader.name),
                "info",
                loader.path,
                1 if loader.cell else loader.line,
            )
        )
    for fault in report.own_faults:
        at = report.loaders[0].path if report.loaders else "."
        entries.append(_entry(phrases.own_fault(fault), "internal-error", _digest(fault.part), "info", at, 1))
    for finding in report.findings:
        text, severity = f"{finding.code} " + "; ".join(phrases.full_text(finding)), _SEVERITIES[phrases.level(finding)]
        line = phrases.file_span(finding)[0]
        entries.append(_entry(text, finding.code, finding.fingerprint, severity, finding.path, line))
    return dumps(entries)


def _entry(text: str, check: str, fingerprint: str, severity: str, path: str, line: int) -> dict[str, object]:
    return {
        "description": plain(text),
        "check_name": check,
        "fingerprint": fingerprint,
        "severity": severity,
        "location": {"path": repository_path(path or "."), "lines": {"begin": line}},
    }


def _digest(name: str) -> str:
    return hashlib.sha256(ascii(name).encode()).hexdigest()[:32]
