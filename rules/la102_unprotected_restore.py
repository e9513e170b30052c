from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.model.model import Model
from loadaudit.rules.patches.leaks import leaky_patches
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.scope import Scope


@rule(
    "LA102",
    "unprotected-restore",
    confirmed_by="patch-leak",
    remedy="restore it in a `finally` that starts right after the change",
)
def unprotected_restore(model: Model, module: Scope) -> Iterator[Hit]:
    """A change to torch is undone, but not on every path.

    One error or early return leaves torch changed for the rest of the process. This covers replaced attributes, setter
    pairs such as `set_default_dtype`, and classes that arrive as an argument.

    Example:
        import contextlib, torch

        @contextlib.contextmanager
        def building_in(dtype):
            before = torch.get_default_dtype()
            torch.set_default_dtype(dtype)
            yield
            torch.set_default_dtype(before)

    Instead:
        import contextlib, torch

        @contextlib.contextmanager
        def building_in(dtype):
            before = torch.get_default_dtype()
            torch.set_default_dtype(dtype)
            try:
                yield
            finally:
                torch.set_default_dtype(before)

    Quiet for `finally`, `ExitStack`, `except BaseException` and pytest fixtures. `--fix` moves the restore into a
    `finally` where it stands in the same block as the change. That needs `--unsafe-fixes` where a `return`,
    a jump or a `yield` lies between the two, since such a path may mean to keep the change.
    """
    for patch in leaky_patches(model, module):
        if patch.gap:
            message = f"`{patch.name}` is not restored on every path, so one error leaves it changed for all later code"
            yield Hit(patch.scope, patch.node, message, patch.gap.related, patch.gap.fix)
