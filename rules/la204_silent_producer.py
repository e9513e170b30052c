from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import place
from loadaudit.rules.loading.producers import Channel, fallible_parts
from loadaudit.rules.loading.queues import Wait, filled_by, waits_on
from loadaudit.rules.loading.roles import is_in_thread, runs_in_thread
from loadaudit.rules.model.callers import FAR_HOPS, contexts
from loadaudit.rules.model.gate import may_call
from loadaudit.rules.model.model import Model
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.scope import Scope


@rule(
    "LA204",
    "silent-producer",
    confirmed_by="hang",
    remedy="catch the error in the thread, put it on the queue, and raise it in the consumer",
)
def silent_producer(model: Model, module: Scope) -> Iterator[Hit]:
    """A prefetch thread can die without telling its consumer.

    One bad sample ends the thread, and the training loop waits on the queue for ever: blocked in `get`, or retrying
    its timeout. A flag or an event does not wake a consumer that is blocked.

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

    Quiet where errors are forwarded, and where the consumer gives up after a timeout or watches the thread.
    """
    functions = [each for each in module.scopes if each.is_function and each.loops]
    for scope in functions if may_call(model, module, knowledge.PUTS | knowledge.THREADS) else ():
        for loop in scope.loops:
            if not scope.loops_around(loop) and (wait := _wait_left_hanging(model, scope, loop)):
                message = "an error in this loop ends the thread unheard, and its consumer waits for ever"
                yield Hit(scope, loop, message, [place(wait.scope, wait.node, "the consumer waits here")])


def _wait_left_hanging(model: Model, scope: Scope, loop: ast.AST) -> Wait | None:
    if not filled_by(model, loop, model.frame(scope)) or not runs_in_thread(model, scope, loop):
        return None
    for frame in (each for each in contexts(model, scope, FAR_HOPS) if is_in_thread(model, each)):
        queues, parts = filled_by(model, loop, frame), list(fallible_parts(model, loop, frame))
        for wait in waits_on(model, queues, frame) if parts else ():
            if any(Channel(model, queues, wait).misses_error_at(part, frame) for part in parts):
                return wait
    return None
