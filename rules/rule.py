"""What a rule is, and what it reports."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from loadaudit.rules.engine.fixes import Fix
from loadaudit.rules.engine.site import Place
from loadaudit.rules.model.model import Model
from loadaudit.rules.syntax.lazy import cst
from loadaudit.rules.syntax.scope import Scope

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Cause:
    """What several hits may have in common, in one file or in many. Those that share it are one finding."""

    path: str
    identity: str
    """Tells it from the file's other causes, and stays the same when lines move."""
    note: str
    """What to say of this hit where it is a related line of another."""


@dataclass(frozen=True)
class Hit:
    scope: Scope
    node: ast.AST | cst.CSTNode
    message: str
    related: Sequence[Place] = ()
    fix: Fix | None = None
    severity: Severity | None = None
    remedy: str | None = None
    subject: str = ""
    """What it is about, where `verify` needs more than the line to tell which observation confirms it."""
    cause: Cause | None = None
    is_excused: bool = False
    """It is no fault, but looks so much like one that a suppression on it is not called unused."""


Finder = Callable[[Model, Scope], Iterator[Hit]]
"""Takes the model and the module that is linted."""


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    severity: Severity
    confirmed_by: str
    remedy: str
    find: Finder

    @property
    def manual(self) -> str:
        return inspect.getdoc(self.find) or ""


def rule(
    code: str, name: str, *, confirmed_by: str, remedy: str, severity: Severity = "warning"
) -> Callable[[Finder], Rule]:
    """The function's docstring is the rule's manual. A test runs its "Example:" and "Instead:" blocks."""
    return lambda find: Rule(code, name, severity, confirmed_by, remedy, find)
