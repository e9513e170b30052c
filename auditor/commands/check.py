from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from loadaudit.auditor.check.discovery import discover
from loadaudit.auditor.check.engine import check_files
from loadaudit.auditor.commands.output import Output, output_options
from loadaudit.auditor.report.baseline import fingerprints_of
from loadaudit.auditor.report.escaping import counted, plain, plain_lines
from loadaudit.auditor.report.model import Finding, Report
from loadaudit.auditor.system.paths import shown

if TYPE_CHECKING:
    from loadaudit.auditor.check.fixing import Fixed


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@output_options
@click.option("--fix", is_flag=True, help="Apply the safe fixes.")
@click.option("--diff", is_flag=True, help="Show the fixes as a diff, and change nothing.")
@click.option("--unsafe-fixes", is_flag=True, help="Include fixes that change what working code does.")
@click.option("--force-exclude", is_flag=True, help="Apply `exclude` to files given by name too.")
@click.option("--no-cache", is_flag=True, help="Neither read nor write the cache.")
def check(
    paths: tuple[str, ...],
    fix: bool,
    diff: bool,
    unsafe_fixes: bool,
    force_exclude: bool,
    no_cache: bool,
    **options: Any,
) -> None:
    """Lint Python files and notebooks. Never imports torch or your code."""
    output = Output(**options)
    found = discover(paths or ["."], output.settings, force_exclude)
    report = check_files(found.files, output.settings, not no_cache)
    if fix or diff:
        fixed, messages = _fix_all(report, output, unsafe_fixes, save=not diff)
        if diff:
            _show_diff(report, fixed, messages)
        report = check_files(found.files, output.settings, not no_cache)
        report.messages += [*messages, f"Fixed {counted(len(fixed), 'file')}."]
    if found.excluded:
        report.messages.append(f"{counted(found.excluded, 'path')} excluded by the settings.")
    checked = {shown(path) for path in found.files}

    def could_find(old: Finding) -> bool:
        return old.verdict != "observed" and (old.path in checked or not os.path.exists(old.path))

    output.finish(report, could_find)


def _fix_all(report: Report, output: Output, unsafe: bool, save: bool) -> tuple[list[Fixed], list[str]]:
    from loadaudit.auditor.check.fixing import fix_file
    from loadaudit.rules.engine.rewrite import NotRewritable

    accepted = fingerprints_of(output.accepted)
    fixable = [each.path for each in report.findings if each.fix == "safe" or (each.fix and unsafe)]
    fixed, messages = [], []
    for path in map(os.path.abspath, dict.fromkeys(fixable)):
        try:
            result = fix_file(path, output.settings.for_file(path), unsafe, accepted)
            if result.after != result.before:
                if save:
                    result.save()
                fixed.append(result)
        except (NotRewritable, OSError) as problem:
            messages.append(f"{shown(path)} was not fixed: {problem}.")
    return fixed, messages


def _show_diff(report: Report, fixed: list[Fixed], messages: list[str]) -> None:
    for each in fixed:
        is_terminal = sys.stdout.isatty()
        click.echo(plain_lines(each.diff().decode(errors="replace")) + "\n" if is_terminal else each.diff(), nl=False)
    messages += [f"{finding.place}: {finding.message}" for finding in report.findings if finding.code == "LA001"]
    summary = f"Would fix {counted(len(fixed), 'file')}."
    click.echo("\n".join(map(plain, [*messages, summary])), err=True)
    raise click.exceptions.Exit(1 if fixed or messages else 0)
