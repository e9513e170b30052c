from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import callee_word, place
from loadaudit.rules.model.gate import calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import entered_by
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.streams.discards import closes_any, evicted, skipped, takes_streams
from loadaudit.rules.streams.openers import yields_streams
from loadaudit.rules.syntax.scope import Scope, path_of

_FILTERED = "every stream that this filter rejects stays open"


@rule(
    "LA302",
    "discarded-stream",
    confirmed_by="stream-leak",
    remedy="close it before you drop it, or decide before you open it",
)
def discarded_stream(model: Model, module: Scope) -> Iterator[Hit]:
    """An open stream is discarded by a filter, a `continue` or an eviction.

    The stage that would have closed it never sees it. A wrapper or an archive that still refers to it keeps it open.

    Example:
        def images(paths):
            for path in paths:
                stream = open(path, "rb")
                if stream.read(2) != b"BM":
                    continue
                yield stream

    Instead:
        def images(paths):
            for path in paths:
                stream = open(path, "rb")
                if stream.read(2) != b"BM":
                    stream.close()
                    continue
                yield stream

    Quiet unless the code shows that the item is an open stream.
    """
    for scope in module.scopes:
        for skip, stream in skipped(model, scope):
            related = [place(scope, stream.node, "it is open from here")]
            yield Hit(scope, skip, "this skips an open stream without closing it", related, subject="upstream")
        for loop in scope.comprehensions:
            if loop.ifs and yields_streams(model, loop.iter, model.frame(scope)):
                yield Hit(scope, loop.ifs[0], _FILTERED, subject="elsewhere")
        for node, container in evicted(model, scope) if scope.owner else ():
            message = f"this evicts an open stream from `{path_of(container)}` without closing it"
            yield Hit(scope, node, message, subject="elsewhere")
    for call in calls_to(model, module, knowledge.FILTERS):
        if takes_streams(model, call) and not closes_any(model, entered_by(model, call.node, call.frame)):
            yield Hit(call.frame.scope, callee_word(model, call), _FILTERED, subject="elsewhere")
