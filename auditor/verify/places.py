"""Which line of a stack to show."""

from __future__ import annotations

from collections.abc import Sequence

from loadaudit.auditor.report.phrases import brief
from loadaudit.auditor.system.paths import shown
from loadaudit.runtime.origins import USER, Frame, Stack, is_toolbox


def users_first(stack: Sequence[Frame]) -> list[Frame]:
    """The user's own line is the one that they can fix or suppress. Next comes the library that called a toolbox."""
    return sorted(stack, key=lambda frame: (frame.origin != USER, frame.origin != USER and is_toolbox(frame.path)))


def place_name(made: Stack) -> str:
    return next((f"{brief(shown(each.path))}:{each.line}" for each in users_first(made)), "a loader")
