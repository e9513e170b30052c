"""Decide whether what isolation kept from a run may be why it failed. If so, that is no finding against the loader."""

from __future__ import annotations

import math
from collections.abc import Sequence

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.model import Finding
from loadaudit.auditor.verify.isolation.obstacles import Kind, Obstacle, explained
from loadaudit.auditor.verify.run import Run
from loadaudit.runtime.events.base import Event
from loadaudit.runtime.events.code import ErrorHandled, FutureDropped, ThreadDied
from loadaudit.runtime.events.run import LoaderStarted, Raised, TargetFailed
from loadaudit.runtime.plan import Pass

_SECONDS_TO_SURFACE = 1.0
"""From a refusal to the error that it becomes, through a client's layers."""
_SECONDS_TO_NOTICE = 0.5
"""The keeper learns only afterwards of what was sent into a dead end."""
_SHOWN_CHARACTERS = 3000


class Hindered(Refusal):
    """The run failed after isolation had kept something from it."""

    def __init__(self, message: str, run: Run) -> None:
        super().__init__(message)
        self.run = run


class Blame:
    """Serves all the runs of one `verify` or `tune`."""

    def __init__(self) -> None:
        self._done_without: set[str] = set()
        """What an earlier run was refused, and came to its end all the same."""
        self._kept_from_loader: list[Obstacle] = []
        """What the loader itself was refused, as opposed to the code around it."""

    def settle(self, run: Run, obstacles: Sequence[Obstacle]) -> None:
        """Raises `Hindered` for a run that must not be judged. From any other, removes the errors that we caused."""
        if not obstacles:
            return
        timeline = _Timeline(run)
        refusals = [each for each in obstacles if each.kind is not Kind.TRACKER]
        self._kept_from_loader += filter(timeline.was_met_by_loader, refusals)
        self._remove_caused_errors(run, refusals, timeline)
        if run.was_interrupted:
            return
        if run.ran_to_its_end and run.batches and not run.has(Raised, TargetFailed):
            self._done_without.update(each.target for each in obstacles)
            return
        unproven = [each for each in obstacles if each.target not in self._done_without]
        if suspects := [each for each in unproven if timeline.may_have_ended_run(each)]:
            raise Hindered(_account_of_failure(run, suspects), run)

    def require_sound(self, findings: Sequence[Finding]) -> None:
        """Raises `Refusal` if a loader went on without its server, and may only for that reason seem faulty."""
        faults = dict.fromkeys(each.code for each in findings if each.measured and each.severity != "note")
        if faults and self._kept_from_loader:
            raise Refusal(
                f"the run showed {', '.join(faults)}, which may be no fault of the loader's: it went on after "
                f"{explained(self._kept_from_loader)}"
            )

    def messages(self) -> list[str]:
        """For the report."""
        if not self._kept_from_loader:
            return []
        return ["The loader itself went on after a refusal, so its samples and speed may differ from a real run's."]

    def _remove_caused_errors(self, run: Run, refusals: Sequence[Obstacle], timeline: _Timeline) -> None:
        kept = []
        for event in run.events:
            causes = [each for each in refusals if timeline.may_have_caused(each, event)]
            if not causes:
                kept.append(event)
            elif _is_of_loading(event):
                self._kept_from_loader += [each for each in causes if each not in self._kept_from_loader]
        run.events[:] = kept


class _Timeline:
    """Places an obstacle among the events of a run. It reads them directly, since some are about to be removed."""

    def __init__(self, run: Run) -> None:
        self._run = run
        starts = [event for event in run.events if isinstance(event, LoaderStarted)]
        self._loading_began = min((event.time for event in starts), default=math.inf)
        self._consumers = {event.pid for event in starts}
        self._python_processes = {event.pid for event in run.events}
        self._workers = {event.pid for event in run.events if event.reader.worker is not None}

    def _process_of(self, obstacle: Obstacle) -> int | None:
        """The Python process that met it, or that started the program which did."""
        return next((pid for pid in obstacle.lineage if pid in self._python_processes), None)

    def _came_while_loading(self, obstacle: Obstacle) -> bool:
        return obstacle.last > self._loading_began

    def was_met_by_loader(self, obstacle: Obstacle) -> bool:
        """Whether that is plain even if no error was seen, as where a library catches it or a program meets it."""
        process, plan = self._process_of(obstacle), self._run.plan
        if process in self._workers:
            return True
        if not self._came_while_loading(obstacle):
            return False
        is_other_program = process is not None and process != obstacle.lineage[0]
        only_loader_runs = not plan.is_command and not plan.step
        return Pass.SCAN in plan.passes or (only_loader_runs and (is_other_program or obstacle.on_main_thread))

    def may_have_caused(self, obstacle: Obstacle, event: Event) -> bool:
        if not isinstance(event, (ErrorHandled, FutureDropped, ThreadDied)):
            return False
        earliest, latest = obstacle.first, obstacle.last + _SECONDS_TO_SURFACE
        if not obstacle.lineage:
            earliest -= _SECONDS_TO_NOTICE
        elif self._process_of(obstacle) != event.pid:
            return False
        if isinstance(event, FutureDropped):
            latest = math.inf  # Its error is noticed only when it is dropped.
        # A ping just before the first batch does not explain what the loader then swallows.
        if _is_of_loading(event) and event.pid in self._consumers and not self._came_while_loading(obstacle):
            return False
        return earliest <= event.time <= latest

    def may_have_ended_run(self, obstacle: Obstacle) -> bool:
        run = self._run
        if obstacle.kind is Kind.TRACKER:
            # Every script that logs meets this, so it explains only a failure before any loader began.
            return not self._consumers and (run.exit_code != 0 or run.has(TargetFailed))
        if obstacle.kind is Kind.CLOSED_PORT:
            # Launchers look for a free port by connecting to it.
            return not self._consumers or self._came_while_loading(obstacle)
        # If batches came after the last refusal, the code has shown that it does without.
        return not run.batches or self._came_while_loading(obstacle)


def _is_of_loading(event: Event) -> bool:
    return isinstance(event, FutureDropped) or (isinstance(event, ErrorHandled) and event.loading)


def _account_of_failure(run: Run, suspects: Sequence[Obstacle]) -> str:
    outcome = "failed"
    if run.stalled_for:
        outcome = f"made no progress for {run.stalled_for:.0f} s"
    elif not run.batches and not run.exit_code and not run.has(Raised, TargetFailed):
        outcome = "ended before any batch was seen,"
    cause = f"{outcome} after {explained(suspects)}"
    if words := _last_words(run):  # The cause comes last, where a long traceback does not hide it.
        return f"the run could not be judged. It ended with:\n{words}\nThe run {cause}"
    return f"the run {cause}"


def _last_words(run: Run) -> str:
    """In whole lines or words, since a secret is known by what stands before it."""
    errors = [each.text for each in run.of(TargetFailed)] + [each.error.text for each in run.of(Raised)]
    words = (errors[0] if errors else run.output).strip()
    if len(words) <= _SHOWN_CHARACTERS:
        return words
    tail = words[-_SHOWN_CHARACTERS:]
    return tail.partition("\n")[2] or tail.partition(" ")[2]
