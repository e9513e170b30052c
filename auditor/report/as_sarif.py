"""SARIF 2.1.0, within what GitHub code scanning accepts."""

from __future__ import annotations

import os
from typing import Any
from urllib.parse import quote

from loadaudit.auditor.catalogue.entries import Entry, entries
from loadaudit.auditor.report import phrases
from loadaudit.auditor.report.as_json import dumps
from loadaudit.auditor.report.escaping import plain
from loadaudit.auditor.report.model import Finding, Report
from loadaudit.auditor.report.repository import repository_path

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_MAX_RESULTS = 25_000


def render(report: Report) -> str:
    findings = sorted(report.findings, key=lambda finding: not finding.failing)[:_MAX_RESULTS]
    known = {
        each.code: Entry(each.code, each.name, each.severity, each.remedy, each.name) for each in findings
    } | entries()
    codes = sorted(known)
    notices = [("note", "; ".join(lines)) for _, lines in phrases.question_lines(report)]
    notices += [("error", phrases.own_fault(fault)) for fault in report.own_faults]
    notices += [("warning", f"Not checked: {checks} ({reason})") for checks, reason in phrases.skipped(report)]
    notices += [("error", report.failure)] if report.failure else []
    notices += [("note", f"{label}: {text}") for label, text in phrases.changes(report)]
    if left_out := len(report.findings) - len(findings):
        notices.append(("warning", f"{left_out} more findings are past GitHub's limit of {_MAX_RESULTS} results"))
    run = {
        "tool": {
            "driver": {
                "name": "loadaudit",
                "semanticVersion": report.version,
                "rules": [_rule(known[c]) for c in codes],
            }
        },
        "columnKind": "unicodeCodePoints",
        "invocations": [
            {
                "executionSuccessful": not report.failure,
                "toolExecutionNotifications": [{"level": level, "message": _message(text)} for level, text in notices],
            }
        ],
        "results": [_result(finding, codes.index(finding.code)) for finding in findings],
    }
    return dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _rule(entry: Entry) -> dict[str, Any]:
    return {
        "id": entry.code,
        "name": entry.name,
        "shortDescription": {"text": entry.summary},
        "fullDescription": {"text": " ".join(" ".join(entry.manual.split("\n\n")[:2]).split())[:1024]},
        "help": {"text": f"{entry.manual}\n\nTo fix: {entry.remedy}."},
        "defaultConfiguration": {"level": entry.severity},
        "properties": {"tags": ["correctness", "data-loading"]},
    }


def _message(*lines: str) -> dict[str, str]:
    # Braces would be placeholders, and brackets a link.
    escapes = {"{": "{{", "}": "}}", "[": "\\[", "]": "\\]"}
    return {"text": "\n".join(map(plain, lines)).translate(str.maketrans(escapes)) or "-"}


def _location(path: str, line: int, column: int, end_line: int, end_column: int) -> dict[str, Any]:
    region = {"startLine": line, "startColumn": column, "endLine": end_line, "endColumn": end_column}
    return {
        "physicalLocation": {"artifactLocation": {"uri": quote(os.fsencode(repository_path(path)))}, "region": region}
    }


def _result(finding: Finding, rule_index: int) -> dict[str, Any]:
    related = []
    for index, each in enumerate(finding.related, start=1):
        line = 1 if each.cell else max(each.line, 1)
        related.append({"id": index, "message": _message(each.message), **_location(each.path, line, 1, line, 2)})
    return {
        "ruleId": finding.code,
        "ruleIndex": rule_index,
        "level": phrases.level(finding),
        "message": _message(*phrases.full_text(finding)),
        "locations": [_location(finding.path, *phrases.file_span(finding))],
        "relatedLocations": related,
        # `upload-sarif` adds GitHub's own primaryLocationLineHash, and warns about one that differs from it.
        "partialFingerprints": {"loadaudit/v1": finding.fingerprint},
        "properties": {"verdict": finding.verdict},
    }
