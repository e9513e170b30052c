from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import place
from loadaudit.rules.errors.data_path import data_path_entry
from loadaudit.rules.errors.handlers import handlers_in
from loadaudit.rules.errors.retries import retries_for_ever
from loadaudit.rules.errors.stakes import guards_result
from loadaudit.rules.model.model import Model
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.scope import Scope


@rule(
    "LA206",
    "endless-retry",
    confirmed_by="hang",
    remedy="count the failures in a row, and raise the error after a few",
)
def endless_retry(model: Model, module: Scope) -> Iterator[Hit]:
    """A fetch tries again after any error, with no limit.

    That gets past one bad sample. When the disk goes away or the code has a bug, every sample fails, and the job
    keeps its GPUs and trains on nothing.

    Example:
        import logging, random

        class Clips:
            def __getitem__(self, index):
                while True:
                    try:
                        return self.read(index)
                    except Exception:
                        logging.exception("clip %d is unreadable", index)
                        index = random.randrange(len(self))

    Instead:
        import logging, random

        class Clips:
            def __getitem__(self, index):
                for _ in range(10):
                    try:
                        return self.read(index)
                    except Exception:
                        logging.exception("clip %d is unreadable", index)
                        index = random.randrange(len(self))
                raise OSError("ten clips in a row are unreadable")

    Quiet where a count, a clock or a helper ends the loop, for handlers of particular errors, and for loops over an
    iterator or a queue. A handler that also tells nobody of the error is reported as LA202.
    """
    for handler in handlers_in(model, module):
        scope = handler.scope
        if not (scope.is_function and scope.loops and retries_for_ever(handler)) or handler.is_silent:
            continue
        entry = data_path_entry(model, scope, True) if guards_result(handler) else None
        if entry and entry.name in knowledge.ITEM_HOOKS and handler.loop:
            message = "this tries again after any error, with no limit, so a fault in every sample becomes a hang"
            yield Hit(scope, handler.loop, message, [place(scope, handler.node, "any error is taken here")])
