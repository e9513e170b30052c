"""The static side of a run: the findings in its files, and their text."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from loadaudit.auditor.check.linting import Linted, lint_file, readable_source, shown_line
from loadaudit.auditor.check.suppressions import suppressions_in
from loadaudit.auditor.config.catalogue import codes_for
from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.rules.analysis.handlers import Handler, handlers_in
from loadaudit.rules.analysis.limits import NotAnalysable, on_deep_stack
from loadaudit.rules.analysis.names import Names
from loadaudit.rules.analysis.project import Options, Project
from loadaudit.rules.analysis.scope import Scope
from loadaudit.rules.analysis.site import canonical, site_of

__all__ = ["Sources", "Swallowing", "on_deep_stack"]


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

    def __init__(self, settings: SettingsFinder, user_files: Iterable[str]) -> None:
        self._settings, self._project = settings, Project()
        self.user_files = sorted({path for path in user_files if path.endswith(".py")})
        self._linted: dict[str, list[Linted]] = {}

    def findings_in(self, path: str) -> list[Linted]:
        if path not in self._linted:
            own = self._settings.for_file(path)
            self._linted[path] = lint_file(self._project, path, Options(own.guarded_packages, own.openers))
        return self._linted[path]

    def user_findings(self, code: str = "") -> list[Linted]:
        return [
            each for path in self.user_files for each in self.findings_in(path) if each.finding.code.startswith(code)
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
        handler = self._handler_at(path, lines)
        if handler is None:
            return None
        return Swallowing(
            line=handler.site.line(handler.node),
            is_broad=handler.is_broad,
            reports=handler.reports,
            forwards=handler.uses_error,
            is_silent=handler.is_silent,
            is_harmless=handler.only_cleans_up or handler.only_probes or handler.falls_back,
            skips_sample=handler.skips_sample,
            gives_blank=handler.gives_blank,
        )

    def _handler_at(self, path: str, lines: list[int]) -> Handler | None:
        scope = self.scope_at(path, lines[-1])
        try:
            handlers = list(handlers_in(site_of(Names(self._project), scope))) if scope else []
        except NotAnalysable:
            return None
        for line in reversed(lines):
            for handler in sorted(handlers, key=lambda each: -each.site.line(each.node)):
                site = handler.site
                last = site.end(handler.node)[0] if handler.body else site.header_lines(handler.node)[1]
                if site.line(handler.node) <= line <= last:
                    return handler
        return None
