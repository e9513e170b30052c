"""What a runtime check needs, and what it reports. `catalogue.checks` has each one's manual."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from loadaudit.auditor.catalogue.entries import Entry, runtime_entry
from loadaudit.auditor.report.model import Outcome
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.runtime.origins import Frame
from loadaudit.runtime.plan import Pass, Task


@dataclass(frozen=True)
class Observation:
    message: str
    places: Sequence[Frame]
    """The line to blame, then the lines that led there."""
    evidence: Sequence[str]
    severity: str | None = None
    remedy: str | None = None
    only_confirms: bool = False
    """Healthy code can look like this too, so it counts only where a rule flags the same line."""
    subject: str = ""
    """Tells apart two observations of one check on one line."""
    related: Sequence[tuple[Frame, str]] = ()
    loader: str | None = None
    """Its key. None for what belongs to the whole process."""
    other_loader: str | None = None
    """The key of one that it is about as well."""
    measure: object = None
    """What was measured. A finding shows the evidence of each measure once, whichever worker or pass gave it."""
    summary: str = ""
    """For the line that answers the user's question, where the message has no figure."""


Judge = Callable[[Recording], Iterable[Observation]]
Evidence = Callable[[LoaderRecord], str | None]
"""Returns why the recording lacks it, or None where it is there."""
Work = str | Pass | Task
"""A probe by its name, a pass, or a task of the dry run."""


@dataclass(frozen=True)
class Check:
    entry: Entry
    judge: Judge
    uses: Sequence[Work]
    """What a run must do for it. Where one of these fails in our own code, the check is undecided."""
    needs: Sequence[Evidence]
    """Without any of these, silence means nothing."""
    wants: Sequence[Evidence]
    """Without one of these, the check has run in part."""
    applies: Callable[[LoaderRecord], bool]
    """False where the loader cannot have the fault, as one process cannot have uneven ranks."""
    concludes: Callable[[LoaderRecord], Outcome] | None
    """Where it has all that it needs and has found nothing: whether that decides it, and how far it went."""

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def code(self) -> str:
        return self.entry.code


def check(
    name: str,
    *,
    needs: Sequence[Evidence],
    uses: Sequence[Work] = (),
    wants: Sequence[Evidence] = (),
    applies: Callable[[LoaderRecord], bool] = lambda loader: True,
    concludes: Callable[[LoaderRecord], Outcome] | None = None,
) -> Callable[[Judge], Check]:
    return lambda judge: Check(runtime_entry(name), judge, uses, needs, wants, applies, concludes)


def each_loader(judge: Callable[[LoaderRecord], Iterable[Observation]]) -> Judge:
    def judge_all(recording: Recording) -> Iterator[Observation]:
        for loader in recording.loaders:
            for observation in judge(loader):
                yield replace(observation, loader=loader.key)

    return judge_all
