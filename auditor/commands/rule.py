from __future__ import annotations

import click

from loadaudit.auditor.catalogue.entries import entries, expand


@click.command()
@click.argument("code", required=False)
@click.option("--markdown", is_flag=True, hidden=True)
def rule(code: str | None, markdown: bool) -> None:
    """List the rules and checks, or explain one by its code or name."""
    from loadaudit.auditor.catalogue import manual

    if markdown:
        click.echo(manual.page(), nl=False)
    elif code:
        click.echo("\n\n".join(manual.explanation(entries()[each]) for each in sorted(expand([code], "the argument"))))
    else:
        click.echo(manual.listing())
