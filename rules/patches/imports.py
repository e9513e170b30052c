"""What runs when a library is imported, and which files are scripts instead."""

from __future__ import annotations

import ast
import os

from loadaudit.rules import knowledge
from loadaudit.rules.model.callers import direct_callers
from loadaudit.rules.model.model import Model
from loadaudit.rules.syntax.scope import Scope, constant, last_word, walk


def import_of(module: Scope, package: str) -> ast.stmt | None:
    for node in module.parents if package in module.source.text else ():
        if isinstance(node, ast.Import) and any(each.name.partition(".")[0] == package for each in node.names):
            return node
        if isinstance(node, ast.ImportFrom) and not node.level and (node.module or "").partition(".")[0] == package:
            return node
    return None


def runs_at_import(model: Model, node: ast.AST, scope: Scope, hops: int = 2) -> bool:
    """Whether importing a library runs the node, directly or through a function."""
    tested = (each for test, _ in scope.conditions(node) for each in walk(test) if isinstance(each, ast.expr))
    if any(last_word(each) in ("__name__", "TYPE_CHECKING") for each in tested):
        return False
    if not scope.is_function:
        return not (scope.parent and scope.parent.is_function) and _is_library(model, scope.module)
    calls = [frame.call for frame in direct_callers(model, scope) if frame.call] if hops else []
    return any(runs_at_import(model, call.node, call.frame.scope, hops - 1) for call in calls)


def has_main_guard(module: Scope) -> bool:
    tests = (each.test for each in module.find(ast.If)) if "__name__" in module.reads else ()
    return any(constant(each) == "__main__" for test in tests for each in walk(test))


def is_imported(model: Model, module: Scope) -> bool:
    stem = _stem(module)
    others = (each for each in model.project.modules_mentioning(stem, module, "import") if each is not module)
    imported = (each.value for other in others for bindings in other.bindings.values() for each in bindings)
    return stem == "__init__" or any(isinstance(dotted, str) and stem in dotted.split(".") for dotted in imported)


def _stem(module: Scope) -> str:
    return os.path.splitext(os.path.basename(module.source.path))[0]


def _is_library(model: Model, module: Scope) -> bool:
    source = module.source
    if knowledge.is_run_by_a_tool(_stem(module)) or source.text.startswith("#!") or source.cell_starts:
        return False
    is_program = has_main_guard(module) and any(word in source.text for word in knowledge.COMMAND_LINES)
    return (bool(model.project.layout(module).package) and not is_program) or is_imported(model, module)
