"""The search, on a simulated loader whose step takes 10 ms."""

from types import SimpleNamespace

import pytest

from loadaudit.auditor.report.model import Timing, Wait
from loadaudit.auditor.tune.comparison import Agreement
from loadaudit.auditor.tune.search import Limits, Search
from loadaudit.auditor.tune.stalls import stalls_in
from loadaudit.auditor.tune.subject import Subject
from loadaudit.auditor.tune.trials import Measured, OutOfTime, Trials
from loadaudit.auditor.tune.tuning import Tuner
from loadaudit.auditor.tune.vetting import Accepted
from loadaudit.runtime.events.timing import Step
from loadaudit.runtime.timing.speedup import Estimate


class Simulated(Trials):
    def __init__(self, subject, step_ms_with, stalls=None, runs_left=99):
        super().__init__(None, subject, SimpleNamespace(deadline=0))
        self.step_ms_with, self.stalls, self.runs_left = step_ms_with, stalls, runs_left
        self.baseline.runs.append(Estimate(step_ms_with(subject.current), 0.01))

    def measure(self, settings, again=False):
        if all(each.settings != settings for each in self.tried):
            if not self.runs_left:
                raise OutOfTime
            self.runs_left -= 1
            self.tried.append(Measured(settings, [Estimate(self.step_ms_with(self._subject.current | settings), 0.01)]))
        return next(each for each in self.tried if each.settings == settings)

    def stalls_under(self, settings):
        return self.stalls


@pytest.mark.parametrize(
    ("step_ms_with", "cpu_share", "tried", "chosen"),
    [
        (lambda workers: max(40 / workers, 10), 0, [5], 5),
        # Receiving a batch costs time, so replay's speed is out of reach.
        (lambda workers: max(40 / workers, 13 - workers / 6), 0, [5, 8], 8),
        # Workers slow each other down, so the first guess is too low.
        (lambda workers: max(40 / workers**0.6, 10), 0, [5, 8, 12], 12),
        (lambda workers: 40 / min(workers, 2), 0.9, [2], 2),
    ],
)
def test_workers_are_added_only_while_that_can_pay(step_ms_with, cpu_share, tried, chosen):
    timing = Timing(log_ms=40, replay_ms=10, speedup=4)
    assert searched(timing, step_ms_with, 1, cpu_share) == (tried, {"num_workers": chosen})


def test_no_more_workers_are_tried_once_the_loop_no_longer_waits():
    subject = simulated_subject(Timing(log_ms=40, replay_ms=10, speedup=4), 1)
    trials = Simulated(subject, lambda settings: max(40 / settings["num_workers"], 13))
    trials.measure({"num_workers": 5}).waiting = 0.02
    Search(subject, trials, Limits(workers=32), oversubscribed=False).run()
    assert [each.settings for each in trials.tried] == [{"num_workers": 5}]


class Scripted(Simulated):
    """Each further run takes the next of the given times."""

    def __init__(self, subject, tuned, present):
        self.left = {True: list(tuned), False: list(present)}
        super().__init__(subject, lambda settings: self.left[settings != subject.current].pop(0))

    def measure(self, settings, again=False):
        if not again:
            return super().measure(settings)
        own = super().measure(settings) if settings else self.baseline
        own.runs.append(Estimate(self.left[bool(settings)].pop(0), 0.01))
        return own


@pytest.mark.parametrize(
    ("tuned", "present", "runs", "is_offered"),
    [
        ([10, 10], [40], (2, 1), True),
        # The first run of all took 40, so this baseline needs a second.
        ([10, 10], [50, 50], (2, 2), True),
        ([32, 39, 38, 41, 39], [40, 39, 41, 38, 40], (5, 5), False),
    ],
)
def test_a_gain_is_measured_again_for_as_long_as_it_is_in_doubt(tuned, present, runs, is_offered):
    subject = simulated_subject(Timing(log_ms=40, replay_ms=10, speedup=4), 1, cpu_share=0.9)
    trials = Scripted(subject, tuned, present)
    search = Search(subject, trials, Limits(workers=2), oversubscribed=False)
    vetting = SimpleNamespace(batches=24, verdict=lambda settings: Accepted(Agreement(), idle_workers=0))
    assert bool(Tuner(subject, trials, search, vetting).run().settings) is is_offered
    assert (len(trials.tried[0].runs), len(trials.baseline.runs)) == runs


def test_loading_that_overlaps_the_step_needs_more_workers_than_the_speedup_shows():
    timing = Timing(log_ms=16, replay_ms=10, speedup=1.6, wait_ms=Wait(16, 16, 16, 16))
    assert searched(timing, lambda workers: max(16 / max(workers, 1), 10), 0) == ([2], {"num_workers": 2})


def steps_with_waits(waits):
    return [Step(0.01 + wait, wait) for wait in waits]


def test_a_stall_at_every_40th_batch_gets_a_queue_that_outlasts_it_though_the_first_run_missed_it():
    stalls = stalls_in(steps_with_waits([0.25 * (place % 40 == 39) for place in range(175)]), workers=2)
    assert stalls.period == 40 and stalls.step.value == pytest.approx(0.01 + 0.25 / 40)

    def step_ms_with(settings):
        return 10 + max(290 - 10 * settings["num_workers"] * settings["prefetch_factor"], 0) / 40

    subject = simulated_subject(Timing(log_ms=10, replay_ms=10, speedup=1), 2)
    search = Search(subject, Simulated(subject, step_ms_with, stalls), Limits(workers=32), oversubscribed=False)
    search.run()
    assert step_ms_with(subject.current | search.best().settings) == 10 and search.ceiling > 1.6


@pytest.mark.parametrize("workers", [1, 4, 12])
def test_the_one_wait_in_each_round_of_slow_workers_is_no_stall(workers):
    assert stalls_in(steps_with_waits([0.2 * (place % workers == 0) for place in range(240)]), workers) is None


@pytest.mark.parametrize("runs_left", [0, 1])
def test_a_search_that_the_budget_ends_never_says_that_nothing_is_faster(runs_left):
    subject = simulated_subject(Timing(log_ms=40, replay_ms=10, speedup=4), 1, cpu_share=0.3)
    trials = Simulated(subject, lambda settings: 40, runs_left=runs_left)
    search = Search(subject, trials, Limits(workers=32), oversubscribed=False)
    tuning = Tuner(subject, trials, search, SimpleNamespace(batches=24)).run()
    assert tuning.conclusion == "the search stopped since the budget ran out, so other settings may be faster"


def simulated_subject(timing, present, cpu_share=0):
    subject = SimpleNamespace(
        summary=SimpleNamespace(timing=timing),
        record=SimpleNamespace(recording=SimpleNamespace(cores=2, timed=SimpleNamespace(consumers={1})), batch_bytes=1),
        current={"num_workers": present, "prefetch_factor": 2},
        length=1000,
        cpu_share=cpu_share,
        copy_share=0,
        uses_gpu=False,
        repeats=False,
        missing_guard=lambda: None,
    )
    subject.moves = lambda changes: Subject.moves(subject, changes)
    return subject


def searched(timing, step_ms_with, present, cpu_share=0):
    """The numbers of workers that were tried, and the settings that won."""
    subject = simulated_subject(timing, present, cpu_share)
    trials = Simulated(subject, lambda settings: step_ms_with(settings["num_workers"]))
    search = Search(subject, trials, Limits(workers=32), oversubscribed=False)
    search.run()
    return [each.settings["num_workers"] for each in trials.tried], search.best().settings
