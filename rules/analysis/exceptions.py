"""Which expressions build an exception."""

from __future__ import annotations

import ast
import builtins
import re

from loadaudit.rules.analysis.names import Names
from loadaudit.rules.analysis.scope import Scope
from loadaudit.rules.analysis.symbols import Made, Symbol

_KNOWN = {
    name for name, value in vars(builtins).items() if isinstance(value, type) and issubclass(value, BaseException)
}
_KNOWN |= {"ExceptionGroup", "queue.Empty", "queue.Full", "zipfile.BadZipFile", "gzip.BadGzipFile"}
_KNOWN |= {"subprocess.TimeoutExpired", "os.error", "re.error", "socket.error", "socket.timeout", "struct.error"}
# A class in a package that we cannot read is judged by convention. A verb in front makes it a function.
_CONVENTION = re.compile(
    r"(?!(Add|Assert|Check|Clear|Get|Handle|Log|On|Print|Raise|Record|Report|Set|Show)[A-Z])[A-Z]\w*(Error|Exception|Warning)"
)


def is_exception_class(names: Names, symbol: Symbol) -> bool:
    lineage = names.ancestors(symbol) if isinstance(symbol, Scope) and symbol.is_class else [symbol]
    outside = [base for base in lineage if isinstance(base, str)]
    return any(base in _KNOWN or ("." in base and _CONVENTION.fullmatch(base.rpartition(".")[2])) for base in outside)


def built_exception(names: Names, expression: ast.expr, scope: Scope) -> Symbol | None:
    """The class, if the expression does nothing but name or build an exception."""
    if isinstance(expression, ast.BoolOp):
        return next(filter(None, (built_exception(names, value, scope) for value in expression.values)), None)
    if isinstance(expression, ast.IfExp):
        return built_exception(names, ast.BoolOp(ast.Or(), [expression.body, expression.orelse]), scope)
    named = expression.func if isinstance(expression, ast.Call) else expression
    word = scope.spelled(named)
    if word.lstrip("_")[:1].isupper() or word in ("error", "timeout"):
        classes = names.resolve(named, scope) if word[0] != "e" or _is_module_attribute(named, scope) else []
    elif isinstance(expression, ast.Call) and _is_factory(word, scope):
        classes = [made.by if isinstance(made, Made) else made for made in names.resolve(expression, scope)]
    else:
        return None
    return classes[0] if classes and all(is_exception_class(names, each) for each in classes) else None


def _is_module_attribute(named: ast.expr, scope: Scope) -> bool:
    return isinstance(named, ast.Attribute) and f"{scope.spelled(named.value)}.{named.attr}" in _KNOWN


def _is_factory(word: str, scope: Scope) -> bool:
    """Whether this file defines a function of that name whose only statement is a `return`."""
    homes = (scope.module, scope.owner)
    definitions = [binding.value for home in homes if home for binding in home.bindings.get(word, ())]
    return any(
        isinstance(each, Scope) and each.returns and all(_is_inert(statement) for statement in each.node.body)
        for each in definitions
    )


def _is_inert(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Return) or (
        isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    )


def unread_locals(scope: Scope) -> list[tuple[str, ast.expr]]:
    """The variables of a function that are assigned a call and never read."""
    if not scope.is_function or "locals" in scope.reads:
        return []
    return [
        (name, binding.value)
        for name, bindings in scope.bindings.items()
        if name not in scope.reads and name != "_" and not any(name in inner.reads for inner in scope.walk())
        for binding in bindings
        if isinstance(binding.value, ast.Call)
    ]
