from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import place
from loadaudit.rules.loading.producers import Channel, fallible_parts
from loadaudit.rules.loading.queues import Wait, calls_that_call_back, filled_by, waits_on
from loadaudit.rules.loading.roles import thread_frames
from loadaudit.rules.model.gate import scopes_that_may_call
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Frame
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
    its timeout. A flag or an event does not wake a consumer that is blocked. The thread may fill the queue in a loop,
    or hand `put` to a library that calls it for each item.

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
    mentioning = module.scopes_mentioning(knowledge.PUTS.words)
    for scope in dict.fromkeys(
        [*scopes_that_may_call(model, module, knowledge.PUTS), *mentioning, *_around(mentioning)]
    ):
        if not scope.is_function:
            continue
        outermost = [loop for loop in scope.loops if not scope.loops_around(loop)]
        for work in [*outermost, *calls_that_call_back(model, scope)]:
            if wait := _wait_left_hanging(model, scope, work):
                kind = "call" if isinstance(work, ast.Call) else "loop"
                message = f"an error in this {kind} ends the thread unheard, and its consumer waits for ever"
                yield Hit(scope, work, message, [place(wait.scope, wait.node, "the consumer waits here")])


def _around(scopes: list[Scope]) -> list[Scope]:
    """A nested function that puts may be handed to a library by the function around it."""
    return [scope.parent for scope in scopes if scope.parent and scope.parent.is_function]


def _wait_left_hanging(model: Model, scope: Scope, loop: ast.AST) -> Wait | None:
    def is_unheard(frame: Frame, polls: bool) -> bool:
        channel = Channel(model, filled_by(model, loop, frame), polls)
        return bool(channel.queues) and any(
            channel.misses_error_at(each, frame) for each in fallible_parts(model, loop, frame)
        )

    if not is_unheard(model.frame(scope), polls=False):
        return None
    for frame in thread_frames(model, scope):
        waits = waits_on(model, filled_by(model, loop, frame), frame)
        if wait := next((each for each in waits if is_unheard(frame, each.polls)), None):
            return wait
    return None
