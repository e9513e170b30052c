"""Log and replay by turns, on a simulated clock and a simulated queue of workers."""

import collections
import contextlib
import itertools
import random
from types import SimpleNamespace

import pytest

from loadaudit.runtime.events.base import Reader
from loadaudit.runtime.events.run import LoaderFacts
from loadaudit.runtime.events.timing import Window
from loadaudit.runtime.passes import epoch, timed
from loadaudit.runtime.timing.speedup import steps_of
from tests.verify.simulated_gpu import Clock


@pytest.fixture
def clock(monkeypatch):
    clock = Clock(monkeypatch)
    # Workers are idle once their queue is full.
    monkeypatch.setattr(timed.TimedPass, "_wait_for_idle_workers", lambda *_: setattr(clock, "now", clock.now + 99))
    return clock


def prefetching(clock, length, cost, workers):
    """Each worker takes `cost` for a batch, and has two to make at any time."""
    free, ready = [clock.now] * max(workers, 1), collections.deque()
    for number in range(length + 2 * workers):
        if number < length:
            own = number % len(free)
            free[own] = max(free[own], clock.now) + cost
            ready.append((free[own], number))
        if number >= 2 * workers:
            done, batch = ready.popleft()
            clock.now = max(clock.now, done)
            yield batch


def run(clock, length, cost, workers, batches=200, group=1, step=Clock.work, replays=True):
    events, delivered = [], []
    session = SimpleNamespace(
        log=SimpleNamespace(write=events.append),
        reader=Reader(),
        own_seconds=0,
        recording_seconds=0,
        deliveries=[],
        pull=lambda f: f(),
    )
    own = timed.TimedPass(session, LoaderFacts("", "", length, workers, 2 * workers), batches, replays)
    for number in itertools.count(1):
        current, fetch = epoch.Epoch(session, number, length, False), prefetching(clock, length, cost, workers).__next__
        delivered.append([])
        with contextlib.suppress(StopIteration):
            for place in itertools.count():
                own.advance(current, fetch, place % group == 0)
                if own.is_done:
                    return [each for each in events if isinstance(each, Window)], delivered[:-1]
                delivered[-1].append(own.next(current, fetch, place % group == 0))
                step(clock, 0.01 * group * (place % group == group - 1))
    return None


def speedup(windows, workers=0):
    log, replay = (steps_of([each for each in windows if each.mode == mode], workers) for mode in ("log", "replay"))
    means = [sum(each.seconds for each in steps) / sum(each.batches for each in steps) for steps in (log, replay)]
    return means[0] / means[1]


@pytest.mark.parametrize(("cost", "workers", "ratio"), [(0.02, 0, 3), (0.06, 2, 3), (0.104, 8, 1.3), (0.07, 8, 1)])
def test_a_queue_that_filled_during_replay_does_not_flatter_the_loader(clock, cost, workers, ratio):
    windows, _ = run(clock, 10**6, cost, workers)
    assert speedup(windows) == pytest.approx(ratio, rel=0.06)
    assert [each.mode for each in windows[:4]] == ["log", "replay"] * 2
    assert sum(each.batches for each in windows if each.mode == "log") == 200


@pytest.mark.parametrize(("cost", "workers", "ratio"), [(0.016, 0, 1.6), (0.016, 1, 1.6), (0.016, 2, 1), (0.008, 0, 1)])
def test_loading_overlaps_a_step_on_a_gpu(clock, cost, workers, ratio):
    windows, _ = run(clock, 10**6, cost, workers, batches=40, step=Clock.launch)
    assert speedup(windows) == pytest.approx(ratio, rel=0.01)


@pytest.mark.parametrize("step", [Clock.work, Clock.launch])
@pytest.mark.parametrize("batches", [40, 60, 100])
def test_a_window_counts_only_whole_rounds_of_its_workers(clock, step, batches):
    windows, _ = run(clock, 10**6, 0.105, 3, batches, step=step)
    assert speedup(windows, workers=3) == pytest.approx(3.5)


def test_the_work_that_an_epoch_leaves_on_the_gpu_is_recorded(clock):
    windows, _ = run(clock, 5, 0, 0, batches=8, step=Clock.launch, replays=False)
    assert windows[0].backlogs == pytest.approx([0.05])


def test_batches_that_are_drawn_in_groups_are_one_step(clock):
    windows, _ = run(clock, 10**6, 0.005, 0, group=16)
    assert {step.batches for each in windows for step in each.steps} == {16}
    assert speedup(windows) == pytest.approx(1.5)


@pytest.mark.parametrize("seed", range(40))
def test_every_epoch_delivers_each_of_its_batches_once(clock, seed):
    dice = random.Random(seed)
    length = dice.randint(1, 70)
    _, epochs = run(clock, length, 0.02, dice.choice([0, 1, 3]), dice.randint(1, 150), dice.choice([1, 1, 4]))
    assert all(sorted(each) == list(range(length)) for each in epochs)
