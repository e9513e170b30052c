"""What is lost when a handler takes an error: do samples pass through the guarded code, and what makes up for it?"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.errors import reporting
from loadaudit.rules.errors.handlers import YIELDS, Handler
from loadaudit.rules.errors.samples import DataFlow, effects, results, variable, variables
from loadaudit.rules.model.callers import origins
from loadaudit.rules.model.containers import ANY_KEY, is_container
from loadaudit.rules.model.values import Call, Function, constant_of, made_by
from loadaudit.rules.syntax.scope import Scope, constant, last_word, leaves, operands, receiver_of, walk

_STAND_INS = knowledge.BLANKS | knowledge.NOISE


def is_harmless(handler: Handler) -> bool:
    return not (guards_result(handler) or guards_effect(handler)) or is_made_up_for(handler)


def is_made_up_for(handler: Handler) -> bool:
    """Whether a bad input still ends in an error or a log, further on."""
    return _falls_back(handler) or _retries_then_raises(handler) or _is_rejected_later(handler)


def guards_result(handler: Handler) -> bool:
    """Whether an error here changes what the function yields or returns."""
    if handler.guards(*YIELDS):
        return True
    if not handler.work or _is_probe(handler):
        return False
    flow = results(handler.model, handler.scope)
    return not flow.nodes.isdisjoint(handler.work) or _checks_sample(handler, flow)


def guards_effect(handler: Handler) -> bool:
    """Whether it changes what the function puts into a parameter, a queue, or a field that samples are made from."""
    model, frame = handler.model, handler.frame
    if not handler.work or _is_probe(handler):
        return False
    if not effects(model, handler.scope).nodes.isdisjoint(handler.work):
        return True
    statements = (node for node in handler.work if isinstance(node, ast.Call) and node in handler.scope.expressions)
    helpers = (each for node in statements for each in model.callees(node, frame))
    own = (each.scope for each in helpers if each.receiver and each.receiver == frame.receiver)
    return any(isinstance(node, ast.Call) for helper in own for node in effects(model, helper).nodes)


def _checks_sample(handler: Handler, flow: DataFlow) -> bool:
    """Whether the guarded code only tests a sample, which is then passed over."""
    skipped = [*getattr(handler.statement, "orelse", ())]
    skipped += handler.loop.body if handler.loop and handler.has(ast.Continue) else ()
    gives_up = handler.has(ast.Return) and handler.scope.name in knowledge.ITEM_HOOKS
    is_skipped = gives_up or not flow.nodes.isdisjoint(walk(*skipped))
    return is_skipped and not flow.variables.isdisjoint(_locals_in(handler.work))


def _is_probe(handler: Handler) -> bool:
    """An optional import, or a question whose answer is whether it failed."""
    scope = handler.scope
    if handler.guards(ast.Import, ast.ImportFrom):
        return _locals_in(handler.work).isdisjoint(set(scope.parameters) - {scope.receiver})
    if handler.returned:
        return all(isinstance(constant(each), bool) for each in handler.returned)
    flags = {ast.dump(target) for target, value in handler.assigned if isinstance(constant(value), bool)}
    asked = {ast.dump(target) for target, _ in scope.assignments_in(handler.statement.body)}
    return bool(asked) and asked <= flags


def _falls_back(handler: Handler) -> bool:
    """Whether the same input goes on to another routine."""
    scope = handler.scope
    second_try: list[ast.AST] = list(handler.body)
    if not (handler.body and leaves(handler.body)):
        later = list(scope.following(handler.statement))
        lost = {variable(target, scope) for target, _ in scope.assignments_in([handler.statement])}
        again = [value for target, value in scope.assignments_in(later) if variable(target, scope) in lost]
        second_try += (
            later
            if handler.guards(ast.Return, ast.Continue)
            else [each for each in again if not lost & _locals_in([each])]
        )
    # A call whose result is dropped, such as `skipped.add(index)`, only keeps books.
    routines = [node for node in walk(*second_try) if node not in scope.expressions and _is_routine(handler, node)]
    replaced = {variable(target, scope) for target, value in handler.assigned if not _is_routine(handler, value)}
    return bool((_inputs(scope, handler.work) - replaced) & _inputs(scope, routines))


def _is_routine(handler: Handler, node: ast.AST) -> bool:
    """A call that works on its input, and gives neither a blank nor another sample."""
    if not isinstance(node, ast.Call):
        return False
    model, frame = handler.model, handler.frame
    callees = origins(model, model.values(node.func, frame), 1)
    return not any(_makes_stand_in(handler, call) for each in callees for call in model.calls_of(each, node, frame))


def _makes_stand_in(handler: Handler, call: Call) -> bool:
    model = handler.model
    if not isinstance(call.callee, Function):
        return call.name in _STAND_INS | knowledge.DRAWS | knowledge.INSPECTS
    if call.callee.scope is handler.scope or call.callee.scope.name in knowledge.ITEM_HOOKS:
        return True
    made = list(model.result(call))
    made += model.items_of(filter(is_container, made), ANY_KEY)
    return all(constant_of(each) is not ... for each in made) or any(made_by(each) in _STAND_INS for each in made)


def _inputs(scope: Scope, nodes: Iterable[ast.AST]) -> set[str]:
    """The variables that the nodes are given as they are, and the parameters that those were made from."""
    found: set[str] = set()
    for node in nodes:
        given = [*operands(node), receiver_of(node)] if isinstance(node, ast.Call) else [node]
        found.update(name for each in given for name in _plain_references(each))
        if isinstance(node, ast.Call) and not scope.parameters[1:]:
            found.update(variable(each, scope) for each in operands(node))  # Its fields are all that it is given.
    found = {name for name in found - {scope.receiver} if name[:1] == "." or name in scope.bindings}
    sources = [
        each.value for name in found for each in scope.bindings.get(name, ()) if isinstance(each.value, ast.expr)
    ]
    return found | (_locals_in(sources) & set(scope.parameters) - {scope.receiver or ""})


def _plain_references(node: ast.AST | None) -> Iterator[str]:
    """`rows` and `index` in `rows[index].path`, but nothing in `index + 1`."""
    if isinstance(node, ast.Name):
        yield node.id
    elif isinstance(node, (ast.Subscript, ast.Attribute, ast.Starred)):
        yield from _plain_references(node.value)
        yield from _plain_references(getattr(node, "slice", None))
    elif isinstance(node, (ast.ListComp, ast.GeneratorExp)):
        yield from _plain_references(node.generators[0].iter)


def _retries_then_raises(handler: Handler) -> bool:
    """Whether a loop tries the same input again, or several routines on it, and raises if none works."""
    loop, scope = handler.loop, handler.scope
    if loop is None or handler.guards(*YIELDS) or not handler.guards(ast.Return, ast.Break):
        return False
    if not any(isinstance(each, ast.Raise) for each in [*loop.orelse, *scope.following(loop)][:2]):
        return False
    counts = isinstance(loop, ast.While) or handler.model.calls_in(handler.frame, knowledge.COUNTERS, [loop.iter])
    changing = scope.assignments_in([loop]) if counts else handler.assigned
    varying = variables((target for target, _ in changing if target not in handler.guarded), scope)
    return varying.isdisjoint(_locals_in(handler.work))


def _is_rejected_later(handler: Handler) -> bool:
    """Whether the None or False that it leaves is tested afterwards, and leads to an error or a log."""
    scope, left = handler.scope, [*(value for _, value in handler.assigned), *handler.returned]
    if any(each is not None and constant(each) not in (None, False) for each in left):
        return False
    if not left and handler.has(ast.Continue, ast.Break):
        return False
    unset = handler.assigned if left else scope.assignments_in(handler.statement.body)
    names = variables((target for target, _ in unset), scope)
    return reporting.is_rejected(handler.model, handler.statement, names, handler.frame)


def skips_sample(handler: Handler) -> bool:
    """Whether a generator goes on to its next item, past the `yield` for this one."""
    loop = handler.loop
    inside = {type(node) for node in walk(loop)} if loop else set()
    counts = isinstance(loop, ast.For) and handler.model.calls_in(handler.frame, knowledge.COUNTERS, [loop.iter])
    if (counts and inside & {ast.Break, ast.Return}) or inside.isdisjoint(YIELDS) or handler.has(*YIELDS, ast.Return):
        return False
    return handler.has(ast.Continue) or (handler.guards(*YIELDS) and not handler.has(ast.Break, ast.Call))


def gives_blank(handler: Handler) -> bool:
    """Whether `__getitem__` answers with nothing, a blank, or another sample."""
    scope, nodes = handler.scope, list(walk(*handler.body))
    is_nothing = any(each is None or constant(each) is None for each in handler.returned)
    is_another = any(isinstance(each, ast.Subscript) and scope.is_receiver(each.value) for each in nodes) or any(
        isinstance(each, ast.Call) and last_word(each.func) == "__getitem__" for each in nodes
    )
    is_blank = bool(handler.model.calls_in(handler.frame, _STAND_INS, nodes))
    return scope.name == "__getitem__" and (is_nothing or is_another or is_blank)


def _locals_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {each.id for each in walk(*nodes) if isinstance(each, ast.Name)}
