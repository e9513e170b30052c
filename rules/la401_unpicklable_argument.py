from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import place
from loadaudit.rules.loading.loaders import Loader, loaders_in, loaders_run_by
from loadaudit.rules.loading.pickling import (
    Unpicklable,
    calls_with_local_functions,
    identity_of,
    is_local_function,
    may_fork,
    unpicklable,
)
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import with_helpers
from loadaudit.rules.model.values import Expression
from loadaudit.rules.rule import Cause, Hit, rule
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

    Loaders that share one such thing are one finding, which names the line where that is written. Quiet with no
    workers, and with an explicit fork context.
    """
    for written in loaders_in(model, module):
        for loader in written.in_contexts("num_workers", *knowledge.SENT_TO_WORKERS):
            for keyword, given, culprit in _faults(model, loader):
                if node := _blamed(model, loader, given):
                    yield _hit(model, loader.scope, node, keyword, culprit)
    # A lambda that reaches a loader through a helper is reported where it is written.
    for node, frame in calls_with_local_functions(model, module):
        helpers = with_helpers(model, model.callees(node, frame))
        for loader in (each for helper in helpers for each in loaders_run_by(model, helper)):
            for keyword, given, culprit in _faults(model, loader):
                if (origin := model.handed_from(given)).frame is frame:
                    yield _hit(model, frame.scope, origin.node, keyword, culprit)


def _hit(model: Model, scope: Scope, node: ast.expr, keyword: str, culprit: Unpicklable) -> Hit:
    message = f"`{keyword}` holds {culprit.what}, so spawned workers cannot start (macOS, Windows, Python 3.14)"
    written = place(culprit.scope, culprit.node, f"this is {culprit.what}, which cannot be pickled")
    is_reported_line = (written.path, written.line) == (scope.source.path, node.lineno)
    cause = Cause(written.path, identity_of(model, culprit), f"this `{keyword}` holds it too")
    return Hit(scope, node, message, [] if is_reported_line else [written], subject=keyword, cause=cause)


def _faults(model: Model, loader: Loader) -> Iterator[tuple[str, Expression, Unpicklable]]:
    for keyword in knowledge.SENT_TO_WORKERS if loader.may_have_workers else ():
        for given in loader.argument(keyword):
            if (culprit := unpicklable(model, model.evaluated([given]))) and not may_fork(model, loader):
                yield keyword, given, culprit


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
