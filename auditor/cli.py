"""The `loadaudit` command. Each subcommand imports what it needs only when it runs."""

from __future__ import annotations

import io
import sys
from typing import Any

import click

from loadaudit import __version__
from loadaudit.auditor.commands.check import check
from loadaudit.auditor.commands.output import ARGUMENTS, secrets_of
from loadaudit.auditor.commands.report import report
from loadaudit.auditor.commands.rule import rule
from loadaudit.auditor.commands.tune import tune
from loadaudit.auditor.commands.verify import verify
from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.escaping import plain_lines


class _Main(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[ARGUMENTS] = tuple(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except Refusal as refusal:
            message = secrets_of(ctx).mask(str(refusal))
            click.echo(f"loadaudit: error: {plain_lines(message)}", err=True)
            ctx.exit(2)
        except click.UsageError as error:
            # Where `--` was forgotten, click quotes the training command's words.
            message = secrets_of(ctx).mask(error.format_message())
            raise click.UsageError(message, error.ctx) from None
        except KeyboardInterrupt:
            click.echo("loadaudit: interrupted", err=True)
            ctx.exit(130)


@click.group(
    cls=_Main, commands=[check, verify, tune, report, rule], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(__version__, prog_name="loadaudit", message="%(prog)s %(version)s")
def main() -> None:
    """Audit PyTorch data-loading code: lint it, then run the loader to confirm each finding.

    Exit codes: 0 clean; 1 an error or a warning stands; 2 the command could not do its job.
    """
