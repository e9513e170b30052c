"""Which expressions of a function end up in what it yields or returns."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import iterated_by
from loadaudit.rules.syntax.scope import Scope, operands, receiver_of, walk

_TOUCHES_NO_DATA = knowledge.CLEANS_UP | knowledge.REPORTS | knowledge.INSPECTS


def variable(node: ast.expr, scope: Scope) -> str:
    """The local, or the field of `self` with a dot in front, that an expression is a part of."""
    field = ""
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        field, node = getattr(node, "attr", field), node.value
    if scope.is_receiver(node):
        return f".{field}"
    return node.id if isinstance(node, ast.Name) else ""


def variables(nodes: Iterable[ast.AST], scope: Scope) -> set[str]:
    """The locals and fields that the nodes mention."""
    return {variable(each, scope) for each in walk(*nodes) if isinstance(each, (ast.Name, ast.Attribute))} - {"", "."}


class DataFlow:
    """It follows data, not control: a test, an index or a length carries no sample."""

    def __init__(self, model: Model, scope: Scope, outputs: Iterable[ast.expr], variables: Iterable[str] = ()) -> None:
        self._model, self._scope, self._frame = model, scope, model.frame(scope)
        self.nodes: set[ast.AST] = set()
        self.variables = set(variables)
        pending = [(self._changed_through(target), [value]) for target, value in scope.assignments]
        for call in (each for each in scope.expressions if isinstance(each, ast.Call)):
            if (on := receiver_of(call)) is not None and not model.is_call_to(call, self._frame, _TOUCHES_NO_DATA):
                pending.append(
                    (self._changed_through(ast.Attribute(on, "") if not scope.is_receiver(on) else on), operands(call))
                )
        fresh = list(outputs)
        while fresh or any(targets & self.variables for targets, _ in pending):
            for node in (node for each in fresh for node in self.parts(each)):
                self.nodes.add(node)
                if isinstance(node, (ast.Name, ast.Attribute)):
                    self.variables.add(variable(node, scope))
            self.variables -= {"", "."}
            fresh = [each for targets, values in pending if targets & self.variables for each in values]
            pending = [each for each in pending if not each[0] & self.variables]

    def _changed_through(self, target: ast.expr) -> set[str]:
        """The variable and, where a part of it is changed, what it was taken from."""
        found = {variable(target, self._scope)}
        for binding in () if isinstance(target, ast.Name) else self._scope.bindings.get(next(iter(found)), ()):
            if isinstance(binding.value, (ast.Subscript, ast.Attribute, ast.Name)) and not binding.adds:
                found.add(variable(binding.value, self._scope))
        return found

    def parts(self, node: ast.AST) -> Iterator[ast.AST]:
        """The node, and those in it whose data goes into its value."""
        inner: Iterable[ast.AST]
        match node:
            case ast.Compare() | ast.UnaryOp(op=ast.Not()):
                return
            case ast.Call():
                calls = self._model.calls(node, self._frame)
                if calls and all(call.name in knowledge.INSPECTS for call in calls):
                    return
                is_view = bool(calls) and calls[0].name in knowledge.LAZY_VIEWS
                inner = iterated_by(calls[0]) if is_view else [node.func, *operands(node)]
            case ast.Subscript():
                inner = [node.value]
            case ast.IfExp():
                inner = [node.body, node.orelse]
            case ast.comprehension():
                inner = [node.iter]
            case _:
                inner = ast.iter_child_nodes(node)
        yield node
        for each in inner:
            yield from self.parts(each)


def outputs_of(scope: Scope) -> list[ast.expr]:
    return [*scope.returns, *(each.value for each in scope.yields if each.value)]


@remembered
def results(model: Model, scope: Scope) -> DataFlow:
    return DataFlow(model, scope, outputs_of(scope))


@remembered
def effects(model: Model, scope: Scope) -> DataFlow:
    """What goes into its parameters, onto a queue, and into the fields that its object makes samples from."""
    fields: set[str] = set()
    for method in model.methods(scope.owner) if scope.owner else ():
        if method.yields or method.name in knowledge.ITEM_HOOKS:
            fields |= {name for name in results(model, method).variables if name.startswith(".")}
    rebound = {target.id for target, _ in scope.assignments if isinstance(target, ast.Name)}
    queued = [each for call in model.calls_in(model.frame(scope), knowledge.PUTS) for each in call.node.args]
    return DataFlow(model, scope, queued, fields | set(scope.parameters) - rebound - {scope.receiver or ""})


def takes_input(node: ast.AST, scope: Scope) -> bool:
    """Whether it reads a parameter, a local or a field, and not only modules and constants."""
    for name in (each for each in ast.walk(node) if isinstance(each, ast.Name)):
        binder = scope.binder(name.id)
        bindings = binder.bindings[name.id] if binder and binder.is_function else []
        if any(not isinstance(each.value, (str, Scope)) for each in bindings):
            return True
    return False
