from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.fixes import Fix
from loadaudit.rules.errors.exceptions import (
    ExceptionClass,
    built_exception,
    is_beyond_doubt,
    is_expected_to_fail,
    is_warning,
    name_of_class,
    unread_values,
)
from loadaudit.rules.errors.returned import is_returned_by_mistake
from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.model import Model
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.scope import Scope


@rule(
    "LA201",
    "unraised-exception",
    severity="error",
    confirmed_by="unraised-exception",
    remedy="put `raise` in front of it",
)
def unraised_exception(model: Model, module: Scope) -> Iterator[Hit]:
    """An exception or a warning is built and dropped, asserted, or returned where `raise` was meant.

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

    A `return` counts in `__init__`, beside real results, and for `NotImplementedError`. Quiet where the exception is
    stored, passed on or raised later, for factories, and for errors as values that a caller tests. `--fix
    --unsafe-fixes` adds the `raise` to a dropped one; it is unsafe because code that ran through will now stop.
    """
    for scope in module.scopes:
        for node in scope.expressions:
            if (cls := built_exception(model, node, scope)) and not is_expected_to_fail(model, node, scope):
                yield _dropped(model, scope, node, cls)
        for node in unread_values(scope):
            cls = built_exception(model, node, scope)
            if cls and is_beyond_doubt(model, node, cls) and not is_expected_to_fail(model, node, scope):
                yield _dropped(model, scope, node, cls)
        for node in scope.asserted:
            if (cls := built_exception(model, node, scope)) and _is_meant_to_fail(node, scope, cls):
                message = f"this `{name_of_class(cls)}` is asserted, which always passes, so it is never raised"
                yield Hit(scope, node, message, remedy="write `raise` in place of `assert`")
        for node in scope.returns:
            if (cls := built_exception(model, node, scope)) and is_returned_by_mistake(model, node, cls, scope):
                message = f"this `{name_of_class(cls)}` is returned, not raised, so the caller takes it for a result"
                yield Hit(scope, node, message, remedy="write `raise` in place of `return`")


def _is_meant_to_fail(asserted: ast.expr, scope: Scope, cls: ExceptionClass) -> bool:
    """A test may assert a library's class only to see that it exists, but not in a branch, and not a builtin."""
    if isinstance(asserted, (ast.Name, ast.Attribute)):
        return cls in knowledge.EXCEPTIONS or any(scope.conditions(asserted))
    return isinstance(asserted, ast.Call)


@remembered
def _statements_by_line(model: Model, scope: Scope) -> Counter[int]:
    return Counter(statement.lineno for statement in scope.find(ast.Expr))


def _dropped(model: Model, scope: Scope, node: ast.expr, cls: ExceptionClass) -> Hit:
    name = name_of_class(cls)
    if is_warning(model, cls):
        return Hit(scope, node, f"this `{name}` is built but never shown", remedy="pass it to `warnings.warn`")
    statement = scope.parents[node]
    is_bare = (
        isinstance(statement, ast.Expr)
        and isinstance(node, (ast.Call, ast.Name, ast.Attribute))
        and statement.col_offset == node.col_offset
    )
    is_alone = _statements_by_line(model, scope)[node.lineno] == 1
    fix = Fix("raise", node.lineno, node.lineno, safe=False) if is_bare and is_alone else None
    return Hit(
        scope, node, f"this `{name}` is built but never raised, so the code goes on as if nothing were wrong", fix=fix
    )
