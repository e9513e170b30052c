"""Streams that a generator is given, and closes."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call, Instance, made_by
from loadaudit.rules.streams.holding import Stream
from loadaudit.rules.streams.openers import closing_methods, is_stream
from loadaudit.rules.syntax.scope import Scope, last_word, operands, path_of, receiver_of, walk

_CLOSE_WORDS = knowledge.CLOSERS.words - {"release"}  # Locks are released too.


def unprotected_closes(model: Model, scope: Scope, known: set[ast.Call]) -> Iterator[tuple[ast.Call, ast.expr]]:
    """Each close that a stop at some `yield` would skip, with that `yield`. `known` close the scope's own streams."""
    for close in (each for each in scope.calls if last_word(each.func) in _CLOSE_WORDS and not each.args):
        on = receiver_of(close)
        if on is None or not path_of(on) or close in known or scope.is_in_cleanup(close):
            continue
        loops = (each for each in scope.loops_around(close) if not isinstance(each, ast.While))
        start = next((each for each in loops if path_of(on) in map(path_of, walk(each.target))), scope.node)
        stream = Stream(model, scope, start, {path_of(on)})
        pauses = [each for each in scope.yields if each.lineno <= close.lineno]
        if pauses and _is_read(stream, close, on):
            yield from [(close, pause) for pause in pauses if _skips(stream, pause, close)][:1]


def _skips(stream: Stream, pause: ast.expr, close: ast.Call) -> bool:
    site = stream.site
    blocks = (outer for outer, _ in stream.scope.ancestors(pause) if isinstance(outer, (ast.With, ast.AsyncWith)))
    if any(stream.is_in(item.context_expr) for block in blocks for item in block.items):
        return False
    is_pending = site.flow.reaches(site.node(pause), site.node(close), stream.is_rebound_by)
    return is_pending and site.flow.closing_skips(site.statement(pause), stream.is_closed_by)


def _is_read(stream: Stream, close: ast.Call, closed: ast.expr) -> bool:
    """Whether it is a stream at all: progress bars, pools and writers have a `close` too."""
    model, scope = stream.model, stream.scope
    values = model.values(closed, stream.frame)
    made = [each for each in values if isinstance(each, (Call, Instance))]
    if last_word(close.func) == "autoclose" or any(is_stream(model, each) for each in made):
        return True
    if scope.is_receiver(closed) or any(made_by(each) in knowledge.PROGRESS_BARS for each in made):
        return False
    if any(isinstance(each, Instance) and closing_methods(model, each) for each in made):
        return True
    uses = [loop.iter for loop in scope.loops if not isinstance(loop, ast.While)]
    uses += [each.value for each in scope.yields if isinstance(each, ast.YieldFrom)]
    uses += [on for node in scope.calls if last_word(node.func) in knowledge.READS.words and (on := receiver_of(node))]
    uses += [each for node in scope.calls for each in operands(node) if not made]
    return any(map(stream.is_in, uses))
