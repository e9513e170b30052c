from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import site_of
from loadaudit.rules.errors.handlers import Handler, handlers_in
from loadaudit.rules.model.model import Model
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.lazy import cst
from loadaudit.rules.syntax.scope import Scope, walk


@rule(
    "LA203",
    "cancelled-exit",
    confirmed_by="swallowed-exception",
    remedy="catch `Exception`, or re-raise `GeneratorExit` first",
)
def cancelled_exit(model: Model, module: Scope) -> Iterator[Hit]:
    """A `finally` cancels an error, or a handler around `yield` swallows `GeneratorExit`.

    `return`, `break` or `continue` in a `finally` throws away the error in flight. A catch-all around `yield` keeps the
    generator running after its consumer has stopped, so it is never cleaned up.

    Example:
        def decoded(blobs, decode, log):
            for blob in blobs:
                try:
                    yield decode(blob)
                except:
                    log.exception("skipping a blob")

    Instead:
        def decoded(blobs, decode, log):
            for blob in blobs:
                try:
                    yield decode(blob)
                except Exception:
                    log.exception("skipping a blob")

    Quiet where no further `yield` can follow, and for jumps that stay inside the `finally`.
    """
    for scope in module.scopes:
        for final in (statement.finalbody for statement in scope.tries):
            inside = list(walk(*final))
            for jump in (each for each in inside if isinstance(each, (ast.Return, ast.Break, ast.Continue))):
                if isinstance(jump, ast.Return) or not any(loop in inside for loop in scope.loops_around(jump)):
                    word = type(jump).__name__.lower()
                    message = f"this `{word}` in `finally` throws away any error in flight"
                    yield Hit(scope, jump, message, remedy=f"move the `{word}` below the `finally`")
    for handler in handlers_in(model, module):
        if handler.scope.yields and _takes_exit(handler):
            site = site_of(model, handler.scope)
            clause = site.node(handler.node)
            if any(map(site.flow.pauses, site.flow.after(clause))) and (
                handler.body or site.enclosing(clause, cst.For, cst.While)
            ):
                pause = site.place(site.find(cst.Yield, site.node(handler.statement))[0], "the consumer can stop here")
                message = "this also catches `GeneratorExit`, so the generator runs on after its consumer stops"
                yield Hit(handler.scope, clause, message, [pause])


def _takes_exit(handler: Handler) -> bool:
    exits = knowledge.GENERATOR_EXITS
    is_caught = handler.caught & exits and not handler.caught_before & exits
    return bool(is_caught) and handler.guards(ast.Yield, ast.YieldFrom) and not handler.has(ast.Raise)
