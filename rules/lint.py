"""Run every rule over one file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from loadaudit.rules.engine.fixes import Fix
from loadaudit.rules.engine.site import Place, site_of
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.project import Options, Project
from loadaudit.rules.registry import RULES
from loadaudit.rules.rule import Cause, Hit, Rule, Severity
from loadaudit.rules.syntax.budget import BUDGET, BudgetExhausted
from loadaudit.rules.syntax.limits import NotAnalysable
from loadaudit.rules.syntax.scope import Scope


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
    cause: Cause | None = None
    is_excused: bool = False


def lint(project: Project, path: str, options: Options, gated: bool = True) -> list[Diagnostic]:
    """Every rule's findings, also where they share a line, the more specific first. Call it inside `on_deep_stack`."""
    project.begin()
    try:
        module = project.module(path)
    except NotAnalysable as problem:
        return [_not_analysed("not analysed", problem)]
    model = Model(project, options, gated)
    found: dict[tuple[str, tuple[int, int]], Diagnostic] = {}
    with BUDGET.for_file(len(module.source.text)):
        for diagnostic in _apply_all(model, module):
            found.setdefault((diagnostic.code, diagnostic.start), diagnostic)
    model.forget()
    return sorted(found.values(), key=lambda each: each.start[0])


def _apply_all(model: Model, module: Scope) -> Iterator[Diagnostic]:
    """What was found before the budget ran out stands, beside a finding that says which rules did not finish."""
    for position, rule in enumerate(RULES):
        try:
            yield from _apply(rule, model, module)
        except BudgetExhausted:
            unfinished = ", ".join(sorted(each.code for each in RULES[position:]))
            reason = f"it takes more than its budget of {BUDGET.allowed:,} steps, which left {unfinished} unfinished"
            yield _not_analysed("not analysed whole", NotAnalysable(reason))
            return


def _apply(rule: Rule, model: Model, module: Scope) -> Iterator[Diagnostic]:
    try:
        yield from (_diagnostic(rule, model, hit) for hit in rule.find(model, module))
    except NotAnalysable as problem:
        yield _not_analysed("not analysed whole", problem)
    except RecursionError:
        yield _not_analysed("not analysed whole", NotAnalysable("it nests too deeply for this interpreter"))


def _diagnostic(rule: Rule, model: Model, hit: Hit) -> Diagnostic:
    site = site_of(model, hit.scope)
    node = site.node(hit.node)
    (line, column), (end_line, end_column) = site.start(node), site.end(node)
    first, last = site.header_lines(site.statement(node))
    if end_line > last:
        end_line, end_column = line, len(site.scope.source.line(line).rstrip())
    identity = f"{site.scope.qualified_name} {site.header_code(node)}"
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
        block_end=site.end(node)[0],
        cause=hit.cause,
        is_excused=hit.is_excused,
    )


def _not_analysed(what: str, problem: NotAnalysable) -> Diagnostic:
    line, column = problem.line, problem.column
    return Diagnostic("LA001", f"{what}: {problem}", (line, column), (line, column + 1), (line, line))
