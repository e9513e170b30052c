from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.model.gate import calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.patches.imports import has_main_guard, import_of, is_imported, runs_at_import
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.scope import Scope


@rule(
    "LA103",
    "import-changes-process",
    confirmed_by="global-state",
    remedy="leave the choice to the program's entry point, or keep it local, as with `multiprocessing.get_context`",
)
def import_changes_process(model: Model, module: Scope) -> Iterator[Hit]:
    """Importing a library changes the whole process.

    A module that sets the start method, the sharing strategy, the default dtype or the grad mode at import decides for
    every program that imports it. `import dill` adds its types to the standard pickler; that one is a note.

    Example:
        import multiprocessing

        multiprocessing.set_start_method("spawn", force=True)

    Instead:
        import multiprocessing

        SPAWN = multiprocessing.get_context("spawn")

    Quiet for `__main__` guards, tests, and scripts: files that no other file imports, if they lie outside a package or
    have a `__main__` guard and read a command line.
    """
    for call in calls_to(model, module, knowledge.IMPORT_EFFECT_CALLS):
        scope, effect = call.frame.scope, knowledge.IMPORT_EFFECTS[call.name.rpartition(".")[2]]
        is_set_back = scope.is_function and len(model.calls_in(call.frame, knowledge.Names(call.name))) > 1
        if call.node in scope.expressions and not is_set_back and runs_at_import(model, call.node, scope):
            yield Hit(scope, call.node, f"importing this module sets {effect} for the whole program")
    statement = import_of(module, knowledge.EXTENDS_PICKLER)
    if statement is None or calls_to(model, module, knowledge.RESETS_PICKLER):
        return
    if runs_at_import(model, statement, module) and (not has_main_guard(module) or is_imported(model, module)):
        message = "importing dill changes what the standard pickler does in the whole program"
        yield Hit(
            module, statement, message, severity="note", remedy="call `dill.extend(False)` right after the import"
        )
