"""Where a function runs: in a thread, or in a worker process."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.model.callers import contexts
from loadaudit.rules.model.gate import may_be_handed_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import handed_to
from loadaudit.rules.model.usage import FAR_HOPS, family
from loadaudit.rules.model.values import Call, Expression, Frame, Handover, Member, made_by
from loadaudit.rules.syntax.scope import Scope


def handovers(model: Model, frame: Frame, node: ast.AST | None = None) -> Iterator[Handover]:
    """How libraries were handed the functions and lambdas that lead to the frame, or to a node in it."""
    if node is not None and (inline := frame.scope.enclosing(node, ast.Lambda)):
        yield from _handovers_of_lambda(model, inline, frame)
    if frame.call:
        if frame.call.handover and frame.call.handover.to:
            yield frame.call.handover
        yield from handovers(model, frame.call.frame, frame.call.written)


def _handovers_of_lambda(model: Model, inline: ast.Lambda, frame: Frame) -> Iterator[Handover]:
    """In the frame that makes it, and in the callers to which that returns it."""
    holders = [frame]
    for step in frame.chain if inline in frame.scope.returns else ():
        holders.append(step.frame)
        if step.node not in step.frame.scope.returns:
            break
    for call in (call for holder in holders for node in holder.scope.calls for call in model.calls(node, holder)):
        for keyword, given in handed_to(model, call):
            if any(isinstance(each, Expression) and each.node is inline for each in model.evaluated([given])):
                yield Handover(call.node, call, keyword)


def _is_run_method(model: Model, scope: Scope, bases: knowledge.Names) -> bool:
    classes = family(model, scope.parent) if scope.name == "run" and scope.is_method and scope.parent else []
    return any(model.inherits(each, bases) for each in classes)


def _starts_thread(model: Model, call: Call | None) -> bool:
    if call and isinstance(call.callee, Member):
        return made_by(call.callee.owner) in knowledge.THREAD_POOLS
    return call is not None and model.inherits(call.callee, knowledge.THREADS | knowledge.THREAD_POOLS)


def _is_in_thread(model: Model, frame: Frame, node: ast.AST | None) -> bool:
    scopes = [frame.scope, *(call.frame.scope for call in frame.chain)]
    return any(_is_run_method(model, scope, knowledge.THREADS) for scope in scopes) or any(
        _starts_thread(model, each.to) for each in handovers(model, frame, node)
    )


def may_run_in_thread(model: Model, scope: Scope) -> bool:
    """The cheap test, for what most functions do outside any thread."""
    return may_be_handed_to(model, scope, (knowledge.THREADS | knowledge.THREAD_POOLS).words)


def thread_frames(model: Model, scope: Scope, node: ast.AST | None = None) -> list[Frame]:
    """The frames in which a thread runs the scope, or a lambda in it around the node."""
    return [frame for frame in contexts(model, scope, FAR_HOPS) if _is_in_thread(model, frame, node)]


def runs_in_worker_process(model: Model, scope: Scope) -> bool:
    for frame in contexts(model, scope, FAR_HOPS):
        for each in [frame.scope, *(call.frame.scope for call in frame.chain)]:
            if _is_run_method(model, each, knowledge.PROCESSES) or _stands_in_for_worker_loop(model, each):
                return True
        for handover in handovers(model, frame):
            to = handover.to.callee if handover.to else ""
            is_pool_job = isinstance(to, Member) and made_by(to.owner) in knowledge.PROCESSES
            if handover.keyword == "worker_init_fn" or is_pool_job or model.inherits(to, knowledge.PROCESSES):
                return True
    return False


def _stands_in_for_worker_loop(model: Model, function: Scope) -> bool:
    """It hands over to torch's worker loop, or is put in its place."""
    if not function.is_function:
        return False
    if function.calls_by_word.get(knowledge.WORKER_LOOP):
        return True
    for scope in function.module.scopes_mentioning([knowledge.WORKER_LOOP]):
        given = [value for target, value in scope.assignments if getattr(target, "attr", "") == knowledge.WORKER_LOOP]
        frame = model.frame(scope)
        calls = (call for each in model.each(given, frame) for call in model.calls_of(each, _NO_ARGUMENTS, frame))
        if any(getattr(call.callee, "scope", None) is function for call in calls):
            return True
    return False


_NO_ARGUMENTS = ast.Call(ast.Constant(...), [], [])
