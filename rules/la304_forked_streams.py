from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.analysis.gate import Trigger
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.openers import yields_streams
from loadaudit.rules.analysis.site import Site, operands_of
from loadaudit.rules.rule import Hit, rule


@rule(
    "LA304",
    "forked-streams",
    severity="error",
    trigger=Trigger.STREAM_FORK,
    confirmed_by="shared-handle",
    remedy="fork the paths before they are opened, or the bytes after they are read",
)
def forked_streams(site: Site) -> Iterator[Hit]:
    """Open streams are forked or teed to two readers.

    Both branches get the same stream object, so the second finds it drained or closed.

    Example:
        import itertools

        def two_passes(paths):
            return itertools.tee(open(path, "rb") for path in paths)

    Instead:
        import itertools

        def two_passes(paths):
            return [(open(path, "rb") for path in branch) for branch in itertools.tee(paths)]

    Quiet unless the code shows that the items are open streams.
    """
    for call in site.calls("fork", "Forker", "tee"):
        operands = operands_of(call)
        if any(yields_streams(site.names, site.term(operand), site.scope) for operand in operands):
            node = call.func.attr if isinstance(call.func, cst.Attribute) else call
            yield Hit(node, "both branches get the same open streams, so the second finds them drained or closed")
