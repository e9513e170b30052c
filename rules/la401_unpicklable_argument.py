from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.loading.loaders import Loader, loaders_in, loaders_run_by
from loadaudit.rules.loading.pickling import calls_with_local_functions, is_local_function, may_fork, unpicklable
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import with_helpers
from loadaudit.rules.model.values import Expression
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.scope import Scope, operands


@rule(
    "LA401",
    "unpicklable-argument",
    confirmed_by="unpicklable",
    remedy="use a module-level function or class, with `functools.partial` for its arguments",
)
def unpicklable_argument(model: Model, module: Scope) -> Iterator[Hit]:
    """A lambda, a closure or something else that cannot be pickled goes to a loader with workers.

    It works under fork and fails where workers are spawned: on macOS, on Windows, and on Linux from Python 3.14.

    Example:
        from torch.utils.data import DataLoader

        def build(dataset):
            return DataLoader(dataset, collate_fn=lambda items: items[0], num_workers=2)

    Instead:
        from operator import itemgetter
        from torch.utils.data import DataLoader

        def build(dataset):
            return DataLoader(dataset, collate_fn=itemgetter(0), num_workers=2)

    Quiet with no workers, and with an explicit fork context.
    """
    for written in loaders_in(model, module):
        for loader in written.in_contexts("num_workers", *knowledge.SENT_TO_WORKERS):
            for keyword, given, message in _faults(model, loader):
                if node := _blamed(model, loader, given):
                    yield Hit(loader.scope, node, message, subject=keyword)
    # A lambda that reaches a loader through a helper is reported where it is written.
    for node, frame in calls_with_local_functions(model, module):
        helpers = with_helpers(model, model.callees(node, frame))
        for loader in (each for helper in helpers for each in loaders_run_by(model, helper)):
            for keyword, given, message in _faults(model, loader):
                if (origin := model.handed_from(given)).frame is frame:
                    yield Hit(frame.scope, origin.node, message, subject=keyword)


def _faults(model: Model, loader: Loader) -> Iterator[tuple[str, Expression, str]]:
    for keyword in knowledge.SENT_TO_WORKERS if loader.may_have_workers else ():
        for given in loader.argument(keyword):
            if (what := unpicklable(model, model.evaluated([given]))) and not may_fork(model, loader):
                message = f"`{keyword}` holds {what}, so spawned workers cannot start (macOS, Windows, Python 3.14)"
                yield keyword, given, message


def _blamed(model: Model, loader: Loader, given: Expression) -> ast.expr | None:
    """None where the fault is reported elsewhere: at a helper's caller, or between a subclass and its user."""
    origin = model.handed_from(given)
    if origin.frame.scope is loader.scope:
        return origin.node
    is_argument = any(origin.node in operands(each.node) for each in loader.call.frame.chain)
    if is_argument and is_local_function(origin.node, origin.frame.scope):
        return None
    if loader.builds_base or (origin.frame is loader.base.frame):
        return None
    return given.node if given.frame.scope is loader.scope else loader.call.node
