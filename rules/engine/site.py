"""Where the model and libcst meet: a scope's tree with its control flow."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from loadaudit.rules.engine.flow import Flow
from loadaudit.rules.engine.tree import Tree
from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.catching import caught_by
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call
from loadaudit.rules.syntax.lazy import cst
from loadaudit.rules.syntax.scope import Scope


class Place(NamedTuple):
    path: str
    line: int
    message: str


def place(scope: Scope, node: ast.AST, message: str) -> Place:
    return Place(scope.source.path, getattr(node, "lineno", scope.line), message)


@remembered
def site_of(model: Model, scope: Scope) -> Site:
    """This is the one door to libcst: a scope is parsed when a rule has something in it to look at."""
    return Site(model, scope)


def callee_word(model: Model, call: Call) -> cst.CSTNode:
    """The name of the method, which tells one link of a chain of calls from the others; else the whole call."""
    node = site_of(model, call.frame.scope).node(call.node)
    return node.func.attr if isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute) else node


class Site(Tree):
    def __init__(self, model: Model, scope: Scope) -> None:
        super().__init__(scope)
        self.model, self.frame = model, model.frame(scope)

    @cached_property
    def flow(self) -> Flow:
        clauses = (clause for statement in self.scope.tries for clause in statement.handlers)
        return Flow(self, {self.node(each): caught_by(self.model, each.type, self.frame) for each in clauses})

    def statement(self, node: ast.AST | cst.CSTNode) -> cst.CSTNode:
        return self.flow.statement(self.node(node))

    def statements(self, nodes: Iterable[ast.AST]) -> set[cst.CSTNode]:
        return set(map(self.statement, nodes))

    def reaches(self, start: ast.AST, goal: ast.AST) -> bool:
        return self.flow.reaches(self.node(start), self.node(goal))

    def place(self, node: cst.CSTNode, message: str) -> Place:
        return Place(self.scope.source.path, self.line(node), message)
