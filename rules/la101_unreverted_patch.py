from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.analysis.gate import Trigger
from loadaudit.rules.analysis.patches import leaky_patches
from loadaudit.rules.analysis.site import Site
from loadaudit.rules.rule import Hit, rule


@rule(
    "LA101",
    "unreverted-patch",
    severity="error",
    trigger=Trigger.PATCH,
    confirmed_by="patch-leak",
    remedy="save the original first, and put it back in a `finally`",
)
def unreverted_patch(site: Site) -> Iterator[Hit]:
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

    Quiet for settings such as `torch.backends`, polyfills, backup and marker attributes, instances, your own
    subclasses, writes inside a worker process, and patches that an undo function or `__exit__` takes back.
    """
    for patch in leaky_patches(site):
        if not patch.gap:
            yield Hit(
                patch.node, f"`{patch.name}` is replaced and never restored, so all later code gets the replacement"
            )
