"""GitHub Actions workflow commands, which become annotations."""

from __future__ import annotations

from loadaudit.auditor.report import phrases
from loadaudit.auditor.report.escaping import plain
from loadaudit.auditor.report.model import Finding, Report
from loadaudit.auditor.report.repository import repository_path

_MAX_MESSAGE = 4096


def render(report: Report) -> str:
    lines = [_command("notice", {"title": "loadaudit"}, own) for _, own in phrases.question_lines(report)]
    for fault in report.own_faults:
        lines.append(_command("warning", {"title": "loadaudit internal error"}, [phrases.own_fault(fault)]))
    # Only the first ten of each level are shown, so what fails the run comes first.
    lines += [_annotation(finding) for finding in sorted(report.findings, key=lambda finding: not finding.failing)]
    if report.failure:
        lines.insert(0, _command("error", {"title": "loadaudit"}, report.failure.split("\n")))
    if skipped := [f"{checks} ({reason})" for checks, reason in phrases.skipped(report)]:
        lines.append(_command("notice", {"title": "loadaudit did not check"}, skipped))
    if changes := [f"{label}: {text}" for label, text in phrases.changes(report)]:
        lines.append(_command("notice", {"title": "loadaudit changes"}, changes))
    return "\n".join([*lines, phrases.summary(report)]) + "\n"


def _annotation(finding: Finding) -> str:
    line, column, end_line, end_column = phrases.file_span(finding)
    properties = {
        "title": f"{finding.code} {finding.name}",
        "file": repository_path(finding.path),
        "line": line,
        "endLine": end_line,
    }
    if line == end_line:
        properties |= {"col": column, "endColumn": end_column}
    return _command(phrases.level(finding).replace("note", "notice"), properties, phrases.full_text(finding))


def _command(level: str, properties: dict[str, object], lines: list[str]) -> str:
    message = "\n".join(map(plain, lines))[:_MAX_MESSAGE].replace("%", "%25").replace("\n", "%0A")
    escapes = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})
    listed = ",".join(f"{key}={plain(str(value)).translate(escapes)}" for key, value in properties.items())
    return f"::{level} {listed}::{message}"
