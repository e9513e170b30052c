from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.analysis.gate import Trigger
from loadaudit.rules.analysis.loaders import dataset_being_built, fields_holding, item_readers
from loadaudit.rules.analysis.openers import POSITIONLESS
from loadaudit.rules.analysis.site import Place, Site
from loadaudit.rules.analysis.streams import opens_in
from loadaudit.rules.analysis.symbols import argument
from loadaudit.rules.rule import Hit, rule


@rule(
    "LA303",
    "handle-opened-before-workers",
    severity="error",
    trigger=Trigger.DATASET_OPEN,
    confirmed_by="shared-handle",
    remedy="keep the path, and open the file at first use in each worker",
)
def handle_opened_before_workers(site: Site) -> Iterator[Hit]:
    """A handle that is opened while a dataset is built is read in the workers.

    Forked workers share one file offset, so they read each other's bytes. Spawned workers cannot receive it at all.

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

    Quiet for handles that are opened again elsewhere, memory maps, `os.pread`, logs, and datasets that this file loads
    without workers.
    """
    cls = dataset_being_built(site.names, site.scope)
    if cls is None:
        return
    readers = item_readers(site.names, cls)
    for call, opener in opens_in(site):
        mode = site.names.value(argument(site.call_term(call), "mode", 0 if opener == ".open" else 1), site.scope)
        if opener in POSITIONLESS or (isinstance(mode, str) and mode[:1] in "wax" and "+" not in mode):
            continue
        for field in fields_holding(site.names, cls, site.scope, site.line(call)):
            reader = next(
                (each for each in readers if field in each.attributes and not each.mentions("pread", "preadv", "mmap")),
                None,
            )
            if reader and not _is_reopened(site, field):
                message = (
                    f"all forked workers read through the one handle in `{field}`, and spawned workers cannot get it"
                )
                yield Hit(
                    call, message, [Place(reader.source.path, reader.line, f"`{reader.qualified_name}` reads it")]
                )


def _is_reopened(site: Site, field: str) -> bool:
    """As by a `worker_init_fn`."""
    others = (scope for scope in site.scope.module.users.get(field, ()) if not scope.owner)
    return any(getattr(store, "attr", None) == field for scope in others for store in scope.stores)
