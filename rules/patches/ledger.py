"""All the writes of a module, sorted into patches and restores."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from loadaudit.rules import knowledge
from loadaudit.rules.model.usage import relatives
from loadaudit.rules.patches.targets import read_by
from loadaudit.rules.patches.writes import Origin, Write, WriteIndex, fills_gap
from loadaudit.rules.syntax.scope import Scope


def group_of(scope: Scope) -> Scope:
    """The class or top-level function that a scope belongs to."""
    return group_of(scope.parent) if scope.parent and scope.parent.parent and not scope.is_class else scope


def _by_group(writes: Iterable[Write]) -> dict[Scope, WriteIndex]:
    groups: dict[Scope, list[Write]] = defaultdict(list)
    for write in writes:
        groups[group_of(write.scope)].append(write)
    return {group: WriteIndex(own) for group, own in groups.items()}


class Ledger:
    def __init__(self, writes: list[Write]) -> None:
        self._all = WriteIndex(writes)
        self._order = {write: number for number, write in enumerate(writes)}
        self.restores = {write for write in writes if self._is_restore(write)}
        self._patches_by_group = _by_group(write for write in writes if write not in self.restores)
        self._restores_by_group = _by_group(write for write in writes if write in self.restores)
        self._unattached = WriteIndex(
            write for write in writes if write in self.restores and not self.patches_beside(write)
        )

    def _is_restore(self, write: Write) -> bool:
        """A stored value is taken for the original only where another write could have displaced that."""
        if write.origin is not Origin.STORED:
            return write.origin is Origin.ORIGINAL and not write.has_derived_name
        return any(
            other.origin is Origin.NEW or (other.origin is Origin.STORED and self._order[other] < self._order[write])
            for other in self._all.writing(write.targets)
        )

    def patches_beside(self, restore: Write) -> list[Write]:
        """The patches of the same attribute in the restore's own class or function."""
        own = self._patches_by_group.get(group_of(restore.scope))
        return list(own.writing(restore.targets)) if own else []

    def restores_for(self, patch: Write) -> list[Write]:
        """Those of its own class or function and of its bases, and those that have no patch of their own."""
        group = group_of(patch.scope)
        lineage = relatives(patch.model, group) if group.is_class else [group]
        indexes = [
            *(self._restores_by_group[each] for each in lineage if each in self._restores_by_group),
            self._unattached,
        ]
        found = dict.fromkeys(write for index in indexes for write in index.writing(patch.targets))
        return sorted(found, key=self._order.__getitem__)

    def replaces_nothing(self, write: Write) -> bool:
        """Settings, markers, counters, backup attributes and polyfills."""
        model, value = write.model, write.value
        if (
            value is None
            or write.has_derived_name
            or write.only_adjusts
            or all(map(knowledge.is_setting, write.targets))
        ):
            return True
        if isinstance(model.constant(value, write.frame), bool) or knowledge.is_invented(write.name.rpartition(".")[2]):
            return True
        for read in (dotted for each in model.values(value, write.frame) for dotted in read_by(model, each)):
            if any(other is not write for other in self._all.writing([read])) or _is_spare_slot(write.targets[0], read):
                return True
        return fills_gap(write)


def _is_spare_slot(slot: str, original: str) -> bool:
    """A private attribute beside the public one whose value it gets."""
    (owner, _, name), (home, _, public) = slot.rpartition("."), original.rpartition(".")
    return owner == home and name.startswith("_") and name != public and not name.endswith("__")
