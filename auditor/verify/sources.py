"""The static side of a run: the findings in its files, and their text."""

from __future__ import annotations

import os
from collections.abc import Set
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

from loadaudit.auditor.catalogue.entries import codes_for
from loadaudit.auditor.check.causes import by_cause, joined
from loadaudit.auditor.check.linting import Linted, lint_file, readable_source, shown_line
from loadaudit.auditor.check.selection import one_code_per_line
from loadaudit.auditor.check.suppressions import suppressions_in
from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.rules.engine.tree import canonical
from loadaudit.rules.errors import stakes
from loadaudit.rules.errors.handlers import Handler, handlers_in
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.project import Options, Project
from loadaudit.rules.syntax.budget import BUDGET
from loadaudit.rules.syntax.limits import NotAnalysable, on_deep_stack
from loadaudit.rules.syntax.scope import Scope

__all__ = ["Sources", "Swallowing", "on_deep_stack"]

_LINTED_BYTES = 500_000
"""Linting this much takes about half a second. A larger project has mostly files that the run only imported."""


@dataclass(frozen=True)
class Swallowing:
    """What the `except` or `suppress` that took an error does with it."""

    line: int
    is_broad: bool
    reports: bool
    """It logs, warns, prints or counts."""
    forwards: bool
    """It hands the error to other code, such as a callback or a queue."""
    is_silent: bool
    """It neither raises, reports nor forwards."""
    is_harmless: bool
    """It guards only clean-up or a probe, or a fallback follows that would itself raise."""
    skips_sample: bool
    """A generator goes on to its next item, past the `yield` for this one."""
    gives_blank: bool
    """`__getitem__` answers with a blank, or with another sample."""


class Sources:
    """Use it inside `on_deep_stack`."""

    def __init__(self, settings: SettingsFinder, imported: Set[str], called: Set[str]) -> None:
        """`called` are the files in which code has run since their import."""
        self._settings, self._project = settings, Project()
        self.user_files = sorted(path for path in imported | called if path.endswith((".py", ".ipynb")))
        self.linted_files = self.user_files
        """Any other is linted only where an observation names it."""
        if sum(os.path.getsize(path) for path in self.user_files if os.path.isfile(path)) > _LINTED_BYTES:
            self.linted_files = [path for path in self.user_files if path in called]
        self._linted: dict[str, list[Linted]] = {}

    def findings_in(self, path: str) -> list[Linted]:
        if path not in self._linted:
            own = self._settings.for_file(path)
            found = lint_file(self._project, path, Options(own.guarded_packages, own.openers))
            found = one_code_per_line(found, attrgetter("finding"), partial(own.reports, path=path))
            self._linted[path] = [_joined([found[each] for each in group]) for group in by_cause(found)]
        return self._linted[path]

    def user_findings(self, code: str = "") -> list[Linted]:
        return [
            each for path in self.linted_files for each in self.findings_in(path) if each.finding.code.startswith(code)
        ]

    def line(self, path: str, number: int) -> str:
        return shown_line(readable_source(self._project, path), number)

    def scope_at(self, path: str, line: int) -> Scope | None:
        try:
            return self._project.module(path).at(line)
        except NotAnalysable:
            return None

    def identity(self, path: str, line: int) -> str:
        scope = self.scope_at(path, line)
        return f"{scope.qualified_name if scope else ''} {canonical(self.line(path, line))}"

    def suppressed_codes(self, path: str, line: int) -> set[str]:
        comments = suppressions_in(readable_source(self._project, path))
        return {
            code for each in comments if each.applies_to == line and each.selector for code in codes_for(each.selector)
        }

    def swallowing_at(self, path: str, lines: list[int]) -> Swallowing | None:
        """The handler that took an error, from the lines that ran while it was being handled."""
        # Past its budget this raises, which leaves the check undecided.
        with BUDGET.for_file(len(readable_source(self._project, path).text)):
            return self._swallowing_at(path, lines)

    def _swallowing_at(self, path: str, lines: list[int]) -> Swallowing | None:
        handler = self._handler_at(path, lines)
        if handler is None:
            return None
        return Swallowing(
            line=handler.node.lineno,
            is_broad=handler.is_broad,
            reports=handler.reports,
            forwards=handler.forwards,
            is_silent=handler.is_silent,
            is_harmless=stakes.is_harmless(handler),
            skips_sample=stakes.skips_sample(handler),
            gives_blank=stakes.gives_blank(handler),
        )

    def _handler_at(self, path: str, lines: list[int]) -> Handler | None:
        self._project.begin()
        scope = self.scope_at(path, lines[-1])
        everywhere = handlers_in(Model(self._project, Options()), scope.module) if scope else ()
        handlers = sorted((each for each in everywhere if each.scope is scope), key=lambda each: -each.node.lineno)
        return next((each for line in reversed(lines) for each in handlers if line in each.lines), None)


def _joined(group: list[Linted]) -> Linted:
    """The first place of a cause, standing for all of them."""
    first, *others = group
    standing = [each.diagnostic for each in others if first.suppressed or not each.suppressed]
    return replace(first, finding=joined(group), others=tuple(standing))
