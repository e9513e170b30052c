"""What comes out of a container: by index, by key or by iterating."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from loadaudit.rules import knowledge
from loadaudit.rules.model.arguments import UNSEEN, Arguments
from loadaudit.rules.model.base import MAX_MEANINGS, Values
from loadaudit.rules.model.values import ITEM, Call, Expression, Extras, Frame, Function, Member, Value, made_by
from loadaudit.rules.syntax.outline import element_of

ANY_KEY = object()
_DISPLAYS = (ast.List, ast.Tuple, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp)


def is_container(value: Value) -> bool:
    if isinstance(value, Expression):
        return isinstance(value.node, (*_DISPLAYS, ast.BinOp))
    name = made_by(value)
    return isinstance(value, Extras) or name in knowledge.MAPPING_MAKERS or name in knowledge.COLLECTORS


class Containers(Arguments):
    def items(self, container: Value, key: object = ...) -> Values:
        """`key` is a constant, ANY_KEY, or Ellipsis for what iterating gives."""
        return self.bounded(("items", container, key), self._items, container, key)

    def items_of(self, containers: Iterable[Value], key: object = ...) -> list[Value]:
        return [item for container in containers for item in self.items(container, key)]

    def _items(self, container: Value, key: object) -> Iterable[Value]:
        is_mapping = isinstance(container, Extras) or made_by(container) in knowledge.MAPPING_MAKERS
        if isinstance(key, str) and (
            is_mapping or (isinstance(container, Expression) and isinstance(container.node, ast.Dict))
        ):
            frame = container.frame  # type: ignore[union-attr]
            found = self.entry(container, key, frame)
            if all(each.node is not UNSEEN for each in found):
                return self.evaluated(found)
            key = ANY_KEY
        match container:
            case Expression(node, frame):
                return (
                    self._written_items(node, frame, key)
                    if isinstance(node, (*_DISPLAYS, ast.GeneratorExp, ast.BinOp))
                    else [Member(container, ITEM)]
                )
            case Extras(frame) if not isinstance(key, str):
                return self.evaluated(self.extra_positional(frame))
            case Call(callee=Function(scope) as function) if scope.yields and (
                inside := self.enter(function, container)
            ):
                given = [each.value if isinstance(each, ast.Yield) else element_of(each.value) for each in scope.yields]
                return self.each(filter(None, given), inside)
            case Member(owner, "[]") if isinstance(key, str) and made_by(owner) in knowledge.GIVES_VIEWS:
                return [container]
            case Call() if (made := self._library_items(container, key)) is not None:
                return made
        return [Member(container, ITEM)]

    def _written_items(self, node: ast.expr, frame: Frame, key: object) -> Iterable[Value]:
        match node:
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
                if isinstance(key, int) and -len(items) <= key < len(items):
                    items = items if any(isinstance(each, ast.Starred) for each in items) else [items[key]]
                spread = (element_of(each.value) if isinstance(each, ast.Starred) else each for each in items)
                return self.each(list(spread)[: MAX_MEANINGS + 1], frame)
            case ast.Dict(keys=keys, values=values):
                pairs = list(zip(keys, values, strict=True))[: MAX_MEANINGS + 1]
                merged = self.items_of(self.each([value for name, value in pairs if name is None], frame), key)
                return merged + self.each([name if key is ... else value for name, value in pairs if name], frame)
            case ast.ListComp(elt=item) | ast.SetComp(elt=item) | ast.GeneratorExp(elt=item):
                return self.values(item, frame)
            case ast.DictComp():
                return self.values(node.key if key is ... else node.value, frame)
            case ast.BinOp(left=left, right=right):
                return self.items_of(self.each([left, right], frame), ANY_KEY if isinstance(key, int) else key)
        return ()

    def _library_items(self, call: Call, key: object) -> list[Value] | None:
        name, given, frame = call.name, call.node.args, call.frame
        if name in knowledge.SAME_ITEMS:
            return self.items_of(self.each(given[:1], frame))
        if name in knowledge.MAPPING_MAKERS:
            named = [] if key is ... else [each.value for each in call.node.keywords if each.arg]
            return self.each(named, frame) + self.items_of(self.each(given, frame), key)
        if name == "itertools.chain":
            return self.items_of(self.each(given, frame))
        if name in ("enumerate", "zip") and given:
            columns = [UNSEEN, element_of(given[0])] if name == "enumerate" else list(map(element_of, given))
            return [Expression(ast.Tuple(columns), frame)]
        if isinstance(call.node.func, ast.Attribute) and name in (".items", ".values", ".keys"):
            owner = call.node.func.value
            name_and_value = [element_of(owner), ast.Subscript(owner, ast.Name(ITEM))]
            if name == ".items":
                return [Expression(ast.Tuple(name_and_value), frame)]
            return list(self.values(name_and_value[name == ".values"], frame))
        return None
