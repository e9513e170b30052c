from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.analysis.gate import Trigger
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.openers import stores_streams, yields_streams
from loadaudit.rules.analysis.site import Site, operands_of
from loadaudit.rules.analysis.streams import CLOSERS, EVICTIONS, Stream, opened_streams
from loadaudit.rules.rule import Hit, rule


@rule(
    "LA302",
    "discarded-stream",
    trigger=Trigger.STREAM_DISCARD,
    confirmed_by="stream-leak",
    remedy="close it before you drop it, or decide before you open it",
)
def discarded_stream(site: Site) -> Iterator[Hit]:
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
    yield from _skipped(site)
    yield from _filtered(site)
    yield from _evicted(site)


def _skipped(site: Site) -> Iterator[Hit]:
    loops = [loop for loop in site.find(cst.For) if yields_streams(site.names, site.term(loop.iter), site.scope)]
    received = [Stream(site, loop, site.identifiers(loop.target)) for loop in loops]
    for stream in (*opened_streams(site), *received):
        loop = stream.node if isinstance(stream.node, cst.For) else site.enclosing(stream.node, cst.For, cst.While)
        if loop is None or not (site.scope.yields or "append" in site.scope.called or stream in received):
            continue
        for skip in site.flow.after(stream.node, stream.is_released_by):
            if isinstance(skip, cst.Continue) and _stays_open(stream, skip, loop):
                related = [site.place(stream.node, "it is open from here")]
                yield Hit(skip, "this skips an open stream without closing it", related, subject="upstream")


def _stays_open(stream: Stream, skip: cst.Continue, loop: cst.CSTNode) -> bool:
    if stream.site.enclosing(skip, cst.For, cst.While) is not loop:
        return False
    # The way from the `continue` to the next round may still pass a `finally` that closes it.
    next_round = stream.site.flow.after(skip, lambda each: each is loop or stream.is_closed_by(each))
    return loop in next_round and not any(stream.site.holds(each, skip) for each in _tests_for_none(stream))


def _tests_for_none(stream: Stream) -> list[cst.If]:
    absent = {test for name in stream.variables for test in (f"{name}isNone", f"not{name}", f"not{name}.isOpened")}
    return [each for each in stream.site.find(cst.If) if stream.site.code(each.test) in absent]


def _filtered(site: Site) -> Iterator[Hit]:
    message = "every stream that this filter rejects stays open"
    for call in site.calls("filter", "filterfalse", "Filter"):
        operands = operands_of(call)
        closes = any(function.mentions(*CLOSERS) for operand in operands for function in site.functions(operand))
        if not closes and any(yields_streams(site.names, site.term(operand), site.scope) for operand in operands):
            yield Hit(call.func.attr if isinstance(call.func, cst.Attribute) else call, message, subject="elsewhere")
    for loop in site.find(cst.CompFor):
        if loop.ifs and yields_streams(site.names, site.term(loop.iter), site.scope):
            yield Hit(loop.ifs[0].test, message, subject="elsewhere")


def _evicted(site: Site) -> Iterator[Hit]:
    if not site.scope.owner or any(
        closer in word for word in (site.scope.name, *site.scope.called) for closer in CLOSERS
    ):
        return
    drops: list[tuple[cst.CSTNode, cst.BaseExpression]] = [
        (call, call.func.value)
        for call in site.calls(*EVICTIONS)
        if isinstance(call.func, cst.Attribute) and isinstance(site.parent(call), cst.Expr)
    ]
    drops += [(each, each.target.value) for each in site.find(cst.Del) if isinstance(each.target, cst.Subscript)]
    for node, container in drops:
        if stores_streams(site.names, site.term(container), site.scope):
            yield Hit(
                node,
                f"this evicts an open stream from `{site.label(container)}` without closing it",
                subject="elsewhere",
            )
