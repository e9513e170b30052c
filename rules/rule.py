"""What a rule is, and what it reports."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from loadaudit.rules.analysis.gate import Trigger
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.site import Place, Site
from loadaudit.rules.fixes import Fix

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Hit:
    node: cst.CSTNode
    message: str
    related: Sequence[Place] = ()
    fix: Fix | None = None
    severity: Severity | None = None
    remedy: str | None = None
    subject: str = ""
    """What it is about, where `verify` needs more than the line to tell which harm confirms it."""


Finder = Callable[[Site], Iterator[Hit]]


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    severity: Severity
    trigger: Trigger
    confirmed_by: str
    remedy: str
    find: Finder

    @property
    def manual(self) -> str:
        return inspect.getdoc(self.find) or ""


def rule(
    code: str, name: str, *, trigger: Trigger, confirmed_by: str, remedy: str, severity: Severity = "warning"
) -> Callable[[Finder], Rule]:
    """The function's docstring is the rule's manual. A test runs its "Example:" and "Instead:" blocks."""
    return lambda find: Rule(code, name, severity, trigger, confirmed_by, remedy, find)
