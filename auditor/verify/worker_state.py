"""What the main process changes in a dataset, against what its workers read."""

from __future__ import annotations

from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.state import StateChanged, StateUsed


def changes_that_workers_read(loader: LoaderRecord) -> list[StateChanged]:
    """The first change of each attribute. One inside an object that was replaced whole is left out."""
    used = {each.reader.inner: each for each in loader.of(StateUsed)}
    found: dict[str, StateChanged] = {}
    for change in loader.of(StateChanged):
        own, path = used.get(change.reader.inner), change.attribute.path
        is_inside = any(path.startswith((f"{other}.", f"{other}[")) for other in found)
        if own and path in own.read and path not in own.changed and not is_inside:
            found.setdefault(path, change)
    return list(found.values())
