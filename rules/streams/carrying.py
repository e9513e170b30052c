"""Which expressions of a scope keep a stream alive: variables, readers around it, and containers."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.model.containers import is_container
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call, Frame, Function
from loadaudit.rules.syntax.scope import Scope, last_word, operands, path_of, receiver_of, root_of

_ADDS = knowledge.ADDS_ITEM | knowledge.ADDS_ITEMS
_MAX_HELPERS = 3


def carried(model: Model, value: ast.expr, frame: Frame) -> Iterator[ast.expr]:
    """The value, and the expressions that stay alive inside it."""
    yield value
    inner: list[ast.expr] = []
    match value:
        case ast.Tuple(elts=inner) | ast.List(elts=inner) | ast.Dict(values=inner) | ast.BoolOp(values=inner):
            pass
        case ast.IfExp():
            inner = [value.body, value.orelse]
        case ast.ListComp(elt=item) | ast.DictComp(value=item) | ast.Starred(value=item) | ast.NamedExpr(value=item):
            inner = [item]
        case ast.GeneratorExp():
            inner = [value.generators[0].iter]
        case ast.Attribute(value=process, attr=end) if end in knowledge.PIPE_ENDS:
            inner = [process]
        case ast.Call():
            inner = [each for call in model.calls(value, frame) for each in _kept_by(model, call)]
    for each in dict.fromkeys(inner):
        yield from carried(model, each, frame)


def _kept_by(model: Model, call: Call) -> list[ast.expr]:
    """The operands that the call's result goes on reading."""
    given, on = operands(call.node), receiver_of(call.node)
    everything = [*given, on] if on else given
    if isinstance(call.callee, Scope) or (isinstance(call.callee, Function) and call.callee.scope.yields):
        return everything
    if isinstance(call.callee, Function):
        helpers = model.frames_of(call) if len(call.frame.chain) < _MAX_HELPERS else []
        kept = [each for helper in helpers for each in _returned_operands(model, helper, on)]
        return [each for each in everything if each in kept]
    if call.name in knowledge.MAPPING_MAKERS:
        return [each.value for each in call.node.keywords]
    return given if call.name in knowledge.OPENERS else everything if knowledge.reads_lazily(call.name) else []


def _returned_operands(model: Model, helper: Frame, on: ast.expr | None) -> Iterator[ast.expr | None]:
    scope = helper.scope
    for part in (part for each in scope.returns for part in carried(model, each, helper)):
        if path_of(part) and scope.is_receiver(root_of(part)):
            yield on
        elif isinstance(part, ast.Name) and part.id in scope.parameters:
            yield from (each.node for each in model.passed(helper, part.id))


class Holders:
    """The variables that stand for one stream, or for a reader around it, and the containers that it is put into."""

    def __init__(self, model: Model, scope: Scope, variables: set[str]) -> None:
        self._model, self._scope, self._frame = model, scope, model.frame(scope)
        self.variables = set(variables)
        self.containers = {name for name in variables if is_own_container(model, scope, name)}
        for target, value in [*stores_in(scope)] * 2:
            if self.keep(value):
                name = holder_of(model, scope, target)
                self.variables.add(name)
                self.containers.update([name] if is_own_container(model, scope, name) else ())
        self.variables.discard("")

    def keep(self, value: ast.expr | None) -> bool:
        parts = carried(self._model, value, self._frame) if value is not None else ()
        return any(path_of(part) in self.variables or self._is_taken_out(part) for part in parts)

    def _is_taken_out(self, node: ast.expr) -> bool:
        """Whether it is an item of one of the containers: by index, by `pop`, or as the variable of a loop."""
        match node:
            case ast.Call(ast.Attribute(source, method)):
                return method in knowledge.TAKES_ITEM.words and path_of(source) in self.containers
            case ast.Subscript(ast.Subscript(ast.Call() as pairs), ast.Constant(1)) if last_word(pairs.func) in (
                "items",
                "enumerate",
            ):
                return self._is_view(pairs)
            case ast.Subscript(ast.Call() as view):
                return last_word(view.func) not in ("keys", "items", "enumerate") and self._is_view(view)
            case ast.Subscript(source, index) if path_of(source) in self.containers:
                kinds = (getattr(each, "node", None) for each in self._model.values(source, self._frame))
                gives_keys = any(isinstance(each, (ast.Dict, ast.DictComp)) for each in kinds)
                return not (gives_keys and isinstance(index, ast.Constant) and index.value is ...)
        return False

    def _is_view(self, call: ast.Call) -> bool:
        return any(path_of(each) in self.containers for each in [*call.args[:1], receiver_of(call) or call])


def stores_in(scope: Scope) -> Iterator[tuple[ast.expr, ast.expr]]:
    """The assignments, with `container.append(value)` and the like as assignments to an item."""
    yield from scope.assignments
    for call in (each for each in scope.calls if last_word(each.func) in _ADDS.words):
        yield from ((ast.Subscript(on, call), each) for each in operands(call) if (on := receiver_of(call)))


def holder_of(model: Model, scope: Scope, target: ast.expr) -> str:
    """The local variable that an assignment puts its value in or into; nothing where the value leaves the scope."""
    if isinstance(target, ast.Subscript):
        return path_of(target.value) if is_own_container(model, scope, path_of(target.value)) else ""
    return target.id if isinstance(target, ast.Name) and target.id not in scope.outer_names else ""


def is_own_container(model: Model, scope: Scope, name: str) -> bool:
    """Whether the variable only ever holds a container that the scope itself makes."""
    written = [each.value for each in scope.bindings.get(name, ()) if not each.adds]
    made = [each for each in written if isinstance(each, ast.expr) and not isinstance(root_of(each), ast.Name)]
    return bool(made) and made == written and all(map(is_container, model.each(made, model.frame(scope))))
