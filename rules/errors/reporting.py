"""Whether code tells anybody of an error: by raising, logging, counting or handing it on."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable, Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.errors.samples import outputs_of, variable, variables
from loadaudit.rules.model.callers import callers
from loadaudit.rules.model.flags import runs_by_default
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.usage import relatives
from loadaudit.rules.model.values import Call, Frame, Function
from loadaudit.rules.syntax.scope import Scope, receiver_of, walk

_MAX_HELPERS = 3


def reports(model: Model, nodes: Iterable[ast.AST], frame: Frame, depth: int = _MAX_HELPERS) -> bool:
    """Whether one of the calls among the nodes logs, or may do so. The caller has left out those under idle flags."""
    written = (node for node in nodes if isinstance(node, ast.Call))
    return any(_reports(model, call, depth) for node in written for call in model.calls(node, frame))


def _reports(model: Model, call: Call, depth: int) -> bool:
    is_statement = call.node in call.frame.scope.expressions
    if not isinstance(call.callee, (Function, Scope)):
        is_unknown = call.name not in knowledge.TELLS_NOBODY and call.name not in knowledge.INSPECTS
        return call.name in knowledge.REPORTS or (is_statement and is_unknown)
    for helper in model.frames_of(call) if depth else ():
        scope = helper.scope
        # A helper that works out a result has reported only if it does so every time.
        statements = [each for each in scope.node.body if is_statement or isinstance(each, (ast.Expr, ast.Raise))]
        nodes = active(model, statements, helper, scope.node)
        if any(isinstance(node, ast.Raise) for node in nodes) or reports(model, nodes, helper, depth - 1):
            return True
        if is_statement and any(
            isinstance(node, ast.AugAssign) and not isinstance(node.target, ast.Name) for node in nodes
        ):
            return True
    return False


def active(model: Model, statements: Iterable[ast.AST], frame: Frame, within: ast.AST) -> list[ast.AST]:
    """The calls, raises, counts and variables in the statements, but for those under a flag that is off by default."""
    nodes = (
        each
        for each in walk(*statements)
        if isinstance(each, (ast.Call, ast.Raise, ast.Assert, ast.AugAssign, ast.Name))
    )
    return [node for node in nodes if runs_by_default(model, node, frame, within)]


def is_used(model: Model, name: str, nodes: list[ast.AST], frame: Frame, depth: int = _MAX_HELPERS) -> bool:
    """Whether the variable is read among the nodes, other than for a helper that ignores it by default."""
    for node in (each for each in nodes if isinstance(each, ast.Name) and each.id == name):
        call = frame.scope.parents[node]
        helpers = model.callees(call, frame) if isinstance(call, ast.Call) and depth else []
        if not helpers or any(_uses_argument(model, node, helper, depth - 1) for helper in helpers):
            return True
    return False


def _uses_argument(model: Model, given: ast.expr, helper: Frame, depth: int) -> bool:
    scope = helper.scope
    names = [name for name in scope.parameters if any(each.node is given for each in model.passed(helper, name))]
    nodes = active(model, scope.node.body, helper, scope.node)
    is_stub = not scope.calls and not scope.reads  # A hook for subclasses to fill in.
    return not names or is_stub or bool(scope.children) or is_used(model, names[0], nodes, helper, depth)


def counts(model: Model, nodes: list[ast.AST], guarded: list[ast.stmt], frame: Frame) -> bool:
    """Whether a handler keeps a tally or a list of errors that somebody gets to see."""
    scope = frame.scope
    tests = [loop.test for loop in scope.loops_around(guarded[0]) if isinstance(loop, ast.While)]
    cursors = variables([*guarded, *tests], scope)
    for node in (each for each in nodes if isinstance(each, ast.AugAssign)):
        name = variable(node.target, scope)
        is_shared = not isinstance(node.target, ast.Name) or name in scope.outer_names
        is_shared = is_shared or name in variables(outputs_of(scope), scope)
        if (is_shared and name not in cursors) or _is_shown(model, name, scope, by_test=name not in cursors):
            return True
    lists = (receiver_of(call.node) for call in model.calls_in(frame, knowledge.ADDS_ITEM, nodes))
    return any(_is_shown(model, variable(each, scope), scope, by_test=True) for each in lists if each)


def _is_shown(model: Model, name: str, scope: Scope, by_test: bool) -> bool:
    """Whether the variable goes into a log or an error, or decides that there is one."""
    classes = relatives(model, scope.owner) if scope.owner and name.startswith(".") else []
    for each in [method for cls in classes for method in cls.children] or [scope]:
        frame = model.frame(each)
        for node in each.find(ast.Raise, ast.Assert, ast.Call) if each.mentions(name.lstrip(".")) else ():
            if isinstance(node, ast.Call) and not isinstance(each.parents[node], ast.Expr):
                continue
            nearest_test = [test for test, _ in itertools.islice(each.conditions(node), 1)]
            decides = by_test and name in variables(nearest_test, each)
            # Whether a call reports is asked last, since the answer may lie in other files.
            is_involved = decides or (name in variables([node], each) and runs_by_default(model, node, frame))
            if is_involved and any(_alarms(model, [node], frame)):
                return True
    return False


def _alarms(model: Model, nodes: Iterable[ast.AST], frame: Frame) -> Iterator[ast.AST]:
    for node in nodes:
        if isinstance(node, (ast.Raise, ast.Assert)) or (
            isinstance(node, ast.Call) and node in frame.scope.expressions and reports(model, [node], frame)
        ):
            yield node


def is_rejected(model: Model, statement: ast.AST, names: set[str], frame: Frame) -> bool:
    """Whether a None in these variables, or else a None that the statement returns, leads to an error or a log."""
    scope = frame.scope
    if _raises_alarm_on(model, names, list(scope.following(statement)), frame):
        return True
    returns_it = not names or any(variable(each, scope) in names for each in scope.returns)
    return returns_it and _callers_reject(model, scope, _MAX_HELPERS)


def _callers_reject(model: Model, function: Scope, hops: int) -> bool:
    frames = callers(model, function) if hops and function.name not in knowledge.ITEM_HOOKS else []
    return bool(frames) and all(each.call and _caller_rejects(model, each.call, hops) for each in frames)


def _caller_rejects(model: Model, call: Call, hops: int) -> bool:
    scope = call.frame.scope
    if call.node in scope.returns:
        return _callers_reject(model, scope, hops - 1)
    names = {variable(target, scope) for target, value in scope.assignments if value is call.node}
    statement = scope.enclosing(call.written, ast.stmt)
    return statement is not None and _raises_alarm_on(
        model, names, [statement, *scope.following(statement)], call.frame
    )


def _raises_alarm_on(model: Model, names: set[str], statements: list[ast.AST], frame: Frame) -> bool:
    """Judges by the first test of one of the variables."""
    scope = frame.scope
    for node in (each for each in walk(*statements) if isinstance(each, (ast.If, ast.Assert))):
        holds = _holds_if_absent(node.test, names, scope)
        if holds is None:
            continue
        if isinstance(node, ast.Assert):
            return not holds
        branch: list[ast.AST] = [*(node.body if holds else node.orelse)]
        if not branch and isinstance(node.body[-1], ast.Return) and not scope.loops_around(node):
            branch = list(scope.following(node))
        return bool(branch) and any(_alarms(model, active(model, branch, frame, branch[0]), frame))
    return False


def _holds_if_absent(test: ast.expr, names: set[str], scope: Scope) -> bool | None:
    """The test's outcome where one of the variables is None, if it looks at one."""
    match test:
        case ast.UnaryOp(ast.Not(), inner):
            return None if (outcome := _holds_if_absent(inner, names, scope)) is None else not outcome
        case ast.Compare(
            left, [ast.Is() | ast.Eq() | ast.IsNot() | ast.NotEq() as comparison], [ast.Constant(None | False)]
        ):
            return isinstance(comparison, (ast.Is, ast.Eq)) if _holds_if_absent(left, names, scope) is False else None
        case ast.BoolOp(_, parts):
            return next((each for part in parts if (each := _holds_if_absent(part, names, scope)) is not None), None)
        case ast.NamedExpr(target):
            return _holds_if_absent(target, names, scope)
    return False if isinstance(test, (ast.Name, ast.Attribute)) and variable(test, scope) in names else None
