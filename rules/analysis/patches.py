"""What becomes of each patch in a scope: restored on every path, on some, or never."""

from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.analysis.callers import callers
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.ledger import Ledger, ledger_of, module_writes
from loadaudit.rules.analysis.mocks import leaky_mocks
from loadaudit.rules.analysis.restores import Gap, Patch, gap_before
from loadaudit.rules.analysis.roles import runs_in_worker_process
from loadaudit.rules.analysis.scope import Scope
from loadaudit.rules.analysis.setters import unprotected_setters
from loadaudit.rules.analysis.site import Site
from loadaudit.rules.analysis.symbols import ANY_NAME, Made, word_of
from loadaudit.rules.analysis.targets import is_own_code
from loadaudit.rules.analysis.writes import Write, writes_in


def leaky_patches(site: Site) -> list[Patch]:
    key = ("patches", site.scope)
    if key not in site.names.project.memo:
        site.names.project.memo[key] = (
            []
            if is_own_code(site.names, site.scope)
            else [*_assigned(site), *leaky_mocks(site), *unprotected_setters(site)]
        )
    found: list[Patch] = site.names.project.memo[key]
    return found


def _assigned(site: Site) -> Iterator[Patch]:
    for write in writes_in(site):
        ledger = ledger_of(site.names, site.scope.module)
        if write.is_deferred or write in ledger.restores or ledger.replaces_nothing(write):
            continue
        patch = _fate(write, ledger)
        if patch and not _in_worker(write):
            yield patch


def _fate(write: Write, ledger: Ledger) -> Patch | None:
    site = write.site
    restores = [restore for restore in ledger.restores_for(write) if _can_undo(restore, write, ledger)]
    if any(restore.is_deferred for restore in restores):
        return None
    undo_functions = {restore.site.scope for restore in restores} - {site.scope}
    local = [*(restore.node for restore in restores if restore.site is site), *_calls_to(site, undo_functions)]
    if local := [node for node in local if site.flow.reaches(write.node, node)]:
        return _unless_protected(write, gap_before(site, write.node, local, [each.node for each in writes_in(site)]))
    if not undo_functions:
        # A restore in another branch of the same function makes it a switch: `if on: patch / else: restore`.
        switches = any(restore.site is site and _is_saved_elsewhere(restore) for restore in restores)
        return None if switches or _undone_in_another_file(write) else Patch(write.node, write.name)
    return _unless_protected(write, _gap_around_pair(write, undo_functions))


def _unless_protected(write: Write, gap: Gap | None) -> Patch | None:
    return Patch(write.node, write.name, gap) if gap else None


def _can_undo(restore: Write, patch: Write, ledger: Ledger) -> bool:
    """False for a restore that follows a patch of its own, or whose original is not saved on the way to this one."""
    site, theirs = patch.site, restore.site
    rivals = ledger.patches_beside(restore) if theirs is not site else []
    if any(rival.site is theirs and theirs.flow.reaches(rival.node, restore.node) for rival in rivals):
        return False
    saves = _saves(site, restore)
    statement = site.flow.statement(patch.node)
    return not saves or any(site.holds(statement, save) or site.flow.reaches(save, patch.node) for save in saves)


def _saves(site: Site, restore: Write) -> list[cst.BaseExpression]:
    """Where `site` reads the original into the variable that the restore writes back."""
    variable = restore.value and _variable(restore.site, restore.value)
    return [
        to for to, value in site.assignments() if _variable(site, to) == variable and restore.is_read_by(site, value)
    ]


def _variable(site: Site, node: cst.BaseExpression) -> str:
    """A field is the same in every method, whatever that calls its `self`."""
    return (
        site.code(node).removeprefix(f"{site.scope.receiver}.") if isinstance(node, cst.Attribute) else site.code(node)
    )


def _is_saved_elsewhere(restore: Write) -> bool:
    return restore.site.scope.is_function and not _saves(restore.site, restore)


def _calls_to(site: Site, functions: set[Scope]) -> list[cst.CSTNode]:
    words = {function.name for function in functions} & site.scope.called
    if not words:
        return []
    return [call for call in site.calls(*words) if functions.intersection(site.functions(call.func))]


def _gap_around_pair(write: Write, undo_functions: set[Scope]) -> Gap | None:
    """A patch with an undo function leaks where nobody gets the chance to call that."""
    site, function = write.site, write.site.scope
    if function.name == "__init__":
        patches = [each.node for each in writes_in(site)]
        if gap := gap_before(site, write.node, [], patches, errors_only=True):
            return gap
    for caller in dict.fromkeys(scope for _, scope in callers(site.names, function)):
        outer = site.of(caller)
        for call in _calls_to(outer, {function}):
            undos = [undo for undo in _calls_to(outer, undo_functions) if outer.flow.reaches(call, undo)]
            if undos and (gap := gap_before(outer, call, undos, [call])):
                return gap
    return None


def _undone_in_another_file(write: Write) -> bool:
    names, attribute = write.site.names, write.targets[0].rpartition(".")[2]
    if not attribute.isidentifier() or attribute == ANY_NAME:
        return False
    stem = write.site.scope.source.path.replace("\\", "/").removesuffix("/__init__.py").rpartition("/")[2]
    for module in names.project.modules_mentioning(stem.removesuffix(".py"), write.site.scope, attribute):
        if module is not write.site.scope.module and Ledger([write, *module_writes(names, module)]).restores_for(write):
            return True
    return False


def _in_worker(write: Write) -> bool:
    site = write.site
    for condition in site.conditions(write.node):
        tested = [
            symbol
            for part in (*site.references(condition.test), *site.find(cst.Call, condition.test))
            for symbol in site.resolve(part)
        ]
        asks = any(isinstance(symbol, Made) and word_of(symbol.by) == "get_worker_info" for symbol in tested)
        if (
            asks
            and not site.code(condition.test).endswith("isNone")
            and not site.has(condition.test, cst.UnaryOperation)
        ):
            return True
    return runs_in_worker_process(site.names, site.scope)
