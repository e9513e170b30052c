from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.analysis.gate import Trigger
from loadaudit.rules.analysis.patches import leaky_patches
from loadaudit.rules.analysis.site import Site
from loadaudit.rules.rule import Hit, rule


@rule(
    "LA102",
    "unprotected-restore",
    trigger=Trigger.PATCH,
    confirmed_by="patch-leak",
    remedy="restore it in a `finally` that starts right after the change",
)
def unprotected_restore(site: Site) -> Iterator[Hit]:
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
    `finally` where it stands in the same block as the change.
    """
    for patch in leaky_patches(site):
        if patch.gap:
            message = f"`{patch.name}` is not restored on every path, so one error leaves it changed for all later code"
            yield Hit(patch.node, message, patch.gap.related, patch.gap.fix)
