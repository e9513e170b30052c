"""Whether an open can mechanically become a `with`."""

from __future__ import annotations

from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.openers import CONTEXT_MANAGERS
from loadaudit.rules.analysis.streams import Stream
from loadaudit.rules.fixes import Fix

_LINE_FILES = {"open", "io.open", "codecs.open", "gzip.open", "gzip.GzipFile", "bz2.open", "lzma.open", "os.fdopen"}
_LINE_READERS = {"enumerate", "zip", "itertools.islice", "csv.reader", "csv.DictReader"}
_EAGER_READERS = {"next", "list", "json.load", "pickle.load"}
_DATA_METHODS = {"read", "readline", "readlines", "seek", "tell", "namelist", "getnames", "close"}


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
    end = site.line(block[last])
    return Fix("with", site.line(block[first]), end, end if stream.closes else 0, safe=_gives_only_data(stream))


def _gives_only_data(stream: Stream) -> bool:
    """Whether every use of the stream is known to take plain data from it, so that nothing can need it later."""
    site = stream.site
    if any(inner.reads & stream.variables for child in site.scope.children for inner in child.walk()):
        return False
    kind = "lines" if site.external(stream.node.func) <= _LINE_FILES else "records"  # type: ignore[attr-defined]
    return "locals" not in site.scope.reads and _is_spent(stream, stream.node, kind, set())


def _is_spent(stream: Stream, node: cst.CSTNode, kind: str, seen: set[str]) -> bool:
    site, parent = stream.site, stream.site.parent(node)
    if site.enclosing(node, cst.Lambda, cst.GeneratorExp):
        return False
    match parent:
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Name(value=name) as target)]) if name not in seen:
            uses = [each for each in site.variables() if each.value == name and each is not target]
            shared = name in site.scope.outer_names or any(name in each.reads for each in site.scope.children)
            return not shared and all(_is_spent(stream, use, kind, seen | {name}) for use in uses)
        case cst.For() | cst.From() | cst.CompFor():
            return kind == "lines"
        case cst.Attribute():
            return parent.attr.value in _DATA_METHODS and isinstance(site.parent(parent), cst.Call)
        case cst.Arg() if kind == "lines" and isinstance(call := site.parent(parent), cst.Call):
            callees = site.external(call.func)
            if callees and callees <= _LINE_READERS:
                return _is_spent(stream, call, kind, seen)
            return bool(callees) and callees <= _EAGER_READERS
    return False


def _is_alone(line: cst.CSTNode, statement: cst.CSTNode | None) -> bool:
    return isinstance(line, cst.SimpleStatementLine) and list(line.body) == [statement]
