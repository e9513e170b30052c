"""What becomes of each patch in a file: restored on every path, on some, or never."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import site_of
from loadaudit.rules.errors.samples import variable
from loadaudit.rules.loading.roles import runs_in_worker_process
from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.callers import calls_above
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import with_helpers
from loadaudit.rules.model.usage import relatives
from loadaudit.rules.model.values import made_by
from loadaudit.rules.patches.ledger import Ledger
from loadaudit.rules.patches.mocks import leaky_mocks
from loadaudit.rules.patches.restores import Effect, Gap, Patch, Window
from loadaudit.rules.patches.setters import unprotected_setters
from loadaudit.rules.patches.stock import torch_has
from loadaudit.rules.patches.targets import is_own_code
from loadaudit.rules.patches.writes import Write, writes_in, writes_of
from loadaudit.rules.syntax.scope import Scope, constant, end_of, path_of, start_of, walk


@remembered
def leaky_patches(model: Model, module: Scope) -> list[Patch]:
    if is_own_code(model, module):
        return []
    return [*_assigned(model, module), *leaky_mocks(model, module), *unprotected_setters(model, module)]


def _assigned(model: Model, module: Scope) -> Iterator[Patch]:
    writes = writes_in(model, module)
    classes = dict.fromkeys(write.scope.owner for write in writes if write.scope.owner)
    kin = dict.fromkeys(each.module for cls in classes for each in relatives(model, cls) if each.module is not module)
    ledger = Ledger([*writes, *(write for each in kin for write in writes_in(model, each))])
    for write in writes:
        if write.is_deferred or write in ledger.restores or ledger.replaces_nothing(write):
            continue
        patch = _fate(write, ledger)
        if patch and not _in_worker(write):
            yield dataclasses.replace(patch, effect=_effect(write))


def _effect(write: Write) -> Effect:
    in_stock = [torch_has(target) for target in write.targets]
    if any(in_stock) or _reads_original(write):
        return Effect.REPLACES
    return Effect.SETS if None in in_stock else Effect.ADDS


def _reads_original(write: Write) -> bool:
    """Code that takes the old value before it writes shows that there is one, whatever the release of torch."""
    attribute, statement = write.attribute, write.scope.enclosing(write.node, ast.stmt)
    for scope in dict.fromkeys([write.scope, write.scope.module]):
        for read in _attributes_read(write.model, scope).get(attribute, ()):
            is_earlier = scope is not write.scope or (statement is not None and start_of(read) < end_of(statement))
            if is_earlier and write.is_read_by(read, scope):
                return True
    return False


@remembered
def _attributes_read(model: Model, scope: Scope) -> dict[str, list[ast.Attribute]]:
    """By name, those that are taken as values and not called."""
    found: dict[str, list[ast.Attribute]] = {}
    for node in scope.find(ast.Attribute):
        if isinstance(node.ctx, ast.Load) and getattr(scope.parents[node], "func", None) is not node:
            found.setdefault(node.attr, []).append(node)
    return found


def _fate(write: Write, ledger: Ledger) -> Patch | None:
    model, scope = write.model, write.scope
    restores = [restore for restore in ledger.restores_for(write) if _can_undo(restore, write, ledger)]
    if any(restore.is_deferred for restore in restores):
        return None
    undo_functions = {restore.scope for restore in restores} - {scope}
    local = [
        *(restore.node for restore in restores if restore.scope is scope),
        *_calls_of(model, scope, undo_functions),
    ]
    if local := [node for node in local if site_of(model, scope).reaches(write.node, node)]:
        gap = _window(write, local, ledger).gap()
    elif undo_functions:
        gap = _gap_around_pair(write, undo_functions, ledger)
    else:
        # A restore in another branch of the same function makes it a switch: `if on: patch / else: restore`.
        switches = any(each.scope is scope and scope.is_function and not _saves(scope, each) for each in restores)
        if switches:
            return None
        if not (elsewhere := _undo_functions_elsewhere(write)):
            return Patch(scope, write.node, write.name)
        gap = _gap_around_pair(write, elsewhere, ledger)
    return Patch(scope, write.node, write.name, gap) if gap else None


def _window(write: Write, restores: list[ast.expr], ledger: Ledger) -> Window:
    beside = writes_of(write.model, write.scope)
    undos = [each.node for each in beside if each in ledger.restores]
    return Window(site_of(write.model, write.scope), write.node, restores, [each.node for each in beside], undos)


def _can_undo(restore: Write, patch: Write, ledger: Ledger) -> bool:
    """False for a restore that follows a patch of its own, or whose original is not saved on the way to this one."""
    model, scope, theirs = patch.model, patch.scope, restore.scope
    rivals = ledger.patches_beside(restore) if theirs is not scope else []
    if any(rival.scope is theirs and site_of(model, theirs).reaches(rival.node, restore.node) for rival in rivals):
        return False
    saves = _saves(scope, restore)
    statement = scope.enclosing(patch.node, ast.stmt)
    return not saves or any(
        scope.enclosing(each, ast.stmt) is statement or site_of(model, scope).reaches(each, patch.node)
        for each in saves
    )


def _saves(scope: Scope, restore: Write) -> list[ast.expr]:
    """Where `scope` reads the original into the variable that the restore writes back."""
    name = restore.value and path_of(restore.value) and variable(restore.value, restore.scope)
    reads = [(to, value) for to, value in scope.assignments if isinstance(value, (ast.Attribute, ast.Call))]
    return [
        to for to, value in reads if path_of(to) and variable(to, scope) == name and restore.is_read_by(value, scope)
    ]


def _calls_of(model: Model, scope: Scope, functions: set[Scope]) -> list[ast.expr]:
    frame = model.frame(scope)
    return [
        node
        for node in scope.calls
        if functions and any(each.scope in functions for each in with_helpers(model, model.callees(node, frame), 1))
    ]


def _gap_around_pair(write: Write, undo_functions: set[Scope], ledger: Ledger) -> Gap | None:
    """A patch with an undo function leaks where nobody gets the chance to call that."""
    model, function = write.model, write.scope
    if function.name == "__init__" and (gap := _window(write, [], ledger).gap_in_constructor()):
        return gap
    for call in calls_above(model, function):
        caller = call.frame.scope
        undos = [each for each in _calls_of(model, caller, undo_functions) if each is not call.node]
        undos = [each for each in undos if site_of(model, caller).reaches(call.node, each)]
        if undos and (gap := Window(site_of(model, caller), call.node, undos, [call.node]).gap()):
            return gap if caller.module is function.module else dataclasses.replace(gap, fix=None)
    return None


def _undo_functions_elsewhere(patch: Write) -> set[Scope]:
    """Patches of one attribute have the same answer, unless they stand in different classes."""
    key = ("undone elsewhere", patch.scope.module, patch.scope.owner, patch.origin, *patch.targets)
    if key not in patch.model.memo:
        patch.model.memo[key] = _search_undo_functions(patch)
    found: set[Scope] = patch.model.memo[key]
    return found


def _search_undo_functions(patch: Write) -> set[Scope]:
    others, found = patch.writes_elsewhere, set[Scope]()
    for module in dict.fromkeys(each.scope.module for each in others):
        writes = [each for each in others if each.scope.module is module]
        ledger = Ledger([patch, *writes])
        # An undo function that serves a patch in its own file does nothing for this one.
        if not any(each not in ledger.restores and set(each.targets) & set(patch.targets) for each in writes):
            found.update(each.scope for each in ledger.restores_for(patch))
    return found


def _in_worker(write: Write) -> bool:
    for test, outcome in write.scope.conditions(write.node):
        is_negated = isinstance(test, ast.UnaryOp) or (
            isinstance(test, ast.Compare)
            and isinstance(test.ops[0], (ast.Is, ast.Eq))
            and constant(test.comparators[0]) is None
        )
        parts = [each for each in walk(test) if isinstance(each, (ast.Name, ast.Call))]
        if outcome != is_negated and any(
            made_by(each) in knowledge.WORKER_INFO for each in write.model.each(parts, write.frame)
        ):
            return True
    return runs_in_worker_process(write.model, write.scope)
