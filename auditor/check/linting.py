"""One file's findings: the rules' diagnostics, with suppressions applied and fingerprints given."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from loadaudit.auditor.catalogue.entries import codes_for, static_entries
from loadaudit.auditor.check.causes import Entry, Share
from loadaudit.auditor.check.suppressions import Suppression, suppressions_in
from loadaudit.auditor.report.model import Finding, Related
from loadaudit.auditor.system.paths import fingerprint, shown
from loadaudit.rules.lint import Diagnostic, lint
from loadaudit.rules.model.project import Options, Project
from loadaudit.rules.syntax.limits import NotAnalysable
from loadaudit.rules.syntax.source import Source

_SHOWN_CHARACTERS = 400


@dataclass
class Linted(Entry):
    path: str
    diagnostic: Diagnostic
    others: tuple[Diagnostic, ...] = ()
    """The other places that the finding stands for, once those of one cause are joined."""


def lint_file(project: Project, path: str, options: Options) -> list[Linted]:
    """Every rule's findings. Of those that share a line, the more specific comes first."""
    diagnostics = lint(project, path, options)
    source = readable_source(project, path)
    comments = suppressions_in(source)
    by_line: dict[int, list[Suppression]] = defaultdict(list)
    for comment in comments:
        by_line[comment.applies_to].append(comment)
    used = {diagnostic: _covering(diagnostic, by_line) for diagnostic in diagnostics}
    if not any(diagnostic.code == "LA001" for diagnostic in diagnostics):
        working = {comment for covering in used.values() for comment in covering}
        diagnostics += _unused([comment for comment in comments if comment not in working])
    found = []
    for diagnostic in diagnostics:
        finding, is_suppressed = _finding(project, source, diagnostic), bool(used.get(diagnostic))
        found.append(Linted(finding, is_suppressed, _share(diagnostic), path, diagnostic))
    seen: Counter[tuple[str, str]] = Counter()
    for linted in sorted(found, key=lambda each: each.diagnostic.start):
        code, identity = linted.diagnostic.code, linted.diagnostic.identity
        linted.finding.fingerprint = fingerprint(code, path, identity, seen[code, identity])
        seen[code, identity] += 1
    return [each for each in found if not each.diagnostic.is_excused]


def _share(diagnostic: Diagnostic) -> Share | None:
    cause = diagnostic.cause
    if cause is None:
        return None
    return Share(fingerprint(diagnostic.code, cause.path, f"cause: {cause.identity}"), cause.note)


def readable_source(project: Project, path: str) -> Source:
    try:
        return project.source(path)
    except NotAnalysable:
        return Source(path, "")


def shown_line(source: Source, line: int) -> str:
    return source.line(line)[:_SHOWN_CHARACTERS].rstrip()


def _covering(diagnostic: Diagnostic, by_line: dict[int, list[Suppression]]) -> list[Suppression]:
    first, last = diagnostic.statement_lines
    selectors = diagnostic.code, static_entries()[diagnostic.code].name
    return [each for line in range(first, last + 1) for each in by_line.get(line, ()) if each.selector in selectors]


def _unused(comments: list[Suppression]) -> Iterator[Diagnostic]:
    for comment in comments:
        codes = codes_for(comment.selector) if comment.selector else set()
        if not comment.selector:
            message = "this suppression names no code, as in `ignore[LA101]`, so it hides nothing"
        elif not codes or (comment.selector.upper().startswith(("LA", "ALL")) and comment.selector not in codes):
            message = f"this suppression names `{comment.selector}`, which is not a code"
        elif codes <= static_entries().keys():
            message = f"nothing here has `{comment.selector}`, so this suppression is unused"
        else:
            continue
        start = comment.line, comment.column
        yield Diagnostic(
            "LA002", message, start, (comment.line, comment.column + 1), (comment.line,) * 2, comment.selector
        )


def _finding(project: Project, source: Source, diagnostic: Diagnostic) -> Finding:
    entry = static_entries()[diagnostic.code]
    cell, line = source.locate(diagnostic.start[0])
    related = []
    for place in diagnostic.related:
        other_cell, other_line = readable_source(project, place.path).locate(place.line)
        related.append(Related(shown(place.path), other_line, place.message, other_cell))
    fix = diagnostic.fix if cell is None else None
    return Finding(
        code=entry.code,
        name=entry.name,
        severity=diagnostic.severity or entry.severity,
        path=shown(source.path),
        line=line,
        column=diagnostic.start[1],
        end_line=line + diagnostic.end[0] - diagnostic.start[0],
        end_column=diagnostic.end[1],
        cell=cell,
        message=diagnostic.message,
        remedy=diagnostic.remedy or entry.remedy,
        source=shown_line(source, diagnostic.start[0]),
        related=related,
        check=entry.check,
        fix=fix and ("safe" if fix.safe else "unsafe"),
    )
