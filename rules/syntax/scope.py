"""A module, class or function as the outline records it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.source import Source

Position = tuple[int, int]
Definition = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
Node = TypeVar("Node", bound=ast.AST)
LOOPS = (ast.For, ast.AsyncFor, ast.While)
_DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_LEAVES = (ast.Name, ast.Constant)
_LEAF_FIELDS = {"ctx", "op", "ops", "type_comment", "conversion", "is_async", "annotation"}
CHILD_FIELDS: dict[type, list[str]] = {
    kind: [name for name in kind._fields if name not in _LEAF_FIELDS]
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST)
}


@dataclass(eq=False, slots=True)
class Block:
    """Statements that run together, by their lines."""

    first: int
    last: int
    parent: Block | None
    is_loop: bool = False
    ending: type[ast.stmt] | None = None
    """The `return` or `raise` that ends a branch of an `if`."""
    other_branch: Block | None = None


@dataclass(eq=False, slots=True)
class Binding:
    """One way a name gets a value: an expression, an import's dotted name, a definition, or None for a parameter."""

    name: str
    value: ast.expr | str | Scope | None
    scope: Scope
    start: Position
    block: Block
    adds: bool = False
    """It puts `value`, a display, into the container that the name already stands for."""


class Scope:
    """A module, class or function, without the scopes nested in it. Lambdas and comprehensions are part of it."""

    def __init__(self, source: Source, node: Definition, parent: Scope | None) -> None:
        self.source, self.node, self.parent = source, node, parent
        self.module: Scope = parent.module if parent else self
        self.name: str = getattr(node, "name", "<module>")
        self.is_class = isinstance(node, ast.ClassDef)
        self.is_function = parent is not None and not self.is_class
        self.children: list[Scope] = []
        self.bindings: dict[str, list[Binding]] = {}
        self.inline_bindings: dict[str, list[tuple[ast.expr, ast.expr]]] = {}
        """For each variable of a lambda or a comprehension: that expression, and the variable's value."""
        self.fields: dict[str, list[Binding]] = {}
        """In a class: what its methods assign to each attribute of `self`."""
        self.has_lambdas = False
        self.outer_names: set[str] = set()
        self.star_imports: list[str] = []
        self.reads: set[str] = set()
        self.attributes: set[str] = set()
        self.calls: list[ast.Call] = []
        self.stores: list[ast.Attribute | ast.Subscript] = []
        self.assignments: list[tuple[ast.expr, ast.expr]] = []
        """Each target with its value, also of `for` and `with`. Tuples are taken apart."""
        self.expressions: list[ast.expr] = []
        """Those that are whole statements."""
        self.asserted: list[ast.expr] = []
        self.tries: list[ast.Try] = []
        self.returns: list[ast.expr] = []
        self.yields: list[ast.Yield | ast.YieldFrom] = []
        self.tables: list[ast.expr] = []
        self.managed: list[ast.expr] = []
        self.loops: list[ast.For | ast.AsyncFor | ast.While] = []
        self.skips: list[ast.Continue] = []
        self.comprehensions: list[ast.comprehension] = []
        self._found: dict[object, list[Any]] = {}

    def __repr__(self) -> str:
        return f"<{self.qualified_name}>"

    @property
    def line(self) -> int:
        return getattr(self.node, "lineno", 1)

    @property
    def last_line(self) -> int:
        return getattr(self.node, "end_lineno", None) or len(self.source.lines)

    @property
    def qualified_name(self) -> str:
        return f"{self.parent.qualified_name}.{self.name}" if self.parent and self.parent.parent else self.name

    @property
    def owner(self) -> Scope | None:
        """The class whose method this is, or is nested in."""
        return self.parent and (self.parent if self.parent.is_class else self.parent.owner)

    @property
    def is_method(self) -> bool:
        return self.is_function and self.parent is not None and self.parent.is_class

    @cached_property
    def decorators(self) -> list[ast.expr]:
        """Without their arguments."""
        return [each.func if isinstance(each, ast.Call) else each for each in getattr(self.node, "decorator_list", ())]

    @cached_property
    def parameters(self) -> list[str]:
        """The positional parameters."""
        arguments = getattr(self.node, "args", None)
        return [argument.arg for argument in (*arguments.posonlyargs, *arguments.args)] if arguments else []

    @cached_property
    def receiver(self) -> str | None:
        """The name of `self` or `cls`, in a method."""
        is_bound = self.is_method and "staticmethod" not in map(last_word, self.decorators)
        return self.parameters[0] if is_bound and self.parameters else None

    @cached_property
    def scopes(self) -> list[Scope]:
        """This one, and all that are nested in it."""
        return [self, *(scope for child in self.children for scope in child.scopes)]

    @cached_property
    def calls_by_word(self) -> dict[str, list[tuple[ast.Call, Scope]]]:
        """The calls here and in nested scopes, by the last word of the callee as it is written."""
        found: dict[str, list[tuple[ast.Call, Scope]]] = {}
        for scope in self.scopes:
            for call in scope.calls:
                found.setdefault(last_word(call.func), []).append((call, scope))
        return found

    @cached_property
    def aliases(self) -> dict[str, list[str]]:
        """For each word, the other names that it gets here and in nested scopes, by `import as` or by assignment."""
        found: dict[str, list[str]] = {}
        for binding in (each for scope in self.scopes for bindings in scope.bindings.values() for each in bindings):
            value = binding.value
            word = value.rpartition(".")[2] if isinstance(value, str) else last_word(value)
            if word and word != binding.name:
                found.setdefault(word, []).append(binding.name)
        return found

    @cached_property
    def scopes_by_word(self) -> dict[str, list[Scope]]:
        """For each name and attribute, the scopes here and below that mention it."""
        found: dict[str, list[Scope]] = {}
        for scope in self.scopes:
            for word in scope.reads | scope.attributes:
                found.setdefault(word, []).append(scope)
        return found

    def scopes_mentioning(self, words: Iterable[str]) -> list[Scope]:
        """This scope and those nested in it that mention one of the words, in source order."""
        found = {scope for word in words for scope in self.scopes_by_word.get(word, ())}
        spend(1 + len(found))
        return sorted(found, key=lambda scope: (scope.parent is not None, scope.line))

    def mentions(self, *words: str) -> bool:
        return not (self.reads.isdisjoint(words) and self.attributes.isdisjoint(words))

    def at(self, line: int) -> Scope:
        return next((child.at(line) for child in self.children if child.line <= line <= child.last_line), self)

    def binder(self, name: str) -> Scope | None:
        """The scope in which `name`, read here, is looked up."""
        scope: Scope | None = self
        while scope and (name not in scope.bindings or (scope.is_class and scope is not self)):
            scope = scope.parent
        return scope

    def is_receiver(self, node: ast.AST) -> bool:
        """Whether the node is the `self` of this method, or of one around this scope."""
        return (
            isinstance(node, ast.Name) and (method := self.binder(node.id)) is not None and method.receiver == node.id
        )

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        """The parent of each of its own nodes. Only the scopes that a rule looks into pay for this."""
        found: dict[ast.AST, ast.AST] = {}
        pending: list[ast.AST] = [*reversed(self.node.body)]
        holders: list[ast.AST] = [self.node] * len(pending)
        while pending:
            found[node := pending.pop()] = holders.pop()
            if type(node) not in _LEAVES:
                children = _children(node)
                pending += reversed(children)
                holders += [node] * len(children)
        return found

    def find(self, *kinds: type[Node]) -> list[Node]:
        """Its own nodes of these kinds, in source order."""
        if kinds not in self._found:
            self._found[kinds] = [node for node in self.parents if isinstance(node, kinds)]
        found: list[Node] = self._found[kinds]
        spend(1 + len(found) // 4)
        return found.copy()

    def assignments_in(self, statements: Iterable[ast.AST]) -> list[tuple[ast.expr, ast.expr]]:
        inside = set(walk(*statements))
        spend(len(self.assignments) // 8)
        return [(target, value) for target, value in self.assignments if target in inside]

    def is_in_cleanup(self, node: ast.AST) -> bool:
        """Whether the node is in an `except` or a `finally`."""
        return any(
            isinstance(outer, ast.ExceptHandler) or inner in getattr(outer, "finalbody", ())
            for outer, inner in self.ancestors(node)
        )

    def ancestors(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Each node around this one, innermost first, with its child on the way here."""
        while (parent := self.parents.get(node)) is not None:
            spend(1)
            yield parent, node
            node = parent

    def enclosing(self, node: ast.AST, *kinds: type[Node]) -> Node | None:
        return next((outer for outer, _ in self.ancestors(node) if isinstance(outer, kinds)), None)

    def loops_around(self, node: ast.AST) -> list[ast.For | ast.AsyncFor | ast.While]:
        """The loops that run the node again and again, innermost first."""
        return [
            outer
            for outer, inner in self.ancestors(node)
            if isinstance(outer, LOOPS) and (inner in outer.body or inner is getattr(outer, "test", None))
        ]

    def conditions(self, node: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
        """The tests that decide whether the node runs, each with the outcome that lets it."""
        for outer, inner in self.ancestors(node):
            place = self._places.get(inner)
            if isinstance(outer, ast.If) and place:
                yield outer.test, place.block is outer.body
            elif isinstance(outer, ast.IfExp) and inner is not outer.test:
                yield outer.test, inner is outer.body
            elif isinstance(outer, ast.BoolOp) and inner is not outer.values[0]:
                yield outer.values[0], isinstance(outer.op, ast.And)
            if place:
                spend(place.guards_above)
                for guard in place.guards[: place.guards_above]:
                    yield guard.test, False

    def following(self, node: ast.AST) -> Iterator[ast.AST]:
        """The statements below the node, in its own block and then in those around it."""
        for _, inner in self.ancestors(node):
            if place := self._places.get(inner):
                for index in range(place.position + 1, len(place.block)):
                    spend(1)
                    yield place.block[index]

    @cached_property
    def _places(self) -> dict[ast.AST, _PlaceInBlock]:
        """Where each statement stands, so that no question has to search a long block for it."""
        found: dict[ast.AST, _PlaceInBlock] = {}
        pending: list[ast.AST] = [self.node]
        while pending:
            holder = pending.pop()
            pending += [*getattr(holder, "handlers", ()), *getattr(holder, "cases", ())]
            for name in ("body", "orelse", "finalbody"):
                block: list[ast.stmt] = getattr(holder, name, [])
                guards: list[ast.If] = []
                for position, statement in enumerate(block):
                    found[statement] = _PlaceInBlock(block, position, guards, len(guards))
                    if isinstance(statement, ast.If) and not statement.orelse and leaves(statement.body):
                        guards.append(statement)
                    if not isinstance(statement, _DEFINITIONS):
                        pending.append(statement)
        return found


class _PlaceInBlock(NamedTuple):
    block: list[ast.stmt]
    position: int
    guards: list[ast.If]
    """The block's statements of the form `if ...: return`."""
    guards_above: int


def _children(node: ast.AST) -> list[ast.AST]:
    found: list[ast.AST] = []
    for name in CHILD_FIELDS.get(type(node), ()) if type(node) not in _DEFINITIONS else ("decorator_list",):
        child = getattr(node, name)
        if isinstance(child, ast.AST):
            found.append(child)
        elif child and type(child) is list:
            found += [each for each in child if isinstance(each, ast.AST)]
    return found


def walk(*roots: ast.AST) -> Iterator[ast.AST]:
    """In source order, without the bodies of nested definitions."""
    pending = list(reversed(roots))
    while pending:
        spend(1)
        yield (node := pending.pop())
        if type(node) not in _LEAVES:
            pending += reversed(_children(node))


def leaves(block: list[ast.stmt]) -> bool:
    return isinstance(block[-1], (ast.Return, ast.Raise, ast.Continue, ast.Break))


def start_of(node: ast.stmt | ast.expr) -> Position:
    return node.lineno, node.col_offset


def end_of(node: ast.stmt | ast.expr) -> Position:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def last_word(expression: object) -> str:
    if type(expression) is ast.Attribute:
        return expression.attr
    return expression.id if type(expression) is ast.Name else ""


def root_of(expression: ast.expr) -> ast.expr:
    """`a` in `a.b[0].c`."""
    while isinstance(expression, (ast.Attribute, ast.Subscript)):
        expression = expression.value
    return expression


def path_of(expression: ast.AST) -> str:
    """The text of a name or of a chain of attributes, else nothing."""
    if isinstance(expression, ast.Attribute):
        return (owner := path_of(expression.value)) and f"{owner}.{expression.attr}"
    return expression.id if isinstance(expression, ast.Name) else ""


def receiver_of(call: ast.Call) -> ast.expr | None:
    return call.func.value if isinstance(call.func, ast.Attribute) else None


def operands(call: ast.Call) -> list[ast.expr]:
    """What a call is given, by position or by keyword."""
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def constant(expression: ast.AST | None) -> object:
    """The value of a constant, else Ellipsis."""
    return expression.value if isinstance(expression, ast.Constant) else ...


def is_endless(loop: ast.AST) -> bool:
    return isinstance(loop, ast.While) and constant(loop.test) in (True, 1)
