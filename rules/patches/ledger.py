"""All the writes of a module, sorted into patches and restores."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from loadaudit.rules import knowledge
from loadaudit.rules.model.usage import relatives
from loadaudit.rules.model.values import ANY_NAME
from loadaudit.rules.patches.targets import read_by, same_attribute
from loadaudit.rules.patches.writes import Origin, Write, fills_gap
from loadaudit.rules.syntax.scope import Scope


def group_of(scope: Scope) -> Scope:
    """The class or top-level function that a scope belongs to."""
    return group_of(scope.parent) if scope.parent and scope.parent.parent and not scope.is_class else scope


class _Index:
    """Writes by attribute, so that a file with many of them does not compare each with each."""

    def __init__(self, writes: Iterable[Write]) -> None:
        self._all = list(writes)
        self._by_attribute: dict[str, list[Write]] = defaultdict(list)
        for write in self._all:
            for attribute in {target.rpartition(".")[2] for target in write.targets}:
                self._by_attribute[attribute].append(write)

    def writing(self, targets: list[str]) -> Iterable[Write]:
        attributes = dict.fromkeys(target.rpartition(".")[2] for target in targets)
        named = (write for attribute in (*attributes, ANY_NAME) for write in self._by_attribute.get(attribute, ()))
        candidates = self._all if ANY_NAME in attributes else named
        return (each for each in candidates if any(same_attribute(a, b) for a in each.targets for b in targets))


class Ledger:
    def __init__(self, writes: list[Write]) -> None:
        self._all = _Index(writes)
        self._order = {write: number for number, write in enumerate(writes)}
        self.restores = {write for write in writes if self._is_restore(write)}
        groups: dict[Scope, list[Write]] = defaultdict(list)
        for write in writes:
            groups[group_of(write.scope)].append(write)
        self._groups = {group: _Index(own) for group, own in groups.items()}
        self._unattached = _Index(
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
        own = self._groups[group_of(restore.scope)]
        return [write for write in own.writing(restore.targets) if write not in self.restores]

    def restores_for(self, patch: Write) -> list[Write]:
        """Those of its own class or function and of its bases, and those that have no patch of their own."""
        group = group_of(patch.scope)
        lineage = relatives(patch.model, group) if group.is_class else [group]
        indexes = [
            *(self._groups[each] for each in lineage if each in self._groups),
            self._unattached,
        ]
        found = dict.fromkeys(write for index in indexes for write in index.writing(patch.targets))
        return sorted((write for write in found if write in self.restores), key=self._order.__getitem__)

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
