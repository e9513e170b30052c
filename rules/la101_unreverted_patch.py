from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.model.model import Model
from loadaudit.rules.patches.leaks import is_applied_once, leaky_patches
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.scope import Scope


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

    A patch that is plainly meant to stay, because it is made at import or under a flag that lets it happen once, is a
    warning. Quiet for settings such as `torch.backends`, polyfills, counters, backup and marker attributes, instances,
    your own subclasses, writes inside a worker process, and patches that an undo function or `__exit__` takes back.
    """
    for patch in leaky_patches(model, module):
        if patch.gap:
            continue
        if is_applied_once(model, patch):
            message = f"`{patch.name}` is replaced once and for good, so all later code gets the replacement"
            remedy = "if that is meant, say so: `# loadaudit: ignore[LA101] <why>`"
            yield Hit(patch.scope, patch.node, message, severity="warning", remedy=remedy)
        else:
            message = f"`{patch.name}` is replaced and never restored, so all later code gets the replacement"
            yield Hit(patch.scope, patch.node, message)
