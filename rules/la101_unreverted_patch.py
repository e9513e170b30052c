from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.model.model import Model
from loadaudit.rules.patches.intent import is_applied_once
from loadaudit.rules.patches.leaks import leaky_patches
from loadaudit.rules.patches.restores import Effect, Patch
from loadaudit.rules.rule import Cause, Hit, rule
from loadaudit.rules.syntax.scope import Scope

# Fewer patches than these are read sooner one by one, and each may be a slip of its own.
_MANY_IN_A_MODULE = 3
_MANY_IN_A_FUNCTION = 4


@rule(
    "LA101",
    "unreverted-patch",
    severity="error",
    confirmed_by="patch-leak",
    remedy="save the original first, and put it back in a `finally`",
)
def unreverted_patch(model: Model, module: Scope) -> Iterator[Hit]:
    """A torch attribute is replaced and never restored.

    The replacement stays for every later loader, model and test in the process, so results depend on what ran before.
    The rule follows import aliases, local imports, re-exports, variables, `getattr`, `setattr`, `__dict__`,
    `sys.modules`, a helper's parameters and `mock.patch(...).start()`. The `guarded-packages` setting adds packages.

    Example:
        from torch.utils.data._utils import worker

        def start(loader, traced_loop):
            worker._worker_loop = traced_loop
            return iter(loader)

    Instead:
        from torch.utils.data._utils import worker

        def start(loader, traced_loop):
            stock = worker._worker_loop
            worker._worker_loop = traced_loop
            try:
                return iter(loader)
            finally:
                worker._worker_loop = stock

    A patch that is plainly meant to stay is a warning: it is made at import, or under a flag that lets it happen once,
    in its function or in the callers. Three or more of those in a module are one finding, and so are four or more
    other patches in a function. One suppression, on the reported line, covers them all.

    Quiet for settings such as `torch.backends`, polyfills, names that torch does not have, counters, backup and marker
    attributes, instances, your own subclasses, writes inside a worker process, and patches that an undo function or
    `__exit__` takes back.
    """
    meant_to_stay: list[Patch] = []
    by_function: dict[Scope, list[Patch]] = {}
    for patch in leaky_patches(model, module):
        if patch.gap:
            continue
        if patch.effect is Effect.ADDS:
            yield Hit(patch.scope, patch.node, f"`{patch.name}` is added", is_excused=True)
        elif is_applied_once(model, patch.node, patch.scope):
            meant_to_stay.append(patch)
        else:
            by_function.setdefault(patch.scope, []).append(patch)
    for patch in meant_to_stay:
        message = f"`{patch.name}` is {_verb(patch)} once and for good, so all later code gets {_result(patch)}"
        remedy = "if that is meant, say so: `# loadaudit: ignore[LA101] <why>`"
        cause = _installed_by(module, patch) if len(meant_to_stay) >= _MANY_IN_A_MODULE else None
        yield Hit(patch.scope, patch.node, message, severity="warning", remedy=remedy, cause=cause)
    for function, patches in by_function.items():
        for patch in patches:
            message = f"`{patch.name}` is {_verb(patch)} and never restored, so all later code gets {_result(patch)}"
            cause = _installed_by(function, patch) if len(patches) >= _MANY_IN_A_FUNCTION else None
            yield Hit(patch.scope, patch.node, message, cause=cause)


def _verb(patch: Patch) -> str:
    return "replaced" if patch.effect is Effect.REPLACES else "set"


def _result(patch: Patch) -> str:
    return "the replacement" if patch.effect is Effect.REPLACES else "that value"


def _installed_by(installer: Scope, patch: Patch) -> Cause:
    return Cause(installer.source.path, installer.qualified_name, f"`{patch.name}` is {_verb(patch)} too")
