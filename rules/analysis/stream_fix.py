"""Whether an open can mechanically become a `with`."""

from __future__ import annotations

from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.openers import CONTEXT_MANAGERS
from loadaudit.rules.analysis.streams import Stream
from loadaudit.rules.fixes import Fix


def into_with(stream: Stream) -> Fix | None:
    site, opening = stream.site, stream.site.parent(stream.node)
    if not (isinstance(stream.node, cst.Call) and site.external(stream.node.func) & CONTEXT_MANAGERS):
        return None
    block, first = site.siblings(stream.node)
    if not (isinstance(opening, cst.Assign) and len(opening.targets) == 1 and _is_alone(block[first], opening)):
        return None
    last = len(block) - 1
    if stream.closes:
        close_block, last = site.siblings(stream.closes[-1])
        plain = site.code(stream.closes[-1]) == f"{site.code(opening.targets[0].target)}.close"
        if close_block is not block or not plain or not _is_alone(block[last], site.parent(stream.closes[-1])):
            return None
    inside = block[first : last + 1]
    statements = [site.flow.statement(node) for line in inside[1:] for node in site.variables(line)]
    if len(inside) < 2 + bool(stream.closes) or any(map(stream.is_rebound_by, statements)):
        return None
    used_outside = any(
        site.code(name) in stream.aliases and not any(site.holds(line, name) for line in inside)
        for name in site.variables()
    )
    if used_outside or any(map(stream.is_handed_on_by, statements)):
        return None
    # With no close so far, something lazy that was yielded, such as an archive's member, may still need the stream.
    lends = any(
        site.identifiers(each) & stream.variables and site.words(each) - {"read", "readline"}
        for each in site.find(cst.Yield)
    )
    end = site.line(block[last])
    return Fix("with", site.line(block[first]), end, end if stream.closes else 0, safe=bool(stream.closes) or not lends)


def _is_alone(line: cst.CSTNode, statement: cst.CSTNode | None) -> bool:
    return isinstance(line, cst.SimpleStatementLine) and list(line.body) == [statement]
