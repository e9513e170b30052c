"""A module, class or function as the outline records it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from loadaudit.rules.analysis.source import Source

Position = tuple[int, int]
Definition = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(eq=False, slots=True)
class Binding:
    """One way a name gets a value: an expression, an import's dotted name, a definition, or None for a parameter."""

    name: str
    value: ast.expr | str | Scope | None
    scope: Scope
    start: Position
    block_end: int


@dataclass(eq=False, repr=False)
class Scope:
    """A module, class or function, without the scopes nested in it."""

    source: Source
    node: Definition
    parent: Scope | None
    children: list[Scope] = field(default_factory=list)
    bindings: dict[str, list[Binding]] = field(default_factory=dict)
    fields: dict[str, list[Binding]] = field(default_factory=dict)
    outer_names: set[str] = field(default_factory=set)
    star_imports: list[str] = field(default_factory=list)
    reads: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    calls: list[ast.Call] = field(default_factory=list)
    stores: list[ast.Attribute | ast.Subscript] = field(default_factory=list)
    expressions: list[ast.expr] = field(default_factory=list)
    tries: list[ast.Try] = field(default_factory=list)
    returns: list[ast.expr] = field(default_factory=list)
    yields: list[ast.Yield | ast.YieldFrom] = field(default_factory=list)
    raises: list[ast.Raise] = field(default_factory=list)
    tables: list[ast.expr] = field(default_factory=list)
    managed: set[ast.expr] = field(default_factory=set)
    loops: list[ast.For | ast.AsyncFor | ast.While] = field(default_factory=list)
    skips: list[int] = field(default_factory=list)
    """The lines of its `continue` statements."""
    filters: list[ast.expr] = field(default_factory=list)
    """What a comprehension with an `if` iterates over."""

    @property
    def name(self) -> str:
        return "<module>" if isinstance(self.node, ast.Module) else self.node.name

    @property
    def line(self) -> int:
        return getattr(self.node, "lineno", 1)

    @property
    def last_line(self) -> int:
        return getattr(self.node, "end_lineno", None) or len(self.source.lines)

    @property
    def is_class(self) -> bool:
        return isinstance(self.node, ast.ClassDef)

    @property
    def is_function(self) -> bool:
        return self.parent is not None and not self.is_class

    @property
    def module(self) -> Scope:
        return self.parent.module if self.parent else self

    @property
    def qualified_name(self) -> str:
        return f"{self.parent.qualified_name}.{self.name}" if self.parent and self.parent.parent else self.name

    @property
    def owner(self) -> Scope | None:
        """The class whose method this is, or is nested in."""
        return self.parent and (self.parent if self.parent.is_class else self.parent.owner)

    @cached_property
    def decorators(self) -> set[str]:
        written = getattr(self.node, "decorator_list", ())
        return {self.module.spelled(node.func if isinstance(node, ast.Call) else node) for node in written}

    @cached_property
    def parameters(self) -> list[str]:
        """The positional parameters."""
        arguments = getattr(self.node, "args", None)
        return [argument.arg for argument in (*arguments.posonlyargs, *arguments.args)] if arguments else []

    @cached_property
    def receiver(self) -> str | None:
        """The name of `self` or `cls`, in a method."""
        is_method = self.parent and self.parent.is_class and "staticmethod" not in self.decorators
        return self.parameters[0] if is_method and self.parameters else None

    @cached_property
    def references(self) -> set[str]:
        """Every name and attribute that it reads, seen through this file's aliases."""
        return self.attributes | self.reads | {self.spelled(ast.Name(name)) for name in self.reads}

    @cached_property
    def users(self) -> dict[str, list[Scope]]:
        """For each word, the scopes, this one or nested in it, that refer to it."""
        found: dict[str, list[Scope]] = {}
        for scope in self.walk():
            for word in scope.references:
                found.setdefault(word, []).append(scope)
        return found

    @cached_property
    def called(self) -> set[str]:
        return {self.spelled(call.func) for call in self.calls}

    def mentions(self, *words: str) -> bool:
        return any(word in self.reads or word in self.attributes or word in self.called for word in words)

    def walk(self) -> Iterator[Scope]:
        yield self
        for child in self.children:
            yield from child.walk()

    def at(self, line: int) -> Scope:
        return next((child.at(line) for child in self.children if child.line <= line <= child.last_line), self)

    def binder(self, name: str) -> Scope | None:
        """The scope in which `name`, read here, is looked up."""
        scope: Scope | None = self
        while scope and (name not in scope.bindings or (scope.is_class and scope is not self)):
            scope = scope.parent
        return scope

    def spelled(self, expression: ast.expr) -> str:
        """The last word of a dotted name, seen through this file's aliases. Reads no other file."""
        scope = self
        for _ in range(4):
            if not isinstance(expression, ast.Name) or not (binder := scope.binder(expression.id)):
                break
            values = (binding.value for binding in binder.bindings[expression.id])
            alias = next((value for value in values if isinstance(value, (str, ast.Name, ast.Attribute))), None)
            if isinstance(alias, str):
                return alias.rpartition(".")[2]
            if alias is None:
                break
            expression, scope = alias, binder
        return last_word(expression)


def last_word(expression: ast.expr) -> str:
    if isinstance(expression, ast.Attribute):
        return expression.attr
    return expression.id if isinstance(expression, ast.Name) else ""
