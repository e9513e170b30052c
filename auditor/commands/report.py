from __future__ import annotations

from typing import Any

import click

from loadaudit.auditor.commands.output import Output, output_options
from loadaudit.auditor.errors import Refusal


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN.json...")
@output_options
@click.option(
    "--compare", metavar="OLD.json", help="Show what is new, what is fixed, and how the data and the timing changed."
)
def report(runs: tuple[str, ...], compare: str | None, **options: Any) -> None:
    """Merge saved JSON reports, and render them in any format."""
    from loadaudit.auditor.report.compare import compare_reports
    from loadaudit.auditor.report.loading import load_report
    from loadaudit.auditor.report.merge import merge

    output = Output(**options)
    for word in ("slower", "data-changed"):
        if word in output.fail_on and not compare:
            raise Refusal(f"--fail-on {word} needs --compare")
    inputs = [load_report(path) for path in runs]
    merged = merge(inputs)
    if len(inputs) > 1:
        from loadaudit.auditor.verify.accounts.machines import settle_across_machines

        try:
            settle_across_machines(merged)
        except ValueError as error:
            raise Refusal(f"a rank's share in one of the reports is damaged: {error}") from error
    merged.findings = [finding for finding in merged.findings if output.reports(finding)]
    if compare:
        old = load_report(compare)
        old.findings = [finding for finding in old.findings if output.reports(finding)]
        merged.comparison = compare_reports(old, merged)
    output.finish(
        merged, lambda old: old.name in merged.checks if old.verdict == "observed" else merged.files_checked > 0
    )
