"""Pairs of calls such as `set_default_dtype`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import site_of
from loadaudit.rules.model.callers import calls_above
from loadaudit.rules.model.gate import calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call, Frame, Value, made_by
from loadaudit.rules.patches.restores import Gap, Patch, Window
from loadaudit.rules.patches.targets import is_guarded
from loadaudit.rules.syntax.scope import Scope, operands


def unprotected_setters(model: Model, module: Scope) -> Iterator[Patch]:
    """A setter alone is a choice for the whole program. One that is later set back was meant to be temporary."""
    for call in _setters_in(model, module):
        if _sets_back(model, call):
            continue
        scope = call.frame.scope
        gap = _gap_after(model, call, call.node, call.frame)
        # A helper that returns the old value leaves the reset to its caller.
        gives_old_value = any(_is_old_value(each, call) for each in model.each(scope.returns, call.frame))
        for outer in calls_above(model, scope) if gives_old_value and not gap else ():
            if found := _gap_after(model, call, outer.node, outer.frame):
                gap = Gap(found.related)
        if gap:
            yield Patch(scope, call.node, f"torch.{_word(call)}", gap)


def _setters_in(model: Model, module: Scope) -> list[Call]:
    calls = (call for call in calls_to(model, module, knowledge.SETTER_CALLS) if is_guarded(model, call.name))
    return [call for call in calls if call.frame.scope.is_function and call.node in call.frame.scope.expressions]


def _gap_after(model: Model, setter: Call, start: ast.Call, frame: Frame) -> Gap | None:
    scope = frame.scope
    beside = [each for each in model.calls_in(frame, knowledge.SETTER_CALLS) if each.node in scope.expressions]
    later = [each for each in beside if _word(each) == _word(setter) and each.node.lineno > start.lineno]
    is_context = model.is_decorated(scope, knowledge.CONTEXT_DECORATORS)
    resets = [each.node for each in later if is_context or _sets_back(model, each)]
    resets = [each for each in resets if site_of(model, scope).reaches(start, each)]
    # With resets in handlers alone, it is meant to stay, and is only rolled back on failure.
    if all(scope.enclosing(each, ast.ExceptHandler) for each in resets):
        return None
    undos = [each.node for each in beside if _sets_back(model, each)]
    return Window(site_of(model, scope), start, resets, [start, *(each.node for each in beside)], undos).gap()


def _is_old_value(value: Value, setter: Call) -> bool:
    return made_by(value).rpartition(".")[2] == knowledge.SETTERS[_word(setter)]


def _word(call: Call) -> str:
    return call.name.rpartition(".")[2]


def _sets_back(model: Model, call: Call) -> bool:
    return any(_is_old_value(each, call) for each in model.each(operands(call.node)[:1], call.frame))
