"""Stages are named and counted in the user's terms."""

import sys
from types import SimpleNamespace

import pytest

from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.report.model import Report
from loadaudit.auditor.verify.runner import Runner
from loadaudit.auditor.verify.stage_times import savings, stage_times
from loadaudit.auditor.verify.supervisor import Watch
from loadaudit.runtime.timing.frame_variables import FrameVariables
from loadaudit.runtime.timing.stages import _steps_of
from tests.verify.forked import script_request, verify_factory

LIBRARY = """
    import random, time
    class Compose:
        def __init__(self, steps):
            self.steps = steps
        def __call__(self, sample):
            for step in self.steps:
                sample = step(sample)
            return sample
    class Smooth:
        def __call__(self, value):
            time.sleep(0.004)
            return value
    class SmoothKey:
        def __init__(self):
            self.inner = Smooth()
        def __call__(self, sample):
            return self.inner(sample)
    class Policy:
        def __init__(self):
            self.choices = [Smooth()]
        def __call__(self, sample):
            return random.choice(self.choices)(sample)
    """
ROWS = """
    import os, sys, torch
    sys.path.append(os.path.join(os.path.dirname(__file__), "site-packages"))
    import kit
    class Rows(torch.utils.data.Dataset):
        transform = None
        def __len__(self):
            return 400
        def __getitem__(self, index):
            return self.transform(index)
    def make():
        rows = Rows()
        rows.transform = kit.Compose([
            abs,
            kit.{step}(),
        ])
        return torch.utils.data.DataLoader(rows, batch_size=4)
    weight = torch.zeros(1, requires_grad=True)
    for batch in make():
        weight.sum().backward()
    """


@pytest.mark.parametrize(
    ("step", "can_be_cached"), [("SmoothKey", True), pytest.param("Policy", False, marks=pytest.mark.exhaustive)]
)
def test_a_librarys_transform_includes_those_that_it_wraps(work, step, can_be_cached):
    work.write("site-packages/kit.py", LIBRARY)
    work.write("rows.py", ROWS.format(step=step))
    request = script_request("rows.py", batches=30, is_for_tuning=True)
    runner = Runner(request, Watch(30), SettingsFinder())
    (record,) = runner.judge([runner.supervise(runner.plans.command()._replace(tasks=()))], Report()).loaders
    first = stage_times(record)[0]
    assert (first.name, first.path, first.line) == (step, "rows.py", 14) and first.share > 0.5
    assert any(f"caching the result of {step}" in each.action for each in savings(record)) is can_be_cached


def test_a_stream_that_batches_itself_is_timed_by_the_row(work):
    source = """
        import time, torch
        class Batches(torch.utils.data.IterableDataset):
            def __iter__(self):
                for first in range(0, 3000, 100):
                    time.sleep(0.01)
                    yield torch.arange(first, first + 100.0).reshape(100, 1).repeat(1, 3)
        def make():
            return torch.utils.data.DataLoader(Batches(), batch_size=None)
        """
    work.write("rows.py", source)
    (loader,) = verify_factory("rows.py:make", batches=20, timed=True).report["loaders"]
    assert loader["stages"][0]["ms_per_sample"] < loader["timing"]["wait_ms"]["mean"] / 10


def test_a_list_of_steps_may_grow_while_it_is_read():
    steps, names = [abs, round], []
    for _, stage in _steps_of(SimpleNamespace(value=steps)):
        names.append(stage.name)
        steps.append(len)
    assert names == ["abs", "round"]


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="`f_locals` holds no values of its own there")
def test_nothing_is_freed_in_the_middle_of_reading_a_frames_variables():
    seen_when_freed = []

    class Value:
        def __del__(self):
            seen_when_freed.append(read["second"])

    def running():
        first, second = Value(), "old"
        yield
        first, second = None, "new"
        yield first, second

    variables, generator = FrameVariables(), running()
    next(generator)
    read = variables.of(generator.gi_frame)
    next(generator)
    variables.forget_ended()
    variables.of(generator.gi_frame)
    assert seen_when_freed == ["new"]
