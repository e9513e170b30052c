"""One `tune`, from the request to the settings that can be offered."""

from __future__ import annotations

import contextlib
import itertools
import math
import time
from dataclasses import replace

from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.model import Report, Tuning
from loadaudit.auditor.report.phrases import settings_summary
from loadaudit.auditor.tune.change import Change
from loadaudit.auditor.tune.comparison import Agreement
from loadaudit.auditor.tune.search import WORTH_IT, Search, limits_for
from loadaudit.auditor.tune.subject import Subject
from loadaudit.auditor.tune.trials import Measured, OutOfTime, Trials
from loadaudit.auditor.tune.vetting import COMPARED_RUNS, Rejected, Vetting
from loadaudit.auditor.verify.advice import next_step
from loadaudit.auditor.verify.request import Request
from loadaudit.auditor.verify.runner import Runner
from loadaudit.auditor.verify.safety import Move, Obstacle
from loadaudit.auditor.verify.situations import situation_of
from loadaudit.auditor.verify.supervisor import Watch

_FEWEST_BATCHES = 20
_COMPARING_SHARE = 0.15
"""Of the budget, for the steps of a whole epoch. Where that is too little, the epoch is cut short."""
_MOST_CONFIRMING_RUNS = 8
_LARGEST_ERROR, _DOUBT_OF_THE_SAVING = 0.1, 0.25


def tune(
    request: Request, watch: Watch, settings: SettingsFinder, budget: float, any_order: bool = False
) -> tuple[Report, Change | None]:
    began, watch.deadline = time.time(), time.monotonic() + budget
    report = Report(command="tune", target=request.label)
    runner = Runner(replace(request, is_for_tuning=True), watch, settings)
    runs = runner.run()
    if any(each.was_interrupted for each in runs):
        raise Refusal(f"the first run did not fit into {budget:.0f} s; raise --budget, or lower --batches")
    recording = runner.judge(runs, report)
    report.messages, report.not_checked = [], []
    if report.failure or not all(each.ran_to_its_end or each.is_guess for each in runs):
        report.failure = report.failure or "the loader does not run to its end as it is; fix that first"
        return report, None
    first = report.loaders[0]
    if not first.timing.log_ms and request.batches > _FEWEST_BATCHES:
        # A short program has ended during the checks.
        left = watch.deadline - time.monotonic()
        return tune(replace(request, batches=_FEWEST_BATCHES), watch, settings, left, any_order)
    if not first.timing.log_ms:
        raise Refusal("the loader gave too few batches to time")
    subject = Subject.of(recording, first)
    oversubscribed = any(each.check == "thread-oversubscription" and each.measured for each in report.findings)
    trials = Trials(runner, subject, watch)
    may_cut = recording.is_command and request.isolation.enabled
    vetting = Vetting(runner, subject, trials, _COMPARING_SHARE * budget, any_order, may_cut)
    tuner = Tuner(subject, trials, Search(subject, trials, limits_for(subject), oversubscribed), vetting)
    first.tuning = tuner.run()
    first.next_step = "" if first.tuning.settings else tuner.advice()
    for loader in report.loaders:
        loader.outcomes = {}  # The questions are those of `verify`.
    report.findings = [each for each in report.findings if each.measured and each.check != "data-bound"]
    report.messages += runner.isolation.messages()
    if not first.tuning.settings:
        return report, None
    return report, Change(subject, first.tuning.settings, trials, vetting, settings, began)


class Tuner:
    """Takes turns between the search for speed and the vetting of what it finds."""

    def __init__(self, subject: Subject, trials: Trials, search: Search, vetting: Vetting) -> None:
        self._subject, self._trials, self._search, self._vetting = subject, trials, search, vetting
        self._accepted: Measured | None = None
        self._agreement = Agreement()
        self._rejections: list[Rejected] = []
        self._cut_short = ""

    def run(self) -> Tuning:
        if obstacle := self._subject.missing_guard():
            self._bar(Rejected(f"to get it, {obstacle.words}", obstacle.move, obstacle))
        try:
            self._find()
            self._confirm()
        except OutOfTime:
            self._cut_short = "the budget ran out"
        except KeyboardInterrupt:
            self._cut_short = "it was interrupted"
        return self._result()

    def advice(self) -> str:
        """`verify`'s, but with what the trials have shown about the settings."""

        def obstacle_to(moves: set[Move]) -> Obstacle | None:
            return next((each.obstacle for each in self._rejections if each.move in moves and each.obstacle), None)

        situation = replace(situation_of(self._subject.record), obstacle_to=obstacle_to, is_tuned=True)
        return next_step(self._subject.summary, situation)

    def _find(self) -> None:
        trials, search = self._trials, self._search
        step_seconds = (self._subject.summary.timing.log_ms or 0) / 1000
        while True:
            trials.reserve = COMPARED_RUNS, self._vetting.batches * step_seconds / 2
            try:
                search.run()
            except OutOfTime:
                self._cut_short = "the budget ran out"
            trials.reserve = 0, 0
            best = search.best()
            if not best or (self._accepted and not self._is_as_good(best, self._accepted)):
                return
            verdict = self._vetting.verdict(best.settings)
            if isinstance(verdict, Rejected):
                best.rejected = verdict.reason
                self._bar(verdict)
                continue
            self._accepted, self._agreement = best, verdict.agreement
            workers, present = best.settings.get("num_workers", 0), self._subject.current["num_workers"]
            if not verdict.idle_workers or workers <= present:
                return
            search.limits.workers = max(workers - verdict.idle_workers, present)

    def _is_as_good(self, other: Measured, accepted: Measured) -> bool:
        """Idle workers add nothing, so where only they are gone, a slower timing is noise."""
        without_idle = accepted.settings | {"num_workers": self._search.limits.workers}
        return other.settings == without_idle or other.seconds.value <= WORTH_IT * accepted.seconds.value

    def _confirm(self) -> None:
        """The fastest of several was partly lucky, so it takes turns with the baseline until its gain is clear."""
        if not (accepted := self._accepted):
            return
        with contextlib.suppress(OutOfTime):
            for settings in itertools.islice(itertools.cycle((accepted.settings, {})), _MOST_CONFIRMING_RUNS):
                self._trials.measure(settings, again=True)
                if accepted.rejected or self._is_clear(accepted):
                    return

    def _is_clear(self, accepted: Measured) -> bool:
        """A small gain needs a narrower interval than a large one."""
        gain = self._trials.gain(accepted)
        is_narrow = gain.error <= min(_LARGEST_ERROR, _DOUBT_OF_THE_SAVING * (1 - 1 / gain.value))
        return is_narrow and self._trials.is_baseline_confirmed

    def _bar(self, rejected: Rejected) -> None:
        self._rejections.append(rejected)
        if rejected.move:
            self._search.bar(rejected.move)
        for other in self._trials.tried:
            if not other.rejected and rejected.move in self._subject.moves(other.settings):
                other.rejected = rejected.reason

    def _result(self) -> Tuning:
        trials, accepted, ceiling = self._trials, self._accepted, self._search.ceiling
        if accepted and not accepted.rejected and trials.gain(accepted).interval[0] <= 1:
            accepted.rejected = "its gain did not hold when it was measured again"
        accepted = None if accepted and accepted.rejected else accepted
        unvetted = self._search.best() if self._cut_short and not accepted else None
        for other in (each for each in trials.tried if each is not accepted and not each.rejected):
            is_faster = trials.baseline.runs and trials.gain(other).value > WORTH_IT
            has_rival = (accepted or unvetted) and is_faster
            other.rejected = "no faster than the chosen one" if has_rival else "no clear gain"
        if unvetted:
            unvetted.rejected = "its data was not compared"
        tuning = Tuning(conclusion=self._conclusion(accepted, unvetted), trials=trials.rows())
        if ceiling < math.inf:
            tuning.ceiling = round(ceiling, 3)
        if accepted:
            gain = trials.gain(accepted)
            tuning.settings, tuning.speedup = accepted.settings, round(gain.value, 3)
            tuning.speedup_interval = round(gain.interval[0], 3), round(gain.interval[1], 3)
        return tuning

    def _conclusion(self, accepted: Measured | None, unvetted: Measured | None) -> str:
        stopped = f"the search stopped since {self._cut_short}, so other settings may be faster"
        if accepted:
            found = f"{settings_summary(accepted.settings)} gives {self._agreement.words}"
            return f"{found}; {stopped}" if self._cut_short else found
        if unvetted:
            return (
                f"{settings_summary(unvetted.settings)} is the fastest so far, but its data was not compared; {stopped}"
            )
        if self._cut_short:
            return stopped
        if self._rejections and not self._trials.tried:
            return f"workers were not tried; {self._rejections[0].reason}"
        if self._rejections:
            return "the settings that are faster are not shown to keep the data"
        if not self._trials.tried and self._search.ceiling <= WORTH_IT:
            return "the step hardly waited for data in the batches that were timed"
        return "none of the settings that were tried is clearly faster"
