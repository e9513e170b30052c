from __future__ import annotations

from typing import Any

import click

from loadaudit.auditor.commands.output import Output, output_options
from loadaudit.auditor.commands.running import Running, TakesCommand, running_options
from loadaudit.auditor.report.model import Finding


@click.command(cls=TakesCommand)
@running_options
@click.argument("evaluation", nargs=-1, metavar="[EVALUATION.py:NAME]...")
@click.option("--replay", is_flag=True, help="For a command: time replayed batches too. Gives the speed-up.")
@click.option("--resume", is_flag=True, help="For a command: kill it after a checkpoint, and start it again.")
@click.option("--resume-with", metavar="COMMAND", help="The same, with this command for the second start.")
@click.option(
    "--source",
    "sources",
    multiple=True,
    metavar="MODULE:FUNCTION",
    help="For a command: the function that returns a batch, where it is not found.",
)
@click.option(
    "--ranks",
    type=click.IntRange(1, 64),
    metavar="N",
    help="For a factory: run it as N ranks too.  [default: 3 if it asks for its rank]",
)
@click.option("--scan", is_flag=True, help="Only read every sample once: list those that fail, and compare splits.")
@click.option("--show-samples", is_flag=True, help="Put samples into the report: a batch, and examples of findings.")
@output_options
def verify(
    evaluation: tuple[str, ...],
    replay: bool,
    resume: bool,
    resume_with: str | None,
    sources: tuple[str, ...],
    ranks: int | None,
    scan: bool,
    show_samples: bool,
    **options: Any,
) -> None:
    """Run a loader, or an unmodified training command, and measure what it does.

    \b
      loadaudit verify data.py:make_loader --step train.py:step
      loadaudit verify data.py:train data.py:validation
      loadaudit verify --replay -- python train.py --config big.yaml
      loadaudit verify --resume -- python train.py --save-steps 20
    """
    running = Running.taken_from(options)
    if ranks if running.command else sources:
        raise click.UsageError("--ranks goes with FILE.py:NAME, and --source with a command.")
    if len({running.target, *evaluation}) <= len(evaluation):
        raise click.UsageError("Name each factory once: the first trains, and the others evaluate.")
    if running.target and replay and not running.step:
        raise click.UsageError("Replaying a factory's batches needs --step.")
    if scan and (replay or sources or running.step or (ranks or 0) > 1):
        raise click.UsageError("--scan only reads a dataset; it takes no --replay, --step, --source or --ranks.")
    is_rehearsal = resume or resume_with is not None
    if is_rehearsal and (running.target or replay or scan):
        raise click.UsageError("--resume and --resume-with go with a command, and take no --replay or --scan.")
    from loadaudit.auditor.verify import runner
    from loadaudit.auditor.verify.progress import progress_display
    from loadaudit.auditor.verify.request import restart_command

    output = Output(**options)
    own = output.here
    request = running.request(
        own,
        own.batches,
        evaluation=evaluation,
        sources=sources,
        replay=replay,
        ranks=ranks or 0,
        scans=scan,
        shows_samples=show_samples,
        restart=restart_command(running.command, resume, resume_with),
    )
    with progress_display(not running.show_output) as on_progress:
        report = runner.verify(request, running.watch(own, on_progress), output.settings)

    def could_find(old: Finding) -> bool:
        return old.verdict == "observed" and old.check in report.checks

    output.finish(report, could_find)
