"""The files of a program that has run, and the places in them that mention a name."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from loadaudit.rules.model.callers import origins
from loadaudit.rules.model.classes import CONSTRUCTORS
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call, Frame, Function, Instance, Member, Package, Value, constant_of
from loadaudit.rules.syntax.limits import NotAnalysable
from loadaudit.rules.syntax.scope import Scope, last_word


class Line(NamedTuple):
    """A line as a run has seen it."""

    path: str
    line: int
    function: str


class Spot(NamedTuple):
    scope: Scope
    node: ast.expr


class Program:
    def __init__(self, model: Model, paths: Sequence[str], always_read: Collection[str]) -> None:
        """Of `paths`, those that are not in `always_read` are parsed only where their text may hold an answer."""
        self.model, self._paths, self._always_read = model, paths, set(always_read)
        self.unreadable: list[str] = []
        self._mentions: dict[str, list[Spot]] = {}

    def module(self, path: str) -> Scope | None:
        try:
            return self.model.project.module(path)
        except NotAnalysable:
            if path not in self.unreadable:
                self.unreadable.append(path)
            return None

    def scope_of(self, line: Line) -> Scope | None:
        """The function that runs the line. A function's own first line may be that of its decorator."""
        module = self.module(line.path)
        if module is None:
            return None
        around = module.at(line.line)
        for child in around.children if around.name != line.function else ():
            if child.name == line.function and any(each.lineno == line.line for each in child.decorators):
                return child
        return around

    def scopes(self, pattern: str) -> Iterator[Scope]:
        """Those of the files that are always read, and of any other that matches."""
        for path in self._paths:
            if path in self._always_read or self.model.project.files.matches(path, (pattern,)):
                module = self.module(path)
                yield from module.scopes if module else ()

    def mentions(self, word: str) -> list[Spot]:
        """Each use of the word as a name or an attribute, or of the name that an import gives it."""
        if word not in self._mentions:
            found = self._mentions[word] = []
            for scope in self.scopes(rf"{re.escape(word)}\("):
                words = {word, *scope.module.aliases.get(word, ())}
                nodes = scope.find(ast.Name, ast.Attribute) if scope.mentions(*words) else []
                found += [Spot(scope, node) for node in nodes if last_word(node) in words]
        return self._mentions[word]

    def may_name(self, spot: Spot, definition: Scope) -> bool:
        """Whether a mention of a function's or a class's name may mean that one."""
        for value in self.model.values(spot.node, self.model.frame(spot.scope)):
            if value is definition or (isinstance(value, Function) and value.scope is definition):
                return True
            is_unresolved_import = isinstance(value, str) and value.endswith(f".{definition.name}")
            if is_unresolved_import or (isinstance(value, Member) and definition.is_method):
                return True
        return False

    def is_one_of(self, scope: Scope, node: ast.expr, classes: Collection[str]) -> bool:
        """Whether the model shows that the expression can be an object of one of the classes."""
        values = self.model.values(node, self.model.frame(scope))
        return any(isinstance(each, Instance) and each.cls.name in classes for each in values)

    def may_be_one_of(self, scope: Scope, node: ast.expr, classes: Collection[str]) -> bool:
        """False only where the model shows that the expression is an object of another class."""
        if scope.is_receiver(node) and scope.owner:
            return scope.owner.name in classes
        values = origins(self.model, self.model.values(node, self.model.frame(scope)))
        # A default of None says nothing about what unseen callers pass.
        objects = [each for each in values if constant_of(each) is ...]
        return not objects or any(_may_be_one_of(each, classes) for each in objects)

    def runs_of(self, function: Scope) -> Iterator[Frame]:
        """One frame of the function for each call that names it, or for a constructor its class."""
        named = function.parent if function.name in CONSTRUCTORS and function.parent else function
        for scope, node in self.mentions(named.name):
            call = scope.parents.get(node)
            if isinstance(call, ast.Call) and call.func is node:
                yield from (
                    each for each in self.model.callees(call, self.model.frame(scope)) if each.scope is function
                )


def _may_be_one_of(value: Value, classes: Collection[str]) -> bool:
    if isinstance(value, Instance):
        # With no call it stands for any object of the class, so also for one of a subclass.
        return value.cls.name in classes
    if isinstance(value, Scope):
        return value.name in classes
    if isinstance(value, Call) and isinstance(value.callee, str):
        word = value.callee.rpartition(".")[2]
        is_class = word[:1].isupper()
        return word in classes or not is_class
    return not isinstance(value, (Package, str))
