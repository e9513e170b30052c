"""The options and the last steps that `check`, `verify` and `report` share."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import click

from loadaudit.auditor.config.policy import FailOn
from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.formats import FORMATS, render
from loadaudit.auditor.report.model import Finding, Report
from loadaudit.auditor.report.secrets import Secrets
from loadaudit.auditor.system.storage import write_atomically

Command = TypeVar("Command", bound=Callable[..., Any])
_SUFFIX_FORMATS = {".json": "json", ".sarif": "sarif", ".xml": "junit", ".md": "markdown", ".html": "html"}
ARGUMENTS = "loadaudit.arguments"
"""The key under which click's context holds the words of the command line."""


def secrets_of(context: click.Context) -> Secrets:
    """The secrets of this command line and its environment."""
    return Secrets(context.meta.get(ARGUMENTS, ()))


def _split(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> list[str]:
    return [word.strip() for value in values for word in value.split(",") if word.strip()]


def format_options(command: Command) -> Command:
    output = click.option("--output", metavar="FILE", help="Write the report here. The terminal still gets the text.")
    text = "Default: text, or by the suffix of --output."
    return click.option("--format", "format_name", type=click.Choice(FORMATS), help=text)(output(command))


def output_options(command: Command) -> Command:
    listed: dict[str, Any] = {"multiple": True, "callback": _split}
    options: list[Callable[[Command], Command]] = [
        format_options,
        click.option("--select", metavar="CODES", help="Report only these codes, prefixes or names.", **listed),
        click.option("--ignore", metavar="CODES", help="Do not report these.", **listed),
        click.option("--baseline", metavar="FILE", help="A saved JSON report. Only new findings fail."),
        click.option(
            "--fail-on",
            metavar="WHAT",
            help=(
                "The lowest level that fails (note, warning, error, never), and codes, names, `slower`, "
                "`data-changed` or `not-checked` that fail too."
            ),
            **listed,
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@dataclass
class Output:
    """Made before the work starts, so that a bad option costs no run."""

    format_name: str | None
    output: str | None
    select: Sequence[str] = ()
    ignore: Sequence[str] = ()
    baseline: str | None = None
    fail_on: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.settings = SettingsFinder(self.select, self.ignore)
        self.here = self.settings.for_folder(os.getcwd())
        self.policy = FailOn.parse(self.fail_on, "--fail-on") if self.fail_on else self.here.fail_on
        self.accepted: list[Finding] = []
        path = self.baseline or self.here.baseline
        is_being_made = path and self.output and os.path.abspath(path) == os.path.abspath(self.output)
        if path and not (is_being_made and not os.path.exists(path)):
            from loadaudit.auditor.report.loading import load_report

            saved = load_report(path)
            self.accepted = [*saved.findings, *saved.baselined]
        if self.output and self.output.endswith((".py", ".ipynb")):
            raise Refusal(f"--output {self.output} would overwrite source code")
        if self.output and os.path.isdir(self.output):
            raise Refusal(f"--output {self.output} is a folder")

    def finish(self, report: Report, could_find: Callable[[Finding], bool]) -> NoReturn:
        """`could_find` says whether this run would have seen a baseline's entry, were it still there."""
        if self.accepted:
            from loadaudit.auditor.report.baseline import apply_baseline

            apply_baseline(report, self.accepted, lambda old: could_find(old) and self.reports(old))
        self.policy.apply(report)
        # After everything that matches findings, and before any format shortens or escapes a text.
        report = secrets_of(click.get_current_context()).mask_report(report)
        chosen = self.format_name or _SUFFIX_FORMATS.get(os.path.splitext(self.output or "")[1], "text")
        if self.output or chosen == "text":
            click.echo(render(report, "text"), nl=False, color=False if os.environ.get("NO_COLOR") else None)
        if self.output:
            self._save(self.output, click.unstyle(render(report, chosen)))
        elif chosen != "text":
            click.echo(render(report, chosen).encode(), nl=False)
        raise click.exceptions.Exit(2 if report.failure else 0 if report.passed else 1)

    def reports(self, finding: Finding) -> bool:
        path = os.path.abspath(finding.path)
        return self.settings.for_file(path).reports(finding.code, path)

    @staticmethod
    def _save(path: str, text: str) -> None:
        try:
            os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
            write_atomically(path, text.encode())
        except OSError as error:
            raise Refusal(f"cannot write {path}: {error.strerror}") from error
