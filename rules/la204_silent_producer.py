from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules.analysis.flow import caught_by
from loadaudit.rules.analysis.gate import Trigger
from loadaudit.rules.analysis.handlers import BROAD
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.roles import starts_thread
from loadaudit.rules.analysis.scope import Scope
from loadaudit.rules.analysis.site import Place, Site
from loadaudit.rules.rule import Hit, rule

_PUTS = ("put", "put_nowait")
_QUEUE_WORK = {
    *_PUTS, "acquire", "append", "clear", "empty", "full", "get", "get_nowait", "is_set", "isinstance", "len", "notify",
    "range", "release", "set", "sleep", "task_done", "wait", "debug", "info", "print", "time",
}  # fmt: skip


@rule(
    "LA204",
    "silent-producer",
    trigger=Trigger.PRODUCER,
    confirmed_by="hang",
    remedy="catch the error in the thread, put it on the queue, and raise it in the consumer",
)
def silent_producer(site: Site) -> Iterator[Hit]:
    """A prefetch thread can die without telling its consumer.

    One bad sample ends the thread, and the training loop waits on the queue for ever.

    Example:
        import queue, threading

        def prefetched(loader):
            outbox = queue.Queue(2)
            def fill():
                for batch in loader:
                    outbox.put(batch)
                outbox.put(None)
            threading.Thread(target=fill).start()
            while (batch := outbox.get()) is not None:
                yield batch

    Instead:
        import queue, threading

        def prefetched(loader):
            outbox = queue.Queue(2)
            def fill():
                try:
                    for batch in loader:
                        outbox.put(batch)
                    outbox.put(None)
                except Exception as error:
                    outbox.put(error)
            threading.Thread(target=fill).start()
            while (batch := outbox.get()) is not None:
                if isinstance(batch, Exception):
                    raise batch
                yield batch

    Quiet where errors are forwarded, and where the consumer has a timeout or watches the thread.
    """
    for loop in (*site.find(cst.For), *site.find(cst.While)):
        if not site.calls(*_PUTS, within=loop) or site.enclosing(loop, cst.For, cst.While):
            continue
        risky: list[cst.CSTNode] = [
            call for call in site.find(cst.Call, loop) if site.spelled(call.func) not in _QUEUE_WORK
        ]
        if isinstance(loop, cst.For) and not site.calls("range", within=loop.iter):
            risky.append(loop.iter)
        unheard = [node for node in risky if not _is_reported(site, node)]
        waiting = unheard and starts_thread(site.names, site.scope) and _blocking_get(site.scope)
        if waiting:
            related = [Place(site.scope.source.path, waiting, "the consumer waits here")]
            yield Hit(loop, "an error in this loop ends the thread unheard, and its consumer waits for ever", related)


def _is_reported(site: Site, node: cst.CSTNode) -> bool:
    for outer in site.ancestors(node):
        if isinstance(outer, (cst.ExceptHandler, cst.Finally)):
            return True
        if not isinstance(outer, cst.Try):
            continue
        broad = [each for each in outer.handlers if caught_by(site, each) & BROAD and site.holds(outer.body, node)]
        goes_on = (
            broad
            and site.enclosing(outer, cst.For, cst.While)
            and not site.has(broad[0], cst.Return, cst.Break, cst.Raise)
        )
        if goes_on or any(_tells(site, block) for block in (*broad, outer.finalbody) if block):
            return True
        if broad and not site.has(broad[0], cst.Return, cst.Raise):
            block, index = site.siblings(outer)
            return any(_tells(site, later) for later in block[index + 1 :])
    return False


def _tells(site: Site, block: cst.CSTNode) -> bool:
    calls_ours = any(site.functions(call.func) for call in site.find(cst.Call, block))
    signals = site.words(block) & {*_PUTS, "set", "set_exception", "shutdown", "_exit", "interrupt_main"}
    return bool(signals or calls_ours or any(not isinstance(target, cst.Name) for target, _ in site.assignments(block)))


def _blocking_get(producer: Scope) -> int | None:
    """The line of a `get()` with no timeout, in the code that shares the producer's class or starts it."""
    outer = producer.parent if producer.parent and producer.parent.parent else producer.module
    for scope in outer.walk():
        if scope is producer or scope.mentions("is_alive", "empty") or "task_done" in scope.called:
            continue
        for node in (
            *scope.calls,
            *(given for call in scope.calls if scope.spelled(call.func) == "iter" for given in call.args),
        ):
            if isinstance(node, ast.Call) and (node.args or any(each.arg != "block" for each in node.keywords)):
                continue
            method = node.func if isinstance(node, ast.Call) else node
            if isinstance(method, ast.Attribute) and method.attr == "get":
                return node.lineno
    return None
