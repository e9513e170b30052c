"""What can fail in a thread that fills a queue, and whether its consumer then hears of it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from loadaudit.rules import knowledge
from loadaudit.rules.loading.queues import Queues, queue_of
from loadaudit.rules.model.catching import caught_by
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import calls_under
from loadaudit.rules.model.usage import FAR_HOPS
from loadaudit.rules.model.values import Call, Frame, Function, Instance, Member, Parameter, made_by
from loadaudit.rules.syntax.scope import Scope, last_word, path_of, walk

_MAX_HELPERS = 4


def fallible_parts(model: Model, loop: ast.AST, frame: Frame) -> Iterator[ast.AST]:
    """Reading the loop's source, indexing what it puts, and every call but those on queues, locks and logs."""
    sources = model.values(loop.iter, frame) if isinstance(loop, ast.For) else ()
    if isinstance(loop, ast.For) and any(made_by(each) not in knowledge.COUNTERS for each in sources):
        yield loop.iter
    for node in (each for each in walk(loop) if isinstance(each, ast.Call)):
        if last_word(node.func) in knowledge.PUTS.words:
            yield from (each for each in node.args if isinstance(each, ast.Subscript))
        if _can_fail(model, node, frame):
            yield node


def _can_fail(model: Model, node: ast.AST, frame: Frame) -> bool:
    if not isinstance(node, ast.Call) or len(frame.chain) > _MAX_HELPERS + FAR_HOPS:
        return True
    for call in model.calls(node, frame):
        helpers = model.frames_of(call) if isinstance(call.callee, Function) else []
        if not helpers and call.name not in knowledge.CANNOT_FAIL | knowledge.COUNTERS:
            return True
        for helper in helpers:
            parts = helper.scope.find(ast.Call, ast.Raise, ast.Subscript, ast.Assert)
            if any(not _is_caught(model, each, helper) and _can_fail(model, each, helper) for each in parts):
                return True
    return False


def _is_caught(model: Model, node: ast.AST, frame: Frame) -> bool:
    if frame.scope.is_in_cleanup(node):
        return not isinstance(node, ast.Raise)
    around = frame.scope.ancestors(node)
    return any(isinstance(outer, ast.Try) and _broad_handler(model, outer, inner, frame) for outer, inner in around)


def _broad_handler(model: Model, statement: ast.Try, inner: ast.AST, frame: Frame) -> ast.ExceptHandler | None:
    handlers = statement.handlers if inner in statement.body else []
    return next((each for each in handlers if caught_by(model, each.type, frame) & knowledge.BROAD), None)


@dataclass(frozen=True)
class Channel:
    """The queues that a thread fills, and whether their consumer polls."""

    model: Model
    queues: Queues
    polls: bool

    def misses_error_at(self, node: ast.AST, frame: Frame) -> bool:
        """Whether an error at the node ends the thread, and nothing on the way out ends the wait."""
        scope = frame.scope
        around = list(scope.ancestors(node))
        finals = [statement for outer, _ in around for statement in getattr(outer, "finalbody", ())]
        if scope.is_in_cleanup(node) or self._is_told(finals, frame):
            return False
        for outer, inner in around:
            if isinstance(outer, ast.With) and inner in outer.body and self._may_handle(outer, frame):
                return False
            handler = _broad_handler(self.model, outer, inner, frame) if isinstance(outer, ast.Try) else None
            if handler and self._is_told(handler.body, frame):
                return False
            if handler and not any(isinstance(each, ast.Raise) for each in walk(handler)):
                return self._ends_unheard(handler, frame)
        call = frame.call
        is_top = call is None or bool(call.handover and call.handover.to)
        return is_top or (call is not None and self.misses_error_at(call.written, call.frame))

    def _ends_unheard(self, handler: ast.ExceptHandler, frame: Frame) -> bool:
        jumps, loops = {type(each) for each in walk(handler)}, frame.scope.loops_around(handler)
        if ast.Return in jumps:
            return True
        if loops and ast.Break not in jumps and not _stops_loop(handler, loops[0]):
            return False
        return not self._is_told(frame.scope.following(loops[0] if loops else frame.scope.parents[handler]), frame)

    def _may_handle(self, block: ast.With, frame: Frame) -> bool:
        """A context manager of the project's own may forward the error."""
        managers = (item.context_expr for item in block.items if isinstance(item.context_expr, ast.Call))
        for call in (call for node in managers for call in self.model.calls(node, frame)):
            catches = isinstance(call.callee, Function) and call.callee.scope.tries
            if catches or isinstance(call.callee, Scope) or call.name in knowledge.SUPPRESSORS:
                return True
        return False

    def _is_told(self, statements: Iterable[ast.AST], frame: Frame) -> bool:
        nodes = list(walk(*statements))
        calls = calls_under(self.model, nodes, frame)
        if any(map(self._wakes, calls)):
            return True
        # A consumer that polls also sees a flag.
        stored = [target for target, _ in frame.scope.assignments_in(nodes)]
        shares = any(not isinstance(each, ast.Name) or each.id in frame.scope.outer_names for each in stored)
        return self.polls and (shares or any(map(_signals, calls)))

    def _wakes(self, call: Call) -> bool:
        callee = call.callee
        is_callback = isinstance(callee, Parameter) or (
            isinstance(callee, Member) and isinstance(callee.owner, Instance)
        )
        puts = call.name in knowledge.PUTS and queue_of(callee) in {None, *self.queues}
        return is_callback or puts or call.name in knowledge.ENDS_ALL_WAITING


def _signals(call: Call) -> bool:
    sets_field = isinstance(call.callee, Function) and bool(call.callee.scope.stores)
    return sets_field or call.name in knowledge.SIGNALS | knowledge.ADDS_ITEM


def _stops_loop(handler: ast.ExceptHandler, loop: ast.AST) -> bool:
    """Whether the handler changes the flag that the loop tests."""
    tested = set(map(path_of, walk(loop.test))) - {""} if isinstance(loop, ast.While) else set()
    changed = [each for each in walk(handler) if isinstance(getattr(each, "ctx", None), ast.Store)]
    methods = (each for each in walk(handler) if isinstance(each, ast.Attribute))
    changed += [each.value for each in methods if each.attr in knowledge.SIGNALS.words]
    return not tested.isdisjoint(map(path_of, changed))
