"""`mock.patch(...).start()`, and what stops it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import site_of
from loadaudit.rules.model.gate import calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.usage import relatives
from loadaudit.rules.model.values import ANY_NAME, ITEM, Call, Member, made_at
from loadaudit.rules.patches.restores import Patch, Window
from loadaudit.rules.patches.targets import mocked_by
from loadaudit.rules.syntax.scope import Scope


def leaky_mocks(model: Model, module: Scope) -> Iterator[Patch]:
    starts = calls_to(model, module, knowledge.MOCK_STARTS)
    for start in starts:
        patcher, scope = start.callee.owner if isinstance(start.callee, Member) else None, start.frame.scope
        if not isinstance(patcher, Call) or not (mocked := mocked_by(model, patcher)):
            continue
        name = mocked[0].replace(f".{ANY_NAME}", ".*")
        stops = [(each, stop) for each in _stoppers(model, scope) for stop in _stops(model, each, patcher)]
        called = [call for call in scope.calls if any(call.func is stop for _, stop in stops)]
        if not stops and not any(made_at(each, patcher.node) for each in model.each(scope.returns, start.frame)):
            yield Patch(scope, start.node, name)
        elif stops and len(called) == len(stops):
            others = [each.node for each in starts if each.frame is start.frame]
            if gap := Window(site_of(model, scope), start.node, called, others).gap():
                yield Patch(scope, start.node, name, gap)


def _stoppers(model: Model, starter: Scope) -> list[Scope]:
    """The scopes that can stop a patcher started here: those of its class, and those outside any class."""
    scopes = [scope for cls in (relatives(model, starter.owner) if starter.owner else ()) for scope in cls.scopes]
    scopes += [scope for scope in starter.module.scopes if not scope.owner]
    return [scope for scope in scopes if scope.mentions(*knowledge.MOCK_STOPS.words)]


def _stops(model: Model, scope: Scope, patcher: Call) -> Iterator[ast.Attribute]:
    for node in scope.find(ast.Attribute):
        receivers = model.values(node.value, model.frame(scope)) if node.attr == "stop" else ()
        is_any = any(isinstance(each, Member) and each.name == ITEM for each in receivers)
        if node.attr == "stopall" or is_any or any(made_at(each, patcher.node) for each in receivers):
            yield node
