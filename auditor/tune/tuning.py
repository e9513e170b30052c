"""One `tune`, from the request to the settings that can be offered."""

from __future__ import annotations

import contextlib
import math
import time
from dataclasses import replace

from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.model import Report, Tuning
from loadaudit.auditor.report.phrases import settings_summary
from loadaudit.auditor.tune.proof import PROOF_RUNS, Checked, Objection, checked_batches, objection
from loadaudit.auditor.tune.search import WORTH_IT, Search, limits_for
from loadaudit.auditor.tune.subject import Settings, Subject
from loadaudit.auditor.tune.trials import Measured, OutOfTime, Trials, failure_of
from loadaudit.auditor.verify.request import Request
from loadaudit.auditor.verify.runner import Runner
from loadaudit.auditor.verify.supervisor import Watch

_PROOF_SHARE = 0.4


def tune(request: Request, watch: Watch, settings: SettingsFinder, budget: float) -> tuple[Report, Subject | None]:
    watch.deadline = time.monotonic() + budget
    report, runner = (
        Report(command="tune", target=request.label),
        Runner(replace(request, advises_tune=False, audits_every_loader=False), watch, settings),
    )
    runs = runner.run()
    if any(each.was_interrupted for each in runs):
        raise Refusal(f"the first run did not fit into {budget:.0f} s; raise --budget, or lower --batches")
    recording = runner.judge(runs, report)
    report.messages, report.not_checked = [], []
    if report.failure or not all(each.ran_to_its_end or each.is_guess for each in runs):
        report.failure = report.failure or "the loader does not run to its end as it is; fix that first"
        return report, None
    if not report.loaders[0].timing.log_ms:
        raise Refusal("the loader gave too few batches to time")
    subject = Subject.of(recording, report.loaders[0])
    oversubscribed = any(each.check == "thread-oversubscription" and each.measured for each in report.findings)
    report.loaders[0].tuning = _Tuner(runner, subject, watch.deadline, oversubscribed).run()
    if report.loaders[0].tuning.settings:
        report.loaders[0].next_step = ""
    for loader in report.loaders:
        loader.outcomes = {}  # The questions are those of `verify`.
    report.findings = [each for each in report.findings if each.measured and each.check != "data-bound"]
    report.messages += runner.isolation.messages()
    return report, subject


class _Tuner:
    def __init__(self, runner: Runner, subject: Subject, deadline: float, oversubscribed: bool) -> None:
        self._runner, self._subject = runner, subject
        self._trials = Trials(runner, subject, deadline)
        self._search = Search(subject, self._trials, limits_for(subject), oversubscribed)
        self._baselines: dict[int, Checked] = {}
        self._proven: Measured | None = None
        self._cut_short = ""
        self._step_ms = subject.summary.timing.log_ms or 0
        self._seconds_for_proof = _PROOF_SHARE * (deadline - time.monotonic())

    def run(self) -> Tuning:
        try:
            self._find()
            self._confirm()
        except OutOfTime:
            self._cut_short = "the budget ran out"
        except KeyboardInterrupt:
            self._cut_short = "it was interrupted"
        return self._result()

    def _find(self) -> None:
        trials, search = self._trials, self._search
        while True:
            trials.reserve = PROOF_RUNS, self._checked_batches({}) * self._step_ms / 2000
            try:
                search.run()
            except OutOfTime:
                self._cut_short = "the budget ran out"
            trials.reserve = 0, 0
            best = search.best()
            if not best or (self._proven and not self._is_as_good(best, self._proven)):
                return
            objected, idle = self._compare(best.settings)
            if objected:
                best.rejected = objected.reason
                self._tighten(best, objected)
                continue
            self._proven, present = best, self._subject.current["num_workers"]
            if not idle or (workers := best.settings.get("num_workers", 0)) <= present:
                return
            search.limits.workers = max(workers - idle, present)

    def _is_as_good(self, other: Measured, proven: Measured) -> bool:
        """Idle workers add nothing, so where only they are gone, a slower timing is noise."""
        without_idle = proven.settings | {"num_workers": self._search.limits.workers}
        return other.settings == without_idle or other.seconds.value <= WORTH_IT * proven.seconds.value

    def _confirm(self) -> None:
        """The fastest of several was partly lucky, so it is measured again. A last baseline evens out drift."""
        with contextlib.suppress(OutOfTime):
            for settings in (self._proven.settings, {}) if self._proven else ():
                self._trials.measure(settings, again=True)

    def _tighten(self, refused: Measured, objected: Objection) -> None:
        limits, settings = self._search.limits, refused.settings
        if settings.get("persistent_workers") and (objected.blames_persistence or "num_workers" not in settings):
            limits.may_persist = False
        elif (workers := settings.get("num_workers", 0)) > (present := self._subject.current["num_workers"]):
            limits.workers = 1 if not present and workers > 1 else present
        for other in self._trials.tried:
            other.rejected = other.rejected or ("" if self._search.is_allowed(other.settings) else refused.rejected)

    def _checked_batches(self, settings: Settings) -> int:
        subject, must_span = self._subject, bool(settings.get("persistent_workers"))
        length = 0 if subject.started.loop.epochs == 1 else subject.length or 0
        return checked_batches(
            length, subject.record.facts.is_stream, self._step_ms, self._seconds_for_proof, must_span
        )

    def _compare(self, settings: Settings) -> tuple[Objection | None, int]:
        """The objection, if there is one, and how many workers were idle."""
        batches = self._checked_batches(settings)
        if batches not in self._baselines:
            before = self._check({}, batches)
            if isinstance(before, str):
                return Objection(f"the present settings could not be checked: {before}"), 0
            self._baselines[batches] = before
        after = self._check(settings, batches)
        if isinstance(after, str):
            return Objection(after), 0
        return objection(self._baselines[batches], after, settings), after.idle_workers

    def _check(self, settings: Settings, batches: int) -> Checked | str:
        run, report = self._trials.run(settings, self._runner.plans.data_trial(), batches), Report()
        if not run.ran_to_its_end:
            return failure_of(run)
        return Checked(self._runner.judge([run], report).loaders[0], report)

    def _result(self) -> Tuning:
        trials, proven, ceiling = self._trials, self._proven, self._search.ceiling
        if proven and (proven.rejected or trials.gain(proven).interval[0] <= 1):
            proven.rejected, proven = proven.rejected or "its gain did not hold when it was measured again", None
        unproven = self._search.best() if self._cut_short and not proven else None
        for other in (each for each in trials.tried if each is not proven and not each.rejected):
            is_faster = trials.baseline.runs and trials.gain(other).value > 1.05
            other.rejected = "no faster than the chosen one" if (proven or unproven) and is_faster else "no clear gain"
        tuning = Tuning(ceiling=round(ceiling, 3) if ceiling < math.inf else None)
        if proven:
            gain = trials.gain(proven)
            tuning.settings, tuning.speedup = proven.settings, round(gain.value, 3)
            tuning.speedup_interval = round(gain.interval[0], 3), round(gain.interval[1], 3)
            tuning.conclusion = f"{settings_summary(proven.settings)} gives the same data"
            if self._subject.record.facts.is_stream and proven.settings.get("num_workers", 0) > 1:
                tuning.conclusion += ", though its workers take turns in another order"
        elif unproven:
            unproven.rejected = "its data was not compared"
            tuning.conclusion = (
                f"{settings_summary(unproven.settings)} is the fastest so far, but its data was not compared"
            )
        elif not trials.tried and not self._cut_short:
            tuning.conclusion = "no setting can help, since the step hardly waits for data"
        else:
            tuning.conclusion = "no setting that keeps the data is clearly faster"
        tuning.conclusion += f"; the search stopped since {self._cut_short}" if self._cut_short else ""
        tuning.trials = trials.rows()
        return tuning
