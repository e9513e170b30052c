from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.flow import Exit
from loadaudit.rules.engine.site import place
from loadaudit.rules.model.model import Model
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.streams.fix import into_with
from loadaudit.rules.streams.holding import held_streams, iterated_unnamed, lent_unnamed
from loadaudit.rules.streams.upstream import unprotected_closes
from loadaudit.rules.syntax.scope import Scope

_HELD = "this stream stays open if the consumer stops early or an error occurs"
_NEVER_CLOSED = "nothing closes this stream: it stays open when the `with` block ends"


@rule(
    "LA301",
    "generator-holds-stream",
    confirmed_by="stream-leak",
    remedy="open it in a `with` block, or close it in a `finally`",
)
def generator_holds_stream(model: Model, module: Scope) -> Iterator[Hit]:
    """A generator holds a stream across a `yield` with no `with` or `finally`.

    A consumer that stops early (`break`, `zip`, `islice`, an error) never lets it reach the close, and open files pile
    up. The rule knows the common openers, pipes, and the project's own helpers and reader classes; the `openers`
    setting adds more. It also reports the unprotected `close` or `autoclose` of a stream from upstream. The `with` of
    a wrapper such as `gzip.open` does not close a stream that it was given, and a context manager must close the one
    that it yields.

    Example:
        def lines(path):
            stream = open(path)
            yield from stream
            stream.close()

    Instead:
        def lines(path):
            with open(path) as stream:
                yield from stream

    Quiet for a stream that is handed to the consumer, closed before the `yield`, or borrowed. `--fix` puts a local open
    in a `with`, if only text or bytes are taken from it; otherwise that needs `--unsafe-fixes`. It never closes an
    upstream stream.
    """
    for scope in module.scopes:
        if not scope.yields or model.is_decorated(scope, knowledge.ALWAYS_RESUMED):
            continue
        held = list(held_streams(model, scope))
        own_closes = {close for stream in held if not stream.is_shared for close in stream.closes}
        skipped = dict(unprotected_closes(model, scope, own_closes))
        for stream in held:
            # A stream that helpers handle may be opened in several places, so its one close is the line to show.
            if not skipped.keys().isdisjoint(stream.closes):
                continue
            site = stream.site
            if escape := site.flow.escape_on_close(site.node(stream.node), stream.is_released_by):
                yield Hit(scope, stream.node, _HELD, [site.place(escape.node, escape.via.value)], into_with(stream))
        for node, pause in iterated_unnamed(model, scope):
            yield Hit(scope, node, _HELD, [place(scope, pause, Exit.GENERATOR_CLOSE.value)])
        for node, pause in lent_unnamed(model, scope):
            related = [place(scope, pause, "it is open during this `yield`")]
            yield Hit(scope, node, _NEVER_CLOSED, related, remedy="give it a `with` of its own")
        for close, pause in skipped.items():
            message = "this close is skipped if the consumer stops early or an error occurs, so the stream stays open"
            related = [place(scope, pause, Exit.GENERATOR_CLOSE.value)]
            yield Hit(
                scope, close, message, related, remedy="move it into a `finally` around the `yield`", subject="upstream"
            )
