from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.analysis.exceptions import built_exception, unread_locals
from loadaudit.rules.analysis.gate import Trigger
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.site import Site
from loadaudit.rules.analysis.symbols import Symbol, word_of
from loadaudit.rules.fixes import Fix
from loadaudit.rules.rule import Hit, rule

_WARNINGS = ("Warning", "UserWarning", "DeprecationWarning", "FutureWarning", "RuntimeWarning", "ResourceWarning")


@rule(
    "LA201",
    "unraised-exception",
    severity="error",
    trigger=Trigger.DROPPED_EXCEPTION,
    confirmed_by="unraised-exception",
    remedy="put `raise` in front of it",
)
def unraised_exception(site: Site) -> Iterator[Hit]:
    """An exception or a warning is built and dropped.

    The code goes on as if nothing were wrong, and fails later, somewhere unrelated, or not at all. The project's own
    classes are judged by their bases, across files. Classes from other packages are judged by their names.

    Example:
        def check(batch):
            if "target" not in batch:
                KeyError("the batch has no target")

    Instead:
        def check(batch):
            if "target" not in batch:
                raise KeyError("the batch has no target")

    Quiet where it is returned, stored, passed on or raised later. `--fix --unsafe-fixes` adds the `raise`; it is unsafe
    because code that ran through will now stop.
    """
    for statement in site.find(cst.Expr):
        built = built_exception(site.names, site.term(statement.value), site.scope)
        if built and not _expects_failure(site, statement):
            alone = isinstance(statement.value, (cst.Call, cst.Name, cst.Attribute)) and not statement.value.lpar
            line = site.line(statement)
            single = sum(site.line(other) == line for other in site.find(cst.Expr)) == 1
            yield _hit(site, statement.value, built, Fix("raise", line, line, safe=False) if alone and single else None)
    unread = {name for name, _ in unread_locals(site.scope)}
    for target, value in site.assignments() if unread else ():
        if isinstance(target, cst.Name) and site.identifiers(target) <= unread and isinstance(value, cst.Call):
            built = built_exception(site.names, site.term(value), site.scope)
            if (
                built
                and not _expects_failure(site, value)
                and len(list(site.assignments(site.flow.statement(value)))) == 1
            ):
                yield _hit(site, value, built, None)


def _hit(site: Site, node: cst.BaseExpression, built: Symbol, fix: Fix | None) -> Hit:
    name = word_of(built)
    if name.endswith("Warning") or site.names.inherits(built, *_WARNINGS):
        return Hit(node, f"this `{name}` is built but never shown", remedy="pass it to `warnings.warn`")
    return Hit(node, f"this `{name}` is built but never raised, so the code goes on as if nothing were wrong", fix=fix)


def _expects_failure(site: Site, node: cst.CSTNode) -> bool:
    """A test that the constructor itself raises, or a probe of whether a name exists."""
    for outer in site.ancestors(node):
        if isinstance(outer, cst.With) and any("raises" in site.code(item).lower() for item in outer.items):
            return True
        if isinstance(outer, cst.Try) and site.holds(outer.body, node) and not site.has(node, cst.Call):
            return True
    return False
