"""Changes that the main process makes to a dataset between epochs."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from loadaudit.rules.loading.datasets import fetching
from loadaudit.rules.loading.epochs import passes
from loadaudit.rules.loading.loaders import Loader, as_loader
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import with_helpers
from loadaudit.rules.model.values import Frame, Instance, Value
from loadaudit.rules.syntax.scope import Scope, walk


class Change(NamedTuple):
    node: ast.Attribute
    scope: Scope


def changes_between_epochs(model: Model, loader: Loader) -> Iterator[Change]:
    """The assignments, in the loop of the loader's epochs, to fields that fetching reads and does not set itself."""
    for found in passes(model, loader.call.node, loader.scope):
        epochs, bound = found.epoch_loop, as_loader(model, found.made)
        if epochs is None or bound is None:
            continue
        loop, scope = epochs
        if found.is_rebuilt_each_epoch:
            continue  # A new loader starts new workers.
        frame = next(each for each in (found.frame, *(call.frame for call in found.frame.chain)) if each.scope is scope)
        for dataset in (each for each in bound.values("dataset") if isinstance(each, Instance)):
            read = _fields_only_read(model, dataset)
            for store, where in _stores_under(model, loop, frame):
                if any((_origin(owner), store.attr) in read for owner in model.values(store.value, where)):
                    yield Change(store, where.scope)


def _origin(owner: Value | None) -> object:
    return owner.call.node if isinstance(owner, Instance) and owner.call else None


def _fields_only_read(model: Model, dataset: Instance) -> set[tuple[object, str]]:
    read, written = set[tuple[object, str]](), set[tuple[object, str]]()
    for frame in (each for each in fetching(model, dataset).frames if _origin(each.receiver)):
        for node in (each for each in frame.scope.find(ast.Attribute) if frame.scope.is_receiver(each.value)):
            is_property = isinstance(frame.receiver, Instance) and model.method(frame.receiver.cls, node.attr)
            (written if is_property or node in frame.scope.stores else read).add((_origin(frame.receiver), node.attr))
    return read - written


def _stores_under(model: Model, loop: ast.AST, frame: Frame) -> Iterator[tuple[ast.Attribute, Frame]]:
    nodes = set(walk(loop))
    called = [each for node in frame.scope.calls if node in nodes for each in model.callees(node, frame)]
    stores = [(each, frame) for each in frame.scope.stores if each in nodes]
    stores += [(each, helper) for helper in with_helpers(model, called) for each in helper.scope.stores]
    yield from (
        (each, where) for each, where in stores if isinstance(each, ast.Attribute) and where.scope.name != "__init__"
    )
