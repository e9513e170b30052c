"""Where an open stream is let go: by `continue`, by a filter, or from a cache."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import with_helpers
from loadaudit.rules.model.values import Call, Frame
from loadaudit.rules.streams.holding import Stream, held_streams
from loadaudit.rules.streams.openers import stores_streams, yields_streams
from loadaudit.rules.syntax.scope import Scope, end_of, last_word, operands, path_of, receiver_of, walk


def skipped(model: Model, scope: Scope) -> Iterator[tuple[ast.Continue, Stream]]:
    if not scope.skips:
        return
    loops = [
        each
        for each in scope.loops
        if isinstance(each, ast.For) and any(each.lineno < skip.lineno <= end_of(each)[0] for skip in scope.skips)
    ]
    received = [loop for loop in loops if yields_streams(model, loop.iter, model.frame(scope))]
    streams = [Stream(model, scope, loop, set(map(path_of, walk(loop.target))) - {""}) for loop in received]
    streams += held_streams(model, scope) if scope.yields or scope.mentions(*knowledge.ADDS_ITEM.words) else ()
    for stream in streams:
        loop = stream.node if stream.node in received else next(iter(scope.loops_around(stream.node)), None)
        for skip in (each for each in scope.skips if loop in scope.loops_around(each)[:1]):
            if loop and stream.is_dropped_by(skip, loop) and not _follows_failed_open(stream, skip):
                yield skip, stream


def _follows_failed_open(stream: Stream, skip: ast.Continue) -> bool:
    guard = stream.scope.enclosing(skip, ast.If)
    match guard and guard.test:
        case ast.Compare(tested, [ast.Is()], [ast.Constant(None)]):
            return path_of(tested) in stream.variables
        case ast.UnaryOp(ast.Not(), ast.Call(ast.Attribute(tested, "isOpened")) | tested):
            return path_of(tested) in stream.variables
    return False


def takes_streams(model: Model, call: Call) -> bool:
    """Whether the call's receiver, or one of its arguments, yields open streams."""
    given = [*operands(call.node), *filter(None, [receiver_of(call.node)])]
    return any(yields_streams(model, each, call.frame) for each in given)


def closes_any(model: Model, frames: Iterable[Frame]) -> bool:
    return any(each.scope.mentions(*knowledge.CLOSERS.words) for each in with_helpers(model, frames, 1))


def evicted(model: Model, scope: Scope) -> Iterator[tuple[ast.AST, ast.expr]]:
    """Each statement that drops an item from a field that holds streams, with that field."""
    calls = (each for each in scope.expressions if isinstance(each, ast.Call))
    drops: list[tuple[ast.expr, ast.expr | None]] = [
        (each, receiver_of(each)) for each in calls if last_word(each.func) in knowledge.EVICTIONS.words
    ]
    drops += [
        (each, each.value) for each in scope.stores if isinstance(each, ast.Subscript) and isinstance(each.ctx, ast.Del)
    ]
    frame = model.frame(scope)
    for node, container in drops:
        if (
            isinstance(container, ast.Attribute)
            and stores_streams(model, container, frame)
            and not closes_any(model, [frame])
        ):
            yield node if isinstance(node, ast.Call) else scope.parents[node], container
