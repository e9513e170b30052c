"""Run every rule over one file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from loadaudit.rules.analysis.gate import fires
from loadaudit.rules.analysis.limits import NotAnalysable
from loadaudit.rules.analysis.names import Names
from loadaudit.rules.analysis.project import Project
from loadaudit.rules.analysis.scope import Scope
from loadaudit.rules.analysis.site import Place, Site, release_sites, site_of
from loadaudit.rules.fixes import Fix
from loadaudit.rules.registry import RULES
from loadaudit.rules.rule import Hit, Rule, Severity


@dataclass(frozen=True)
class Diagnostic:
    """Lines count through the whole file, also in a notebook. Columns start at 1."""

    code: str
    message: str
    start: tuple[int, int]
    end: tuple[int, int]
    statement_lines: tuple[int, int]
    identity: str = ""
    """The scope and the code, without formatting: what a fingerprint is made of."""
    related: tuple[Place, ...] = ()
    severity: Severity | None = None
    remedy: str | None = None
    fix: Fix | None = None
    subject: str = ""
    block_end: int = 0
    """The last line of the node with the block under it."""


def lint(project: Project, path: str, gated: bool = True) -> list[Diagnostic]:
    """Call it inside `on_deep_stack`, after `project.begin`."""
    found: list[Diagnostic] = []
    names = Names(project)
    try:
        scopes = list(project.module(path).walk())
    except NotAnalysable as problem:
        return [_not_analysed("not analysed", problem)]
    for scope in scopes:
        try:
            found += _lint_scope(names, scope, gated)
        except NotAnalysable as problem:
            found.append(_not_analysed(f"`{scope.qualified_name}` was not analysed", problem))
        except RecursionError:
            too_deep = NotAnalysable("it nests too deeply for this interpreter", scope.line)
            found.append(_not_analysed(f"`{scope.qualified_name}` was not analysed", too_deep))
    release_sites(names)
    return _one_code_per_line(found)


def _lint_scope(names: Names, scope: Scope, gated: bool) -> Iterator[Diagnostic]:
    for rule in RULES:
        if not gated or fires(rule.trigger, names, scope):
            site = site_of(names, scope)
            yield from (_diagnostic(rule, site, hit) for hit in rule.find(site))


def _diagnostic(rule: Rule, site: Site, hit: Hit) -> Diagnostic:
    (line, column), (end_line, end_column) = site.start(hit.node), site.end(hit.node)
    first, last = site.header_lines(site.flow.statement(hit.node))
    if end_line > last:
        end_line, end_column = line, len(site.scope.source.line(line).rstrip())
    identity = f"{site.scope.qualified_name} {site.header_code(hit.node)}"
    return Diagnostic(
        code=rule.code,
        message=hit.message,
        start=(line, column + 1),
        end=(end_line, end_column + 1),
        statement_lines=(first, last),
        identity=identity,
        related=tuple(hit.related),
        severity=hit.severity,
        remedy=hit.remedy,
        fix=hit.fix,
        subject=hit.subject,
        block_end=site.end(hit.node)[0],
    )


def _not_analysed(what: str, problem: NotAnalysable) -> Diagnostic:
    line, column = problem.line, problem.column
    return Diagnostic("LA001", f"{what}: {problem}", (line, column), (line, column + 1), (line, line))


def _one_code_per_line(found: list[Diagnostic]) -> list[Diagnostic]:
    rank = {rule.code: index for index, rule in enumerate(RULES)}
    winners: dict[int, str] = {}
    kept: dict[tuple[int, int], Diagnostic] = {}
    for diagnostic in sorted(found, key=lambda each: rank.get(each.code, -1)):
        if winners.setdefault(diagnostic.start[0], diagnostic.code) == diagnostic.code:
            kept.setdefault(diagnostic.start, diagnostic)
    return [kept[start] for start in sorted(kept)]
