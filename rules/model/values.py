"""What an expression can stand for. Values are tuples, because the model hashes them all the time."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import NamedTuple

from loadaudit.rules.syntax.scope import Scope


@dataclass(eq=False, slots=True)
class Frame:
    """One run of a scope. With no `call` it stands for any run, and its parameters are open."""

    scope: Scope
    call: Call | None
    receiver: Value | None
    outer: Frame | None
    """The frame that a nested function was defined in."""

    @property
    def chain(self) -> list[Call]:
        """The calls that led here, innermost first."""
        return [self.call, *self.call.frame.chain] if self.call else []


class Expression(NamedTuple):
    """An expression as written. As a value it is a constant, a display, a lambda or arithmetic."""

    node: ast.expr
    frame: Frame


class Package(NamedTuple):
    """A module or folder of the project, by its path without a suffix."""

    stem: str


class Function(NamedTuple):
    scope: Scope
    outer: Frame | None = None
    receiver: Value | None = None


class Call(NamedTuple):
    """A call with its callee resolved. As a value it is the result, where the model cannot see into the callee."""

    callee: Value
    node: ast.Call
    frame: Frame
    partial: Call | None = None
    """The `functools.partial` whose arguments come first."""
    handover: Handover | None = None
    """Where the call is not written out: `node` is then made up."""

    @property
    def name(self) -> str:
        return name_of(self.callee)

    @property
    def written(self) -> ast.AST:
        """The node in the file that brings the call about."""
        return self.handover.node if self.handover else self.node


class Handover(NamedTuple):
    """What makes a call for the project: Python's own syntax, or a library that was handed a function."""

    node: ast.AST
    to: Call | None = None
    keyword: str | None = None


class Instance(NamedTuple):
    """An object of one of the project's classes. With no `call` it stands for any."""

    cls: Scope
    call: Call | None = None


class Parameter(NamedTuple):
    """Whatever a function, a lambda or a dataclass may be given."""

    owner: Scope | ast.Lambda
    name: str
    is_open: bool = True
    """Keeps it from comparing equal to the `Member` of a class, as tuples would."""


class Extras(NamedTuple):
    """The `*args` or the `**kwargs` of a frame that has a call."""

    frame: Frame


class Member(NamedTuple):
    """An attribute, or with the name ITEM an item, of something that the model cannot see into."""

    owner: Value
    name: str


# A string is the dotted name of something outside the project; builtins have no prefix. A Scope is a class.
Value = str | Scope | Package | Function | Call | Instance | Parameter | Extras | Member | Expression

ITEM = "[]"
ANY_NAME = "?"
UNKNOWN = Member(ANY_NAME, ANY_NAME)


def name_of(value: Value) -> str:
    """The name under which the table of knowledge would list it. The project's own things have none."""
    if isinstance(value, str):
        return value
    return f".{value.name}" if isinstance(value, Member) else ""


def made_by(value: Value) -> str:
    """The name of the library call whose result this is, if it is one."""
    return name_of(value.callee) if isinstance(value, Call) else ""


def source_of(value: Value) -> Value:
    """What the value is an attribute or an item of, at any depth."""
    while isinstance(value, Member) and value is not UNKNOWN:
        value = value.owner
    return value


def constant_of(value: Value) -> object:
    """The value of a constant, else Ellipsis."""
    return value.node.value if isinstance(value, Expression) and isinstance(value.node, ast.Constant) else ...


def made_at(value: Value, node: ast.AST) -> bool:
    """Whether the value is the result of the call at `node`, or of a helper that was called there."""
    call = value.call if isinstance(value, Instance) else value
    return isinstance(call, Call) and any(each.node is node for each in (call, *call.frame.chain))
