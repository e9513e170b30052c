"""Time the unmodified program under other settings, by turns with its own."""

from __future__ import annotations

import math
import statistics
import time
from dataclasses import dataclass, field

from loadaudit.auditor.report.model import Trial
from loadaudit.auditor.report.phrases import settings_summary
from loadaudit.auditor.tune.stalls import Stalls, stalls_in
from loadaudit.auditor.tune.subject import THREAD_VARIABLES, THREADS, Settings, Subject
from loadaudit.auditor.verify.run import Run
from loadaudit.auditor.verify.runner import Runner
from loadaudit.auditor.verify.supervisor import Watch
from loadaudit.runtime.events.run import EpochEnded, Raised, TrainingSeen
from loadaudit.runtime.events.timing import FirstBatch, TimingRestarted, Window
from loadaudit.runtime.origins import owners_of
from loadaudit.runtime.plan import Pass, Plan
from loadaudit.runtime.timing import speedup

_SECONDS, _FEWEST_BATCHES, _MOST_BATCHES = 1.5, 30, 2000
_SHORT_EPOCH_SECONDS, _EPOCHS = 3.0, 3
_TRIALS_BETWEEN_BASELINES = 2
_AGREEMENT = 0.05
_RECEIVING = 0.001
"""The seconds that it takes to get a finished batch from a worker, which more workers do not shorten."""
_BATCHES_FOR_STALLS, _PERIODS = 100, 5
_STALLS_SHARE = 0.12
"""Of the budget, for one trial that is made longer to see rare stalls."""


class OutOfTime(Exception):
    pass


@dataclass
class Measured:
    settings: Settings
    runs: list[speedup.Estimate] = field(default_factory=list)
    """The seconds of an epoch, its start included."""
    rejected: str = ""
    batches: int = 0
    """That its latest run was asked for."""
    stalls: Stalls | None = None
    waiting: float = 1.0
    """The share of its steady steps' time for which the loop waits for a batch that is not ready."""

    @property
    def seconds(self) -> speedup.Estimate:
        mean = statistics.fmean(each.value for each in self.runs)
        within = math.hypot(*(each.error for each in self.runs)) / len(self.runs)
        # Two runs say little about the spread between runs, so that is taken from their range.
        between = (max(self.runs).value - min(self.runs).value) / mean / math.sqrt(len(self.runs))
        return speedup.Estimate(mean, max(within, between))


class Trials:
    def __init__(self, runner: Runner, subject: Subject, watch: Watch) -> None:
        self._runner, self._subject, self._watch = runner, subject, watch
        self._seconds_for_stalls = _STALLS_SHARE * (watch.deadline - time.monotonic())
        self._fewest_batches = _FEWEST_BATCHES
        self.baseline = Measured({})
        self.tried: list[Measured] = []
        self.longest_run = 0.0
        self.reserve = 0, 0.0
        """How many runs must still fit into the budget after the next, and how much longer than a trial each is."""
        self._since_baseline = _TRIALS_BETWEEN_BASELINES

    def lift_deadline(self) -> None:
        self._watch.deadline = math.inf

    def run(self, settings: Settings, plan: Plan, batches: int) -> Run:
        runs, longer = self.reserve
        reserved = runs * (self.longest_run + longer) if self.tried else 0
        if time.monotonic() + self.longest_run + reserved > self._watch.deadline:
            raise OutOfTime
        subject, began = self._subject, time.monotonic()
        doing = "timing" if Pass.TIMING in plan.passes else "checking"
        self._runner.announce(f"{doing} {'the edit' if plan.drafts else settings_summary(settings)}")
        plan = plan._replace(
            batches=batches,
            trains=subject.trains,
            settings={name: value for name, value in settings.items() if name != THREADS},
            tuned=plan.tuned or tuple(frame[:2] for frame in owners_of(subject.made)),
        )
        variables = dict.fromkeys(THREAD_VARIABLES, "1") if THREADS in settings else None
        # A setting under which the loader needs far longer than it ever has is no cure.
        patience = min(plan.timeout, max(10, 20 * subject.record.recording.timed.longest_gap))
        run = self._runner.supervise(plan, patience, variables)
        if run.was_interrupted:
            raise OutOfTime
        self.longest_run = max(self.longest_run, time.monotonic() - began) if run.ran_to_its_end else self.longest_run
        return run

    def measure(self, settings: Settings, again: bool = False) -> Measured:
        known = next((each for each in self.tried if each.settings == settings), None) if settings else self.baseline
        if (known and known.runs and not again) or (known and known.rejected):
            return known
        if settings and not again and self._since_baseline >= _TRIALS_BETWEEN_BASELINES:
            self.measure({}, again=True)
        own = known or Measured(settings)
        own.batches = self._batches(settings)
        run = self.run(settings, self._runner.plans.speed_trial(), own.batches)
        self._since_baseline = self._since_baseline + 1 if settings else 0
        if seconds := _epoch_seconds(run, self._subject) if run.ran_to_its_end else None:
            own.runs.append(seconds)
            own.waiting = max(_waiting(run, pid) for pid in run.consumers)
            own.stalls = max(filter(None, (_stalls(run, pid) for pid in run.consumers)), key=_longest, default=None)
        else:
            own.rejected = failure_of(run)
        if own is not known:
            self.tried.append(own)
        return own

    def stalls_under(self, settings: Settings) -> Stalls | None:
        """Times them for longer where that is needed to see a rare stall, and from then on over several stalls."""
        timing, own = self._subject.summary.timing, self.measure(settings)
        affordable = int(1000 * self._seconds_for_stalls / (timing.log_ms or 1))
        if own.runs and not own.stalls and own.batches < _BATCHES_FOR_STALLS <= affordable:
            self._measure_afresh(own, _BATCHES_FOR_STALLS)
        if own.stalls and (wanted := min(math.ceil(_PERIODS * own.stalls.period), affordable)) > self._fewest_batches:
            self._fewest_batches = wanted
            for each in [self.baseline, own] if settings else [own]:
                if each.batches < 0.8 * wanted:
                    self._measure_afresh(each, wanted)
        return own.stalls

    def _measure_afresh(self, own: Measured, batches: int) -> None:
        """Shorter runs have seen too few stalls, or too many."""
        fewest, self._fewest_batches = self._fewest_batches, batches
        try:
            self.measure(own.settings, again=True)
        finally:
            self._fewest_batches = fewest
        if own.stalls:
            del own.runs[:-1]

    def _batches(self, settings: Settings) -> int:
        subject, timing = self._subject, self._subject.summary.timing
        own = subject.current | settings
        step = ((timing.replay_ms if settings else None) or timing.log_ms or 1) / 1000
        if subject.length and not own["persistent_workers"]:
            step += (timing.epoch_start_ms or 0) / 1000 / subject.length
        wanted = max(
            _SECONDS / step, self._fewest_batches, 2 * own["num_workers"] * own["prefetch_factor"] + _FEWEST_BATCHES
        )
        if subject.length and subject.length * (timing.log_ms or 0) < 1000 * _SHORT_EPOCH_SECONDS:
            wanted = max(wanted, _EPOCHS * subject.length + 1)
        return min(math.ceil(wanted), _MOST_BATCHES)

    @property
    def is_baseline_confirmed(self) -> bool:
        """By a second run of the present settings. The first run of all counts as one, if it agrees."""
        timing, length = self._subject.summary.timing, self._subject.length
        step, start = (timing.log_ms or 0) / 1000, (timing.epoch_start_ms or timing.first_batch_ms or 0) / 1000
        first = step * (length - 1) + start if length else step
        return len(self.baseline.runs) > 1 or math.isclose(first, self.baseline.seconds.value, rel_tol=_AGREEMENT)

    def gain(self, own: Measured) -> speedup.Estimate:
        return speedup.speedup(self.baseline.seconds, own.seconds)

    def rows(self) -> list[Trial]:
        return [
            Trial(
                each.settings,
                round(self.gain(each).value, 3) if each.runs and self.baseline.runs else None,
                round(each.seconds.value, 4) if each.runs and self._subject.length else None,
                each.rejected or None,
            )
            for each in (self.baseline, *self.tried)
            if each.runs or each.rejected
        ]


def failure_of(run: Run) -> str:
    if run.stalled_for:
        return f"it made no progress for {run.stalled_for:.0f} s"
    if raised := run.of(Raised):
        return f"it raised {raised[-1].error.last_line}"
    return "it gave too few batches to time" if run.ran_to_its_end else "it crashed"


def _epoch_seconds(run: Run, subject: Subject) -> speedup.Estimate | None:
    """Of the slowest rank."""
    ranks = [_of_rank(run, pid, subject) for pid in run.consumers]
    return max((each for each in ranks if each), default=None)


def _windows(run: Run, pid: int) -> list[Window]:
    """Of the loader that trains, where its line makes others too."""
    since = max((each.time for each in run.of(TimingRestarted) if each.pid == pid), default=0)
    windows = [each for each in run.of(Window) if each.pid == pid and each.time > since]
    training = {each.reader.loader for each in run.of(TrainingSeen) if each.trains}
    return [each for each in windows if each.reader.loader in training] or windows


def _stalls(run: Run, pid: int) -> Stalls | None:
    windows = _windows(run, pid)
    workers = windows[0].reader.workers if windows else 0
    return stalls_in([step for window in windows for step in window.steps], workers)


def _waiting(run: Run, pid: int) -> float:
    steps = [step for window in _windows(run, pid) for step in window.steps]
    waited = sum(max(each.wait - _RECEIVING * each.batches, 0) for each in steps)
    return waited / sum(each.seconds for each in steps) if steps else 1


def _longest(stalls: Stalls) -> float:
    return stalls.longest


def _of_rank(run: Run, pid: int, subject: Subject) -> speedup.Estimate | None:
    windows = _windows(run, pid)
    steps = speedup.steps_of(windows, windows[0].reader.workers) if windows else []
    if len(steps) < speedup.MIN_STEPS:
        return None
    key, epochs = windows[0].reader.loader, subject.started.loop.epochs
    # The host may end an epoch long before the GPU does.
    backlog = statistics.fmean([seconds for each in windows for seconds in each.backlogs] or [0])
    ended = [each for each in run.of(EpochEnded) if (each.pid, each.reader.loader, each.complete) == (pid, key, True)]
    whole = [each.seconds + backlog for each in ended]
    if whole[1:] or (whole and epochs == 1):
        # Persistent workers start only once, so the first epoch counts for as much as it does in the script.
        later = whole[1:] or whole
        mean = statistics.fmean(later)
        error = (max(later) - min(later)) / mean
        return speedup.Estimate(mean + (whole[0] - mean) / epochs if epochs else mean, max(error, 0.02))
    step = speedup.mean_step([each.seconds / each.batches for each in steps], windows[0].reader.workers)
    if (stalls := _stalls(run, pid)) and stalls.step and stalls.step.error < step.error:
        step = stalls.step
    start = next((each.seconds for each in run.of(FirstBatch) if (each.pid, each.reader.loader) == (pid, key)), 0)
    return step._replace(value=step.value * (subject.length - 1) + start) if subject.length else step
