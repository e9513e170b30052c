"""What a `with` block closes when it ends. Many wrappers close only what they opened themselves."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import with_helpers
from loadaudit.rules.model.values import Call, Frame, Function, Instance
from loadaudit.rules.streams.carrying import carried
from loadaudit.rules.syntax.scope import Scope, operands


def left_open_by(model: Model, manager: ast.expr, frame: Frame) -> Iterator[ast.expr]:
    """The expressions in the subject of a `with` that are given to a wrapper which will not close them."""
    for part in carried(model, manager, frame):
        calls = model.calls(part, frame) if isinstance(part, ast.Call) else []
        if calls and all(_leaves_argument_open(model, call) for call in calls):
            for given in operands(calls[0].node):
                yield from carried(model, given, frame)


def _leaves_argument_open(model: Model, call: Call) -> bool:
    callee = call.callee
    if isinstance(callee, Scope):
        leaving = model.method(callee, "__exit__")
        return leaving is not None and not _may_close(model, model.frame(leaving, Instance(callee, call)))
    if isinstance(callee, Function):
        is_context = model.is_decorated(callee.scope, knowledge.CONTEXT_DECORATORS)
        return is_context and not any(_may_close(model, each) for each in model.frames_of(call))
    return call.name in knowledge.LEAVES_ARGUMENT_OPEN


def _may_close(model: Model, frame: Frame) -> bool:
    words = (*knowledge.CLOSERS.words, *knowledge.ADOPTERS.words, "__exit__")
    return any(each.scope.managed or each.scope.mentions(*words) for each in with_helpers(model, [frame]))
