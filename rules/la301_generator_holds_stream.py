from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.analysis.flow import Exit
from loadaudit.rules.analysis.gate import Trigger
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.openers import opened_by
from loadaudit.rules.analysis.roles import is_always_resumed
from loadaudit.rules.analysis.site import Site
from loadaudit.rules.analysis.stream_fix import into_with
from loadaudit.rules.analysis.streams import CLOSERS, Stream, carried, opened_streams, opens_in
from loadaudit.rules.analysis.symbols import Made, word_of
from loadaudit.rules.rule import Hit, rule

_HELD = "this stream stays open if the consumer stops early or an error occurs"
_READS = ("read", "readline", "readlines", "readinto", "seek", "recv", "extractfile", "iter_content", "iter_lines")


@rule(
    "LA301",
    "generator-holds-stream",
    trigger=Trigger.GENERATOR,
    confirmed_by="stream-leak",
    remedy="open it in a `with` block, or close it in a `finally`",
)
def generator_holds_stream(site: Site) -> Iterator[Hit]:
    """A generator holds a stream across a `yield` with no `with` or `finally`.

    A consumer that stops early (`break`, `zip`, `islice`, an error) never lets it reach the close, and open files pile
    up. The rule knows the common openers and the project's own helpers; the `openers` setting adds more. It also
    reports the unprotected `close` or `autoclose` of a stream that came from upstream.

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
    in a `with`. It never closes an upstream stream.
    """
    if not site.scope.yields or is_always_resumed(site.scope):
        return
    opened = list(opened_streams(site))
    for stream in opened:
        if escape := site.flow.escape_on_close(stream.node, stream.is_released_by):
            yield Hit(stream.node, _HELD, [site.place(escape.node, escape.via.value)], into_with(stream))
    yield from _unnamed(site)
    yield from _upstream(site, {close for stream in opened for close in stream.closes})


def _unnamed(site: Site) -> Iterator[Hit]:
    """Streams that are iterated where they are opened, so that nothing can close them."""
    iterated = [(each.item, each) for each in site.find(cst.From) if isinstance(site.parent(each), cst.Yield)]
    iterated += [(loop.iter, pause) for loop in site.find(cst.For) for pause in site.find(cst.Yield, loop.body)[:1]]  # type: ignore[misc]
    for call, _ in opens_in(site):
        for source, pause in iterated:
            listed = site.enclosing(call, cst.List, cst.Tuple, cst.ListComp, cst.Dict)
            if call in carried(site, source) and not listed:
                yield Hit(call, _HELD, [site.place(pause, Exit.GENERATOR_CLOSE.value)])


def _upstream(site: Site, known: set[cst.Call]) -> Iterator[Hit]:
    for close in site.calls(*(word for word in CLOSERS if word != "release")):
        if close in known or close.args or not isinstance(close.func, cst.Attribute):
            continue
        stream = Stream(site, close, {site.code(close.func.value)})
        stream.node = next((each for each in site.find(cst.For) if stream.is_rebound_by(each)), site.body[0])
        if site.enclosing(close, cst.Finally, cst.ExceptHandler) or not _is_stream(stream, close.func):
            continue
        for pause in site.find(cst.Yield):
            statement = site.flow.statement(pause)
            managed = any(stream.is_closed_by(outer) for outer in site.ancestors(pause) if isinstance(outer, cst.With))
            if (
                managed
                or site.line(pause) > site.line(close)
                or not site.flow.reaches(pause, close, stream.is_rebound_by)
            ):
                continue
            if site.flow.closing_skips(statement, stream.is_closed_by):
                message = (
                    "this close is skipped if the consumer stops early or an error occurs, so the stream stays open"
                )
                related = [site.place(pause, Exit.GENERATOR_CLOSE.value)]
                yield Hit(
                    close, message, related, remedy="move it into a `finally` around the `yield`", subject="upstream"
                )
                break


def _is_stream(stream: Stream, closer: cst.Attribute) -> bool:
    """Progress bars, pools and writers have a `close` too."""
    site = stream.site
    made = [symbol for symbol in site.resolve(closer.value) if isinstance(symbol, Made)]
    if closer.attr.value == "autoclose" or any(opened_by(site.names, symbol) for symbol in made):
        return True
    if any(symbol.call is None or "tqdm" in word_of(symbol.by).lower() for symbol in made):
        return False
    uses: list[cst.CSTNode] = [
        *(loop.iter for loop in site.find(cst.For)),
        *(each.item for each in site.find(cst.From)),
    ]
    uses += [call.func.value for call in site.calls(*_READS) if isinstance(call.func, cst.Attribute)]
    uses += [] if made else [given.value for given in site.find(cst.Arg)]
    return any(map(stream.is_in, uses))
