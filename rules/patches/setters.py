"""Pairs of calls such as `set_default_dtype`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import site_of
from loadaudit.rules.model.gate import calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call, made_by
from loadaudit.rules.patches.restores import Patch, Window
from loadaudit.rules.patches.targets import is_guarded
from loadaudit.rules.syntax.scope import Scope


def unprotected_setters(model: Model, module: Scope) -> Iterator[Patch]:
    """A setter alone is a choice for the whole program. One that is later set back was meant to be temporary."""
    setters = [call for call in calls_to(model, module, knowledge.SETTER_CALLS) if is_guarded(model, call.name)]
    setters = [call for call in setters if call.frame.scope.is_function and call.node in call.frame.scope.expressions]
    for call in (each for each in setters if not _sets_back(model, each)):
        scope = call.frame.scope
        beside = [other for other in setters if other.frame is call.frame]
        later = [other for other in beside if _word(other) == _word(call) and other.node.lineno > call.node.lineno]
        is_context = model.is_decorated(scope, knowledge.CONTEXT_DECORATORS)
        resets = [other.node for other in later if is_context or _sets_back(model, other)]
        resets = [each for each in resets if site_of(model, scope).reaches(call.node, each)]
        if all(scope.enclosing(each, ast.ExceptHandler) for each in resets):
            continue  # It is meant to stay, and is only rolled back on failure.
        undos = [other.node for other in beside if _sets_back(model, other)]
        if gap := Window(site_of(model, scope), call.node, resets, [each.node for each in beside], undos).gap():
            yield Patch(scope, call.node, f"torch.{_word(call)}", gap)


def _word(call: Call) -> str:
    return call.name.rpartition(".")[2]


def _sets_back(model: Model, call: Call) -> bool:
    given = model.each([*call.node.args, *(each.value for each in call.node.keywords)][:1], call.frame)
    return any(made_by(each).rpartition(".")[2] == knowledge.SETTERS[_word(call)] for each in given)
