"""Whether settings may be offered. They are rejected unless every step here shows them to be safe."""

from __future__ import annotations

from dataclasses import dataclass

from loadaudit.auditor.report.model import Report
from loadaudit.auditor.tune.comparison import Agreement, Disagreement, compare_runs, ranks_of
from loadaudit.auditor.tune.subject import Settings, Subject
from loadaudit.auditor.tune.trials import Trials, failure_of
from loadaudit.auditor.verify import safety
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.auditor.verify.run import Run
from loadaudit.auditor.verify.runner import Runner
from loadaudit.auditor.verify.safety import Move, Obstacle
from loadaudit.auditor.verify.stream_order import is_left_to_chance
from loadaudit.runtime.plan import Pass, Plan

COMPARED_RUNS = 2
_CHECKED_BATCHES, _LONGEST_CHECKED_EPOCH = 24, 400
# These cost time or memory, which the trials have measured.
_HARMLESS = ("data-bound", "thread-oversubscription", "oversized-storage", "idle-workers", "unpicklable")


@dataclass
class Checked:
    """A run of the checks alone."""

    record: LoaderRecord
    report: Report
    run: Run


@dataclass(frozen=True)
class Accepted:
    agreement: Agreement
    idle_workers: int
    """How many get nothing to read, on every rank."""


@dataclass(frozen=True)
class Rejected:
    reason: str
    move: Move | None = None
    """The one to blame, which no other settings may then make."""
    obstacle: Obstacle | None = None


def checked_batches(length: int, is_stream: bool, step_ms: float, seconds: float) -> int:
    """Into a second epoch, unless the first is long, in batches or for the `seconds` that the comparison may take."""
    batches = (1 + is_stream) * length
    fits = COMPARED_RUNS * batches * step_ms / 1000 < seconds and length <= _LONGEST_CHECKED_EPOCH
    return _CHECKED_BATCHES + (batches if fits else 0)


class Vetting:
    def __init__(
        self, runner: Runner, subject: Subject, trials: Trials, seconds: float, any_order: bool, may_cut: bool
    ) -> None:
        """The steps of its runs should take `seconds` at most. `may_cut` lets it end a long epoch, to see the next."""
        self._runner, self._subject, self._trials, self._any_order = runner, subject, trials, any_order
        length = subject.length if subject.repeats else 0
        step_ms = subject.summary.timing.log_ms or 0
        self.batches = checked_batches(length or 0, subject.record.facts.is_stream, step_ms, seconds)
        self._cuts = may_cut and subject.repeats and self.batches == _CHECKED_BATCHES
        self._present: list[Checked | str] = []

    @property
    def plan(self) -> Plan:
        plan, subject = self._runner.plans.data_trial(), self._subject
        if not subject.record.facts.is_stream:
            plan = plan._replace(tasks=())  # The first run has asked the sampler and the dataset.
        if self._cuts:
            plan = plan._replace(passes=(*plan.passes, Pass.ONWARD))
        return plan

    def obstacle_in_program(self, settings: Settings) -> Rejected | None:
        """This needs no run."""
        found = safety.obstacle_in_program(self._subject.record, self._subject.moves(settings), self._any_order)
        return _for_obstacle(found) if found else None

    def verdict(self, settings: Settings) -> Accepted | Rejected:
        moves = self._subject.moves(settings)
        if rejected := self.obstacle_in_program(settings):
            return rejected
        before = self.present()
        if isinstance(before, str):
            return Rejected(f"the present settings could not be checked: {before}", _to_blame(moves))
        after = self.judged(self._trials.run(settings, self.plan, self.batches))
        if isinstance(after, str):
            return Rejected(after, _to_blame(moves))
        if found := safety.obstacle_at_run_time(after.record, moves):
            return _for_obstacle(found)
        if rejected := _for_new_finding(before, after, moves):
            return rejected
        answer = self.compare(before, after)
        if isinstance(answer, Disagreement):
            return Rejected(f"not shown to be safe: {answer.reason}", _to_blame(moves, answer.epoch > 1))
        if Move.PERSISTENCE in moves and answer.epochs < 2:
            return Rejected("not shown to be safe: no second epoch was compared", Move.PERSISTENCE)
        return Accepted(answer, min(len(each.idle_workers) for each in ranks_of(after.record)))

    def compare(self, before: Checked, after: Checked) -> Agreement | Disagreement:
        def again() -> LoaderRecord | None:
            control = self.present(1)
            return None if isinstance(control, str) else control.record

        first = self._subject.record
        may_reorder = first.facts.is_stream and is_left_to_chance(accounts_of(first).alone)
        has_other_readers = ranks_of(before.record)[0].readers != ranks_of(after.record)[0].readers
        return compare_runs(before.record, after.record, may_reorder or (self._any_order and has_other_readers), again)

    def present(self, number: int = 0) -> Checked | str:
        """A run under the present settings, or why there is none. Number 1 is a second such run."""
        while len(self._present) <= number:
            self._present.append(self.judged(self._trials.run({}, self.plan, self.batches)))
        return self._present[number]

    def judged(self, run: Run) -> Checked | str:
        if not run.ran_to_its_end:
            return failure_of(run)
        report = Report()
        loaders = self._runner.judge([run], report).loaders
        if report.own_faults:
            return f"loadaudit itself failed ({report.own_faults[0].part}), so its data was not compared"
        return Checked(loaders[0], report, run) if loaders else "the loader was not read"


def _for_obstacle(obstacle: Obstacle) -> Rejected:
    if obstacle.needs_consent:
        reason = "its workers would take turns, so the samples come in another order. `--any-order` accepts that"
    else:
        reason = f"not shown to be safe. To get it, {obstacle.words}"
    return Rejected(reason, obstacle.move, obstacle)


def _for_new_finding(before: Checked, after: Checked, moves: set[Move]) -> Rejected | None:
    known = {(each.check, each.path, each.line) for each in before.report.findings if each.measured}
    for finding in after.report.findings:
        is_new = (finding.check, finding.path, finding.line) not in known
        if finding.measured and finding.check not in _HARMLESS and is_new:
            place, move = f"{finding.path}:{finding.line}", _to_blame(moves, finding.check == "stale-worker-state")
            reason = f"{finding.code} at {place}: {finding.message}. To get it, {finding.remedy}"
            return Rejected(reason, move, Obstacle(move, finding.remedy, place) if move else None)
    return None


def _to_blame(moves: set[Move], in_a_later_epoch: bool = False) -> Move | None:
    """The likeliest. Settings without it are vetted afresh, so a wrong guess costs only their gain."""
    suspects = [Move.OTHER_READERS, Move.INTO_WORKERS, Move.PERSISTENCE, Move.FURTHER_AHEAD]
    if in_a_later_epoch:
        suspects.insert(0, Move.PERSISTENCE)
    return next((each for each in suspects if each in moves), None)
