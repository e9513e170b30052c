from __future__ import annotations

import click

from loadaudit.auditor.report.escaping import plain


@click.command()
def restore() -> None:
    """Put back the files of a `verify` that was killed. Run it where that ran."""
    from loadaudit.auditor.verify.vaults import restore_abandoned

    click.echo("\n".join(map(plain, restore_abandoned())) or "Nothing to restore.")
