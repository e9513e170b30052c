"""What differs in torch from a snapshot taken as each of its modules was imported, and which line wrote it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import FunctionType

from ..events.code import Patch, PatchesCompared
from ..inspection.bytecode import Line, lines_using
from ..inspection.snapshot import Change, Snapshot
from ..origins import USER, Frame
from .probe import Probe


class Patches(Probe):
    def install(self) -> None:
        self._snapshot = Snapshot(self.session.plan.guarded)

    def library_imported(self, name: str) -> None:
        self._snapshot.extend()

    def compare(self, moment: str) -> None:
        described = map(self._describe, self._snapshot.changes())
        self.log.write(PatchesCompared(moment, [each for each in described if each]))

    def _describe(self, change: Change) -> Patch | None:
        """None for what torch has rebound by itself."""
        written = change.written_outside
        if not written and (change.added or isinstance(change.value, bool) or str(change.key).startswith("__")):
            return None
        writers = self._writers(change) if written else self._plain_writers(change)
        if not (written or writers):
            return None
        shown = getattr(change.value, "__qualname__", None) if callable(change.value) else None
        value = shown if isinstance(shown, str) else f"a {type(change.value).__name__}"
        return Patch(change.name, tuple(writers), written, value, change.added)

    def _writers(self, change: Change) -> list[Frame]:
        if change.in_table:
            return self._ran(
                [change.label.rpartition(".")[2]], lambda line: "[]" in line.stores or "update" in line.names
            )
        by_name = self._ran(
            [change.key],
            lambda line: change.key in line.attribute_stores or "[]" in line.stores or "setattr" in line.names,
        )
        computed = self._ran(
            ["setattr", "start", "__dict__"], lambda line: "[]" in line.stores or "__dict__" not in line.names
        )
        return by_name or [at for at in computed if at.origin == USER]

    def _plain_writers(self, change: Change) -> list[Frame]:
        """A number, or another of torch's functions, shows no author. It takes a line of the user's that assigns it."""
        if change.in_table:
            return [at for at in self._writers(change) if at.origin == USER]

        # torch wraps its own functions, as it does an optimizer's `step`. Then only a line that names the owner counts.
        is_wrapper = type(change.value) is FunctionType and "__wrapped__" in vars(change.value)
        owner = change.label.rpartition(".")[2]

        def assigns(line: Line) -> bool:
            if is_wrapper and owner not in line.names:
                return False
            return (
                (change.key in line.attribute_stores or "setattr" in line.names)
                and "self" not in line.names
                and len(line.names) > 1
            )

        return [at for at in self._ran([change.key], assigns) if at.origin == USER]

    def _ran(self, words: Iterable[str], test: Callable[[Line], bool]) -> list[Frame]:
        """A library's lines are not followed, so for those it is enough that the function was called."""
        traced = [each for each in list(self.tracer.functions.values()) if each.is_users]
        ran = {(each.code.co_name, line) for each in traced for line in list(each.counts)}
        codes = self.tracer.codes()
        found = dict.fromkeys(at for word in words for at, line in lines_using(codes, word) if test(line))
        return [at for at in found if at.origin != USER or (at.function, at.line) in ran][:8]
