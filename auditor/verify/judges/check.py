"""What a runtime check is, what it needs, and what it reports."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from loadaudit.runtime.origins import USER, Frame

if TYPE_CHECKING:
    from loadaudit.auditor.verify.recording import LoaderRecord, Recording


@dataclass(frozen=True)
class Observation:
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


Judge = Callable[["Recording"], Iterator[Observation]]
Evidence = Callable[["LoaderRecord"], str]
"""Returns why the recording lacks it, or nothing."""


@dataclass(frozen=True)
class Check:
    code: str
    name: str
    severity: str
    remedy: str
    judge: Judge
    needs: Sequence[Evidence]
    """Without any of these, silence means nothing."""
    wants: Sequence[Evidence]
    """Without one of these, the check has run in part."""
    applies: Callable[[LoaderRecord], bool]
    """False where the loader cannot have the fault, as one process cannot have uneven ranks."""

    @property
    def manual(self) -> str:
        return inspect.getdoc(self.judge) or ""


def check(
    code: str,
    name: str,
    *,
    remedy: str,
    needs: Sequence[Evidence],
    wants: Sequence[Evidence] = (),
    applies: Callable[[LoaderRecord], bool] = lambda loader: True,
    severity: str = "warning",
) -> Callable[[Judge], Check]:
    """The function's docstring is the check's manual."""
    return lambda judge: Check(code, name, severity, remedy, judge, needs, wants, applies)


def users_first(stack: Sequence[Frame]) -> list[Frame]:
    """The user's own line is the one that they can fix or suppress."""
    return sorted(stack, key=lambda frame: frame.origin != USER)
