from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import Place, place
from loadaudit.rules.loading.copies import Copy, Original
from loadaudit.rules.model.gate import calls_giving
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.streams.openers import is_for_writing, opened_by, openers
from loadaudit.rules.streams.warming import warmed_handles
from loadaudit.rules.syntax.scope import Scope


@rule(
    "LA303",
    "handle-opened-before-workers",
    severity="error",
    confirmed_by="shared-handle",
    remedy="keep the path, and open the file at first use in each worker",
)
def handle_opened_before_workers(model: Model, module: Scope) -> Iterator[Hit]:
    """A handle that is opened while a dataset is built is read in the workers.

    Forked workers share one file offset, so they read each other's bytes. Spawned workers cannot receive it at all.
    The handle may be opened by the dataset, a base class, a helper, or an object that the dataset holds. One that
    is opened at first use and kept counts too, if building the dataset is that first use.

    Example:
        from torch.utils.data import Dataset

        class Records(Dataset):
            def __init__(self, path):
                self.file = open(path, "rb")

            def __getitem__(self, index):
                self.file.seek(index * 64)
                return self.file.read(64)

    Instead:
        from torch.utils.data import Dataset

        class Records(Dataset):
            def __init__(self, path):
                self.path, self.file = path, None

            def __getitem__(self, index):
                self.file = self.file or open(self.path, "rb")
                self.file.seek(index * 64)
                return self.file.read(64)

    Quiet for handles that are opened again elsewhere, memory maps, `os.pread`, logs, and datasets that the project
    loads without workers.
    """
    for node, scope in calls_giving(model, module, openers(model)):
        handle = None if node in scope.managed or scope.yields else opened_by(model, node, model.frame(scope))
        if not isinstance(handle, Call) or handle.name in knowledge.POSITIONLESS or is_for_writing(model, handle):
            continue
        copies = Original(model, node, scope).copies()
        if copy := next((each for each in copies if _moves_offset(model, each)), None):
            yield Hit(scope, node, _shared(copy.name), [_read_by(copy.frame.scope)])
    for warmed in warmed_handles(model, module):
        opened = place(warmed.kept.opened.frame.scope, warmed.kept.opened.node, "it is opened here, and kept")
        remedy = "drop the handle once the dataset is built, or keep one for each process id"
        related = [opened, _read_by(warmed.reader)]
        yield Hit(warmed.call.frame.scope, warmed.call.node, _shared(warmed.kept.name), related, remedy=remedy)


def _shared(name: str) -> str:
    return f"forked workers share the one handle in `{name}`, and spawned workers cannot get it"


def _read_by(reader: Scope) -> Place:
    return place(reader, reader.node, f"`{reader.qualified_name}` reads it")


def _moves_offset(model: Model, copy: Copy) -> bool:
    scope, parent = copy.frame.scope, copy.parent
    if isinstance(parent, ast.Attribute) and not isinstance(scope.parents[parent], (ast.Call, ast.Subscript)):
        return False
    call = None if isinstance(parent, ast.Subscript) else scope.enclosing(copy.use, ast.Call)
    return not (call and model.is_call_to(call, copy.frame, knowledge.POSITIONLESS_USES))
