from __future__ import annotations

import os
from collections.abc import Iterator

from loadaudit.rules.analysis.gate import Trigger
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.site import Site
from loadaudit.rules.analysis.targets import IMPORT_EFFECTS
from loadaudit.rules.rule import Hit, rule


@rule(
    "LA103",
    "import-changes-process",
    trigger=Trigger.IMPORT_EFFECT,
    confirmed_by="global-state",
    remedy="leave the choice to the program's entry point, or keep it local, as with `multiprocessing.get_context`",
)
def import_changes_process(site: Site) -> Iterator[Hit]:
    """Importing a library changes the whole process.

    A module that sets the start method, the sharing strategy, the default dtype or the grad mode at import decides for
    every program that imports it. `import dill` adds its types to the standard pickler; that one is a note.

    Example:
        import multiprocessing

        multiprocessing.set_start_method("spawn", force=True)

    Instead:
        import multiprocessing

        SPAWN = multiprocessing.get_context("spawn")

    Quiet for `__main__` guards, tests, and scripts: files outside a package that no file beside them imports.
    """
    if site.scope.parent:
        return
    hits = [*_setters(site), *_dill_imports(site)]
    if hits and _is_library(site):
        yield from (hit for hit in hits if not _is_guarded(site, hit.node))


def _setters(site: Site) -> Iterator[Hit]:
    for call in site.calls(*IMPORT_EFFECTS):
        packages = {dotted.partition(".")[0] for dotted in site.external(call.func)}
        if isinstance(site.parent(call), cst.Expr) and packages & {"torch", "multiprocessing"}:
            yield Hit(
                call, f"importing this module sets {IMPORT_EFFECTS[site.spelled(call.func)]} for the whole program"
            )


def _dill_imports(site: Site) -> Iterator[Hit]:
    if any("dill.extend" in site.external(call.func) for call in site.calls("extend")):
        return
    imports = [(each, alias.name) for each in site.find(cst.Import) for alias in each.names]
    sources = [(each, each.module) for each in site.find(cst.ImportFrom) if each.module and not each.relative]
    for statement, module in sorted([*imports, *sources], key=lambda pair: site.line(pair[0])):
        if site.code(module).partition(".")[0] == "dill":
            message = "importing dill changes what the standard pickler does in the whole program"
            yield Hit(statement, message, severity="note", remedy="call `dill.extend(False)` right after the import")
            return


def _is_guarded(site: Site, node: cst.CSTNode) -> bool:
    return any(site.identifiers(each.test) & {"__name__", "TYPE_CHECKING"} for each in site.conditions(node))


def _is_library(site: Site) -> bool:
    project, source = site.names.project, site.scope.source
    stem = os.path.splitext(os.path.basename(source.path))[0]
    if (
        stem in ("__main__", "conftest")
        or stem.startswith("test_")
        or source.text.startswith("#!")
        or source.cell_starts
    ):
        return False
    if project.layout(site.scope).package:
        return True
    others = (module for module in project.modules_mentioning(stem, site.scope) if module is not site.scope)
    imported = (each.value for module in others for bindings in module.bindings.values() for each in bindings)
    return any(isinstance(dotted, str) and stem in dotted.split(".") for dotted in imported)
