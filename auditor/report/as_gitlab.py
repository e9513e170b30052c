"""GitLab Code Quality."""

from __future__ import annotations

from loadaudit.auditor.report import phrases
from loadaudit.auditor.report.as_json import dumps
from loadaudit.auditor.report.escaping import plain
from loadaudit.auditor.report.model import Report
from loadaudit.auditor.report.repository import repository_path

_SEVERITIES = {"error": "critical", "warning": "major", "note": "info"}


def render(report: Report) -> str:
    return dumps(
        [
            {
                "description": plain(f"{finding.code} " + "; ".join(phrases.full_text(finding))),
                "check_name": finding.code,
                "fingerprint": finding.fingerprint,
                "severity": _SEVERITIES[phrases.level(finding)],
                "location": {"path": repository_path(finding.path), "lines": {"begin": phrases.file_span(finding)[0]}},
            }
            for finding in report.findings
        ]
    )
