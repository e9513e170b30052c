from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from loadaudit.auditor.commands.output import Output, format_options
from loadaudit.auditor.commands.running import Running, TakesCommand, running_options
from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.model import Report

if TYPE_CHECKING:
    from loadaudit.auditor.tune.subject import Subject

_FIRST_RUN_BATCHES = 60


@click.command(cls=TakesCommand)
@running_options
@click.option("--diff", is_flag=True, help="Print the change.")
@click.option("--apply", is_flag=True, help="Write the change.")
@click.option(
    "--budget",
    type=click.FloatRange(min=1),
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="For all runs together.",
)
@format_options
def tune(diff: bool, apply: bool, budget: float, **options: Any) -> None:
    """Find faster loader settings, and prove that they give the same data.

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
        report, subject = tuning.tune(request, running.watch(output.here, on_progress), output.settings, budget)
    if subject and (patch := _change(report, subject, apply)) and diff:
        click.echo(patch, err=not output.output and output.format_name not in (None, "text"))
    output.finish(report, lambda old: False)


def _change(report: Report, subject: Subject, apply: bool) -> str:
    """Says in the report what to change, and returns the diff."""
    from loadaudit.auditor.check.fixing import Fixed
    from loadaudit.auditor.report.escaping import plain_lines
    from loadaudit.auditor.tune.editing import Editor
    from loadaudit.auditor.verify.sources import on_deep_stack
    from loadaudit.rules.engine.rewrite import NotRewritable
    from loadaudit.runtime.events.run import LoaderMade

    result = report.loaders[0].tuning
    if result is None or not result.settings:
        return ""
    editor = Editor(subject.made, [each.made for each in subject.record.recording.of(LoaderMade)])

    def edited() -> list[Fixed]:
        editor.apply(result.settings)
        files = (Fixed(each.path, each.before, each.after()) for each in editor.files.values())
        return [each for each in files if each.before != each.after]

    try:
        files = on_deep_stack(edited)
        for file in files if apply else ():
            file.save()
    except (Refusal, NotRewritable, OSError) as error:
        report.failure = f"the change could not be written: {error}" if apply else None
        files = []
    result.changes = editor.changes
    if files:
        rest = "" if editor.is_complete else " The other changes are yours to make."
        report.messages.append(f"The change was written.{rest}" if apply else f"`--apply` writes the change.{rest}")
    return plain_lines(b"".join(each.diff() for each in files).decode(errors="replace"))
