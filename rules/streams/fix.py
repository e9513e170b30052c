"""Whether an open can mechanically become a `with`, and whether that is safe."""

from __future__ import annotations

import ast

from loadaudit.rules import knowledge
from loadaudit.rules.engine.fixes import Fix
from loadaudit.rules.model.values import Call
from loadaudit.rules.streams.holding import Stream
from loadaudit.rules.syntax.lazy import cst
from loadaudit.rules.syntax.scope import path_of, walk


def into_with(stream: Stream) -> Fix | None:
    scope, site, opened = stream.scope, stream.site, stream.value
    opening = scope.parents[stream.node]
    if stream.is_shared:
        return None
    if not (isinstance(opened, Call) and opened.name in knowledge.MANAGED_OPENERS and opened.node is stream.node):
        return None
    if not (isinstance(opening, ast.Assign) and len(opening.targets) == 1 and isinstance(opening.targets[0], ast.Name)):
        return None
    name = opening.targets[0].id
    block, first = site.siblings(site.node(opening))
    last = len(block) - 1
    if stream.closes:
        close = stream.closes[-1]
        close_block, last = site.siblings(site.node(close))
        if (
            close_block is not block
            or path_of(close.func) != f"{name}.close"
            or not _is_alone(block[last], close in scope.expressions)
        ):
            return None
    inside = block[first : last + 1]
    if not _is_alone(block[first], True) or len(inside) < 2 + bool(stream.closes) or stream.handovers:
        return None
    top, bottom = opening.lineno, site.end(block[last])[0]
    names = [each for each in scope.find(ast.Name) if each is not opening.targets[0]]
    is_rebound = any(
        each.id == name and not isinstance(each.ctx, ast.Load) and top <= each.lineno <= bottom for each in names
    )
    if is_rebound or any(stream.is_in(each) and not top <= each.lineno <= bottom for each in names):
        return None
    end = site.line(block[last])
    is_safe = "locals" not in scope.reads and _gives_only_data(
        stream, opened.node, opened.name in knowledge.LINE_FILES, set()
    )
    return Fix("with", top, end, end if stream.closes else 0, is_safe)


def _is_alone(line: cst.CSTNode, is_whole_statement: bool) -> bool:
    return is_whole_statement and isinstance(line, cst.SimpleStatementLine) and len(line.body) == 1


def _gives_only_data(stream: Stream, node: ast.expr, gives_lines: bool, seen: set[str]) -> bool:
    """Whether this use of the stream is known to take plain data from it, so that nothing can need it later."""
    scope, parent = stream.scope, stream.scope.parents[node]
    if scope.enclosing(node, ast.Lambda, ast.GeneratorExp):
        return False
    match parent:
        case ast.Assign(targets=[ast.Name(id=name) as target]) if name not in seen:
            is_shared = name in scope.outer_names or any(name in inner.reads for inner in scope.scopes[1:])
            uses = [
                each
                for each in walk(*scope.node.body)
                if isinstance(each, ast.Name) and each.id == name and each is not target
            ]
            return not is_shared and all(_gives_only_data(stream, use, gives_lines, seen | {name}) for use in uses)
        case ast.For() | ast.YieldFrom() | ast.comprehension():
            return gives_lines
        case ast.Attribute(attr=method):
            return method in knowledge.GIVES_PLAIN_DATA.words and getattr(scope.parents[parent], "func", None) is parent
        case ast.Call() if gives_lines:
            names = [call.name for call in stream.model.calls(parent, stream.frame)] or [""]
            if all(name in knowledge.LINE_READERS for name in names):
                return _gives_only_data(stream, parent, gives_lines, seen)
            return all(name in knowledge.EAGER_READERS for name in names)
    return False
