from __future__ import annotations

import shutil
import signal
import sys
from typing import Any

import click

from loadaudit.auditor.commands.output import Output, output_options
from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.escaping import plain_lines
from loadaudit.auditor.report.model import Finding


class _TakesCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own, command = (args[: args.index("--")], args[args.index("--") + 1 :]) if "--" in args else (args, [])
        rest = super().parse_args(ctx, own)
        ctx.params["command"] = tuple(command)
        return rest


@click.command(cls=_TakesCommand)
@click.argument("target", required=False, metavar="FILE.py:NAME | -- COMMAND...")
@click.option("--step", metavar="FILE.py:NAME", help="The training step, called with each batch. Gives the speed-up.")
@click.option("--replay", is_flag=True, help="For a command: time replayed batches too. Gives the speed-up.")
@click.option(
    "--source",
    "sources",
    multiple=True,
    metavar="MODULE:FUNCTION",
    help="For a command: a function that returns a batch.",
)
@click.option("--batches", type=click.IntRange(min=1), help="Measured batches per pass.  [default: 200]")
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="Without progress, before it is a hang.  [default: 60]",
)
@click.option("--python", metavar="EXE", help="The interpreter that holds torch. It needs no loadaudit.")
@click.option("--show-output", is_flag=True, help="Show what the loader or the command prints, as it runs.")
@click.option("--writable", multiple=True, metavar="PATH", help="Keep what the run writes under PATH. Repeatable.")
@click.option("--no-isolation", is_flag=True, help="Run on the real files. Nothing is undone.")
@output_options
def verify(
    target: str | None,
    command: tuple[str, ...],
    step: str | None,
    replay: bool,
    sources: tuple[str, ...],
    batches: int | None,
    timeout: float | None,
    python: str | None,
    show_output: bool,
    writable: tuple[str, ...],
    no_isolation: bool,
    **options: Any,
) -> None:
    """Run a loader, or an unmodified training command, and measure what it does.

    \b
      loadaudit verify data.py:make_loader --step train.py:step
      loadaudit verify --replay -- python train.py --config big.yaml
    """
    if bool(target) == bool(command):
        raise click.UsageError("Give either FILE.py:NAME, or -- and a command.")
    if (step or python) if command else sources:
        raise click.UsageError("--step and --python go with FILE.py:NAME, and --source with a command.")
    if target and replay and not step:
        raise click.UsageError("Replaying a factory's batches needs --step.")
    if sys.platform == "win32":
        raise Refusal("verify runs on Linux and macOS")
    from loadaudit.auditor.verify import run
    from loadaudit.auditor.verify.isolation.views import IsolationOptions
    from loadaudit.auditor.verify.progress import progress_display
    from loadaudit.auditor.verify.supervisor import Watch

    output = Output(**options)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    interpreter = (shutil.which(python) or python) if python else sys.executable
    request = run.Request(
        batches or output.here.batches,
        target or "",
        step or "",
        command,
        sources,
        replay,
        interpreter,
        isolation=IsolationOptions(not no_isolation, (*output.here.writable, *writable)),
    )
    with progress_display(not show_output) as on_progress:
        report = run.verify(
            request,
            Watch(timeout or output.here.timeout, on_progress, _relay if show_output else None),
            output.settings,
        )

    def could_find(old: Finding) -> bool:
        return old.verdict == "observed" and old.check in report.checks

    output.finish(report, could_find)


def _relay(text: str) -> None:
    click.echo("\n".join(f"| {line}" for line in plain_lines(text.replace("\r", "\n")).split("\n")), err=True)
