from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.analysis.gate import Trigger
from loadaudit.rules.analysis.handlers import handlers_in
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.site import Site
from loadaudit.rules.rule import Hit, rule

_EXITS = {"BaseException", "GeneratorExit"}


@rule(
    "LA203",
    "cancelled-exit",
    trigger=Trigger.EXIT_HANDLER,
    confirmed_by="swallowed-exception",
    remedy="catch `Exception`, or re-raise `GeneratorExit` first",
)
def cancelled_exit(site: Site) -> Iterator[Hit]:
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
    for final in site.find(cst.Finally):
        for jump in (*site.find(cst.Return, final), *site.find(cst.Break, final), *site.find(cst.Continue, final)):
            loop = site.enclosing(jump, cst.For, cst.While)
            if isinstance(jump, cst.Return) or not (loop and site.holds(final, loop)):
                word = type(jump).__name__.lower()
                yield Hit(
                    jump,
                    f"this `{word}` in `finally` throws away any error in flight",
                    remedy=f"move the `{word}` below the `finally`",
                )
    for handler in handlers_in(site):
        if handler.caught & _EXITS and not handler.caught_before & _EXITS and site.has(handler.guarded, cst.Yield):
            goes_on = handler.body is None or any(map(site.flow.pauses, site.flow.after(handler.node)))
            if (
                goes_on
                and not handler.has(cst.Raise)
                and (handler.body or site.enclosing(handler.node, cst.For, cst.While))
            ):
                pause = site.place(site.find(cst.Yield, handler.guarded)[0], "the consumer can stop here")
                yield Hit(
                    handler.node,
                    "this also catches `GeneratorExit`, so the generator runs on after its consumer stops",
                    [pause],
                )
