"""What a runtime check is, and what it reports."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from loadaudit.runtime.origins import USER, Frame

if TYPE_CHECKING:
    from loadaudit.auditor.verify.recording import Recording


@dataclass(frozen=True)
class Harm:
    message: str
    places: Sequence[Frame]
    """The line to blame, then the lines that led there."""
    evidence: Sequence[str]
    severity: str | None = None
    remedy: str | None = None
    only_confirms: bool = False
    """Healthy code can look like this too, so it counts only where a rule flags the same line."""
    subject: str = ""
    """Tells apart two harms of one check on one line."""
    related: Sequence[tuple[Frame, str]] = ()


@dataclass(frozen=True)
class Skipped:
    reason: str


Judge = Callable[["Recording"], Iterator[Harm | Skipped]]


@dataclass(frozen=True)
class Check:
    code: str
    name: str
    severity: str
    remedy: str
    judge: Judge

    @property
    def manual(self) -> str:
        return inspect.getdoc(self.judge) or ""


def check(code: str, name: str, *, remedy: str, severity: str = "warning") -> Callable[[Judge], Check]:
    """The function's docstring is the check's manual."""
    return lambda judge: Check(code, name, severity, remedy, judge)


def users_first(stack: Sequence[Frame]) -> list[Frame]:
    """The user's own line is the one that they can mend or suppress."""
    return sorted(stack, key=lambda frame: frame.origin != USER)
