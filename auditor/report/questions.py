"""The user's questions about a loader, each answered from the outcomes of its checks."""

from __future__ import annotations

from dataclasses import dataclass

from loadaudit.auditor.report.model import SEVERITIES, Loader, Outcome, Report, Status

YES, NO, NOTE, UNKNOWN = "yes", "NO", "note", "?"
_FED, _APART = "The step is fed", "Splits are apart"
QUESTIONS = {
    "Every sample once": ("duplicate-samples", "lost-samples"),
    "Each epoch is new": ("repeated-randomness", "stale-worker-state"),
    "Resumes exactly": ("broken-resume",),
    _APART: ("split-leakage",),
    "Evaluation is exact": ("inexact-evaluation", "split-mismatch", "random-evaluation"),
    "Batches are sound": (
        "bad-samples",
        "bad-labels",
        "poorly-shuffled",
        "mutated-samples",
        "swallowed-exception",
        "unraised-exception",
        "shared-handle",
        "worker-info-race",
    ),
    "Keeps running": ("crash", "hang", "uneven-ranks", "idle-workers", "unpicklable"),
    "Nothing leaks": ("stream-leak", "thread-leak", "process-leak", "memory-growth", "patch-leak", "global-state"),
    _FED: ("data-bound", "lost-worker-state", "thread-oversubscription", "oversized-storage"),
}
"""The checks behind each, the one whose extent says most first."""


@dataclass(frozen=True)
class Answered:
    question: str
    answer: str
    detail: str
    codes: tuple[str, ...] = ()

    @property
    def line(self) -> str:
        codes = f" ({', '.join(self.codes)})" if self.codes else ""
        return f"{self.question}: {self.answer}" + (f", {self.detail}" if self.detail else "") + codes


def answers_for(loader: Loader) -> list[Answered]:
    """A question is left out where none of its checks applies."""
    found = []
    for question, checks in QUESTIONS.items():
        outcomes = [loader.outcomes[check] for check in checks if check in loader.outcomes]
        outcomes = [each for each in outcomes if each.outcome is not Status.NOT_APPLICABLE]
        if question == _APART and not loader.training and not any(each.severity == "note" for each in outcomes):
            continue  # It is answered for the training loader.
        if outcomes and (question != _FED or is_timed(loader) or any(each.code for each in outcomes)):
            found.append(_answer(question, outcomes))
    return found


def is_timed(loader: Loader) -> bool:
    """Only for a loader that feeds the step, and not in a rehearsal, is it asked whether the step waits."""
    outcome = loader.outcomes.get("data-bound")
    return outcome is None or outcome.outcome is not Status.NOT_APPLICABLE


def _answer(question: str, outcomes: list[Outcome]) -> Answered:
    failed = [each for each in outcomes if each.outcome is Status.FAILED]
    failed.sort(key=lambda each: SEVERITIES.index(each.severity) if each.severity in SEVERITIES else 0)
    undecided = [each for each in outcomes if each.outcome is not Status.PASSED and each not in failed]
    codes = tuple(dict.fromkeys(each.code for each in failed))
    if failed and failed[0].severity != "note":
        return Answered(question, NO, failed[0].detail, codes)
    if undecided:
        return Answered(question, UNKNOWN, undecided[0].detail, codes)
    if failed:
        return Answered(question, NOTE, failed[0].detail, codes)
    return Answered(question, YES, next((each.detail for each in outcomes if each.detail), ""))


def grouped(report: Report) -> list[tuple[list[Loader], list[Answered]]]:
    """Loaders with the same answers stand together. The details are those of the first."""
    groups: dict[object, tuple[list[Loader], list[Answered]]] = {}
    for loader in report.loaders:
        if answers := answers_for(loader):
            alike = [(each.question, each.answer, each.codes) for each in answers]
            groups.setdefault((loader.path, loader.cell, loader.line, loader.training, *alike), ([], answers))[
                0
            ].append(loader)
    return list(groups.values())


def worst_first(answers: list[Answered]) -> list[Answered]:
    return sorted(answers, key=lambda each: (NO, UNKNOWN, NOTE, YES).index(each.answer))


def is_green(report: Report) -> bool:
    """Nothing failed, and every question that applies was decided."""
    is_open = any(each.answer in (UNKNOWN, NO) for loader in report.loaders for each in answers_for(loader))
    return report.passed and not (is_open or report.undecided or report.own_faults)
