from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import callee_word
from loadaudit.rules.model.gate import calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.streams.discards import takes_streams
from loadaudit.rules.syntax.scope import Scope


@rule(
    "LA304",
    "forked-streams",
    severity="error",
    confirmed_by="shared-handle",
    remedy="fork the paths before they are opened, or the bytes after they are read",
)
def forked_streams(model: Model, module: Scope) -> Iterator[Hit]:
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
    for call in calls_to(model, module, knowledge.FORKS):
        if takes_streams(model, call):
            message = "both branches get the same open streams, so the second finds them drained or closed"
            yield Hit(call.frame.scope, callee_word(model, call), message)
