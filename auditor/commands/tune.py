from __future__ import annotations

from typing import Any

import click

from loadaudit.auditor.commands.output import Output, format_options
from loadaudit.auditor.commands.running import Running, TakesCommand, running_options

_FIRST_RUN_BATCHES = 60


@click.command(cls=TakesCommand)
@running_options
@click.option("--diff", is_flag=True, help="Print the change.")
@click.option("--apply", is_flag=True, help="Test the change, and write it.")
@click.option("--any-order", is_flag=True, help="Also offer settings that give a stream's samples in another order.")
@click.option(
    "--budget",
    type=click.FloatRange(min=1),
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="For all runs together.",
)
@format_options
def tune(diff: bool, apply: bool, any_order: bool, budget: float, **options: Any) -> None:
    """Find faster loader settings, and compare the data that they give.

    \b
      loadaudit tune data.py:make_loader --step train.py:step
      loadaudit tune --apply -- python train.py
    """
    running = Running.taken_from(options)
    if running.target and not running.step:
        raise click.UsageError("Tuning a factory needs --step, since the best settings depend on it.")
    if diff and apply:
        raise click.UsageError("Give either --diff or --apply.")
    from loadaudit.auditor.tune import tuning
    from loadaudit.auditor.verify.progress import progress_display

    output = Output(**options, fail_on=["never"])
    request = running.request(output.here, _FIRST_RUN_BATCHES, replay=bool(running.command))
    with progress_display(not running.show_output) as on_progress:
        watch = running.watch(output.here, on_progress)
        report, change = tuning.tune(request, watch, output.settings, budget, any_order)
        patch = change.make(report, writes=apply) if change else ""
    if patch and diff:
        click.echo(patch, err=not output.output and output.format_name not in (None, "text"))
    output.finish(report, lambda old: False)
