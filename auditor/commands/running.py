"""What `verify` and `tune` share: the target or the command, and how it is run."""

from __future__ import annotations

import shutil
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import click

from loadaudit.auditor.config.settings import Settings
from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.escaping import plain_lines
from loadaudit.auditor.system.hosts import parse_host

if TYPE_CHECKING:
    from loadaudit.auditor.verify.progress import OnProgress
    from loadaudit.auditor.verify.request import Request
    from loadaudit.auditor.verify.supervisor import Watch

Command = TypeVar("Command", bound=Callable[..., Any])


class TakesCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own, command = (args[: args.index("--")], args[args.index("--") + 1 :]) if "--" in args else (args, [])
        rest = super().parse_args(ctx, own)
        ctx.params["command"] = tuple(command)
        return rest


def running_options(command: Command) -> Command:
    seconds = click.FloatRange(min=0, min_open=True)
    options = [
        click.argument("target", required=False, metavar="FILE.py:NAME | -- COMMAND..."),
        click.option("--step", metavar="FILE.py:NAME", help="The training step, called with each batch."),
        click.option("--loader", metavar="FILE:LINE", help="For a command: the loader that is made there."),
        click.option("--batches", type=click.IntRange(min=1), help="Measured batches per pass."),
        click.option(
            "--timeout", type=seconds, metavar="SECONDS", help="Without progress, before it is a hang.  [default: 60]"
        ),
        click.option("--python", metavar="EXE", help="The interpreter that holds torch. It needs no loadaudit."),
        click.option("--show-output", is_flag=True, help="Show what the loader or the command prints, as it runs."),
        click.option(
            "--writable", multiple=True, metavar="PATH", help="Keep what the run writes under PATH. Repeatable."
        ),
        click.option(
            "--allow-host",
            multiple=True,
            metavar="HOST[:PORT]",
            help="Let the run do anything at this server, or Unix socket. Repeatable.",
        ),
        click.option("--no-isolation", is_flag=True, help="Run on the real files and servers. Nothing is undone."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@dataclass
class Running:
    target: str | None
    command: tuple[str, ...]
    step: str | None
    loader: str | None
    batches: int | None
    timeout: float | None
    python: str | None
    show_output: bool
    writable: tuple[str, ...]
    allow_host: tuple[str, ...]
    no_isolation: bool

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> Running:
        own = cls(**{name: options.pop(name) for name in cls.__dataclass_fields__})
        if bool(own.target) == bool(own.command):
            raise click.UsageError("Give either FILE.py:NAME, or -- and a command.")
        if (own.step or own.python) if own.command else own.loader:
            raise click.UsageError("--step and --python go with FILE.py:NAME, and --loader with a command.")
        if sys.platform == "win32":
            raise Refusal("verify and tune run on Linux and macOS")
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, signal.default_int_handler)
        return own

    def request(self, settings: Settings, batches: int, **more: Any) -> Request:
        from loadaudit.auditor.verify.isolation.views import IsolationOptions
        from loadaudit.auditor.verify.request import Request

        isolation = IsolationOptions(
            enabled=not self.no_isolation,
            writable=(*settings.writable, *self.writable),
            hosts=(*settings.allowed_hosts, *(parse_host(each, "--allow-host") for each in self.allow_host)),
            timeout=self.timeout or settings.timeout,
        )
        return Request(
            self.batches or batches,
            self.target or "",
            self.step or "",
            self.command,
            python=(shutil.which(self.python) or self.python) if self.python else sys.executable,
            isolation=isolation,
            loader=self.loader or "",
            **more,
        )

    def watch(self, settings: Settings, on_progress: OnProgress) -> Watch:
        from loadaudit.auditor.verify.supervisor import Watch

        return Watch(self.timeout or settings.timeout, on_progress, _relay if self.show_output else None)


def _relay(text: str) -> None:
    click.echo("\n".join(f"| {line}" for line in plain_lines(text.replace("\r", "\n")).split("\n")), err=True)
