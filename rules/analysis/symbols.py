"""What an expression can stand for."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from loadaudit.rules.analysis.scope import Scope

ANY_NAME = "?"


@dataclass(frozen=True)
class Package:
    """A module or folder of the project, by its path without a suffix."""

    stem: str


@dataclass(frozen=True)
class Parameter:
    function: Scope
    name: str


@dataclass(frozen=True)
class Made:
    """The result of calling `by`. `call` is None for a method's own `self`."""

    by: Symbol
    call: ast.Call | None
    scope: Scope


@dataclass(frozen=True)
class Member:
    """An attribute of something that we cannot see into."""

    owner: Symbol
    name: str


@dataclass(frozen=True)
class Literal:
    """Any other expression: a constant, a lambda, a display, arithmetic."""

    node: ast.expr
    scope: Scope


# A string is the dotted name of something outside the project; builtins have no prefix.
Symbol = str | Scope | Package | Parameter | Made | Member | Literal


def word_of(symbol: Symbol) -> str:
    """The symbol's own last name, if it has one."""
    return symbol.rpartition(".")[2] if isinstance(symbol, str) else getattr(symbol, "name", "")


def constant(expression: ast.expr | None) -> object:
    """The value of a constant, else Ellipsis."""
    return expression.value if isinstance(expression, ast.Constant) else ...


def argument(call: ast.Call, keyword: str, position: int | None = None) -> ast.expr | None:
    if position is not None and 0 <= position < len(call.args):
        return call.args[position]
    return next((given.value for given in call.keywords if given.arg == keyword), None)
