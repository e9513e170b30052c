"""The search, on a simulated loader whose step takes 10 ms."""

from types import SimpleNamespace

import pytest

from loadaudit.auditor.report.model import Timing, Wait
from loadaudit.auditor.tune.search import Limits, Search
from loadaudit.auditor.tune.trials import Measured, Trials
from loadaudit.runtime.timing.speedup import Estimate


class Simulated(Trials):
    def __init__(self, step_ms_with, present):
        super().__init__(None, None, 0)
        self.step_ms_with = step_ms_with
        self.baseline.runs.append(Estimate(step_ms_with(present), 0.01))

    def measure(self, settings, again=False):
        if all(each.settings != settings for each in self.tried):
            self.tried.append(Measured(settings, [Estimate(self.step_ms_with(settings["num_workers"]), 0.01)]))
        return next(each for each in self.tried if each.settings == settings)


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


def test_loading_that_overlaps_the_step_needs_more_workers_than_the_speedup_shows():
    timing = Timing(log_ms=16, replay_ms=10, speedup=1.6, wait_ms=Wait(16, 16, 16, 16))
    assert searched(timing, lambda workers: max(16 / max(workers, 1), 10), 0) == ([2], {"num_workers": 2})


def searched(timing, step_ms_with, present, cpu_share=0):
    """The numbers of workers that were tried, and the settings that won."""
    subject = SimpleNamespace(
        summary=SimpleNamespace(timing=timing),
        started=SimpleNamespace(loop=SimpleNamespace(epochs=1)),
        record=SimpleNamespace(recording=SimpleNamespace(cores=2)),
        current={"num_workers": present, "prefetch_factor": 2},
        length=1000,
        cpu_share=cpu_share,
        copy_share=0,
        uses_gpu=False,
    )
    trials = Simulated(step_ms_with, present)
    search = Search(subject, trials, Limits(workers=32), oversubscribed=False)
    search.run()
    return [each.settings["num_workers"] for each in trials.tried], search.best().settings
