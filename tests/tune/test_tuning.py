"""The vetting of given settings, and the test of their edit. No timing decides anything here."""

import json
import subprocess
import sys
import time

import pytest

from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.report.formats import render
from loadaudit.auditor.report.loading import load_report
from loadaudit.auditor.report.model import Report, Tuning
from loadaudit.auditor.tune import search, trials
from loadaudit.auditor.tune.change import Change
from loadaudit.auditor.tune.editing import Editor
from loadaudit.auditor.tune.subject import Subject
from loadaudit.auditor.tune.tuning import tune
from loadaudit.auditor.tune.vetting import Accepted, Vetting, checked_batches
from loadaudit.auditor.verify.runner import Runner
from loadaudit.auditor.verify.supervisor import Watch
from loadaudit.runtime.timing.speedup import Estimate
from tests.tune.scripts import script
from tests.verify.forked import script_request

ONE, THREE, KEPT = {"num_workers": 1}, {"num_workers": 3}, {"persistent_workers": True}
ME = "me = get_worker_info()\nfirst, stride = (me.id, me.num_workers) if me else (0, 1)\n"
SERIES = ME + "for day in range(first, 6, stride):\n    yield from range(16 * day, 16 * day + 16)"
SHUFFLED = ME + "rows = list(range(first, 96, stride))\nrandom.shuffle(rows)\nyield from rows"
MIXTURE = (
    ME
    + """sources = [(0, 90), (1, 5), (2, 5)][first::stride]
for count in itertools.count():
    (source,) = random.choices(*zip(*sources))
    yield source, 3 * count + source"""
)
exhaustive = pytest.mark.exhaustive


class Tuned:
    """A script after its first run."""

    def __init__(self, work, source, any_order=False):
        self.path, watch = work.write("train.py", source), Watch(30)
        self.began, self.settings, self.report = time.time(), SettingsFinder(), Report(command="tune")
        runner = Runner(script_request("train.py", batches=20, is_for_tuning=True), watch, self.settings)
        recording = runner.judge(runner.run(), self.report)
        self.subject = Subject.of(recording, self.report.loaders[0])
        watch.deadline = time.monotonic() + 600
        self.trials = trials.Trials(runner, self.subject, watch)
        self.vetting = Vetting(runner, self.subject, self.trials, 600, any_order, may_cut=True)

    def apply(self, settings):
        self.report.loaders[0].tuning = Tuning(settings)
        Change(self.subject, settings, self.trials, self.vetting, self.settings, self.began).make(self.report, True)
        return self.report.failure or self.report.messages[-1]


@pytest.mark.parametrize(
    ("parts", "settings", "rejection"),
    [
        ({"fetch": "return index + torch.rand(4)", "arguments": "shuffle=True"}, THREE | KEPT, None),
        ({"fetch": ME + "return index * stride + first + torch.rand(4)"}, THREE, "epoch 1 gives the loop other"),
        pytest.param({"fetch": "return index, os.urandom(8)"}, THREE, None, marks=exhaustive),
        pytest.param(
            {"fetch": ME + "return os.urandom(8) + bytes([stride])"}, THREE, "may depend on", marks=exhaustive
        ),
        pytest.param(
            {"init": "self.last = 0", "fetch": "last, self.last = self.last, index\nreturn index, last"},
            THREE,
            "other samples",
            marks=exhaustive,
        ),
        pytest.param({"length": 4000, "arguments": "num_workers=1, shuffle=True"}, KEPT, None, marks=exhaustive),
        pytest.param({"stream": "yield from range(96)"}, THREE, "get_worker_info", marks=exhaustive),
        pytest.param({"stream": "for row in range(96):\n    yield row + torch.rand(4)"}, ONE, None, marks=exhaustive),
        pytest.param({"stream": SHUFFLED}, THREE, None, marks=exhaustive),
        pytest.param({"stream": SERIES}, THREE, "--any-order", marks=exhaustive),
    ],
)
def test_the_ledger_must_say_the_same(work, parts, settings, rejection):
    verdict = Tuned(work, script(**parts)).vetting.verdict(settings)
    assert isinstance(verdict, Accepted) if rejection is None else rejection in verdict.reason, verdict


@exhaustive
@pytest.mark.parametrize(("stream", "rejection"), [(SERIES, None), (MIXTURE, "mixture")])
def test_any_order_accepts_another_order_and_no_other_mixture(work, stream, rejection):
    verdict = Tuned(work, script(stream=stream, epochs=1), any_order=True).vetting.verdict(THREE)
    assert verdict.agreement.is_reordered if rejection is None else rejection in verdict.reason, verdict


@exhaustive
def test_a_glance_at_a_second_epoch_under_other_workers_is_not_counted_as_compared(work):
    stream = ME + "yield from range(first, 4000, stride)"
    vetting = Tuned(work, script(stream=stream, arguments="num_workers=1"), any_order=True).vetting
    assert vetting.verdict(THREE).agreement.epochs == 1
    assert "no second epoch was compared" in vetting.verdict(THREE | KEPT).reason


@exhaustive
def test_a_connection_that_each_worker_opens_anew_is_no_obstacle(work):
    parts = {
        "init": "self.pid, self.link = os.getpid(), socket.socket()",
        "fetch": "if self.pid != os.getpid():\n    self.pid, self.link = os.getpid(), socket.socket()\nreturn index",
    }
    assert isinstance(Tuned(work, script(**parts)).vetting.verdict(THREE), Accepted)


def test_an_edit_is_written_only_after_it_has_passed_its_test(work, monkeypatch):
    setup = "options = {}\nother = DataLoader(data, **options)"
    tuned = Tuned(work, script(setup=setup, arguments="**options"))
    before, edit = tuned.path.read_bytes(), Editor.apply

    def said_of(old, new):
        """What becomes of an edit that goes wrong in that way."""

        def wrongly(editor, settings):
            (fixed,) = edit(editor, settings)
            return [type(fixed)(fixed.path, before, fixed.after.replace(old, new))]

        monkeypatch.setattr(Editor, "apply", wrongly)
        said = tuned.apply(THREE)
        assert tuned.path.read_bytes() == before
        return said

    assert "the edited script failed" in said_of(b"batch_size=4,", b"batch_size=4, num_workers=0,")
    assert "would change the loader of train.py" in said_of(b"options = {}", b"options = {'num_workers': 3}")
    assert "LA401" in said_of(b"batch_size=4,", b"batch_size=4, collate_fn=lambda rows: rows,")
    tuned.path.write_bytes(before)
    assert "has changed since the first run began" in said_of(b"", b"")


@exhaustive
def test_workers_that_would_import_an_unguarded_script_are_not_tried(work):
    tuned = Tuned(work, script(top="multiprocessing.set_start_method('spawn', force=True)"))
    assert "__main__" in tuned.subject.missing_guard().remedy


@pytest.fixture
def faster_with_workers(monkeypatch):
    """Stands in for the clock."""

    def seconds(run, subject):
        return Estimate(1 / (1 + (run.plan.settings or {}).get("num_workers", 0)), 0.01)

    monkeypatch.setattr(trials, "_epoch_seconds", seconds)
    monkeypatch.setattr(trials, "_MOST_BATCHES", 8)
    monkeypatch.setattr(search.Search, "run", lambda self: [self._try({}, num_workers=count) for count in (2, 1)])
    monkeypatch.setattr(search.Search, "ceiling", 99)


@pytest.mark.slow
def test_a_stream_that_does_not_shard_gets_one_worker_and_the_reason_for_no_more(work, faster_with_workers):
    path = work.write("train.py", script(stream="yield from range(96)"))
    report, change = tune(script_request("train.py", replay=True, batches=20), Watch(30), SettingsFinder(), 600)
    assert change, render(report, "text")
    change.make(report, writes=True)
    assert "DataLoader(data, batch_size=4, num_workers=1)" in path.read_text(), report.messages
    assert load_report(work.write("report.json", render(report, "json").encode())) == report
    assert "Trials" in render(report, "html")
    tuning = json.loads(render(report, "json"))["loaders"][0]["tuning"]
    (refused,) = [each["rejected"] for each in tuning["trials"] if each["settings"].get("num_workers", 0) > 1]
    assert tuning["settings"] == ONE and "get_worker_info" in refused


@pytest.mark.parametrize("start", [["train.py"], ["-m", "train"]])
def test_python_runs_the_draft_and_the_file_stays(work, start):
    path = work.write("train.py", "print('on disk')\n")
    drafts = {str(path.resolve()): "print('draft', __name__)\n"}
    work.write("boot/sitecustomize.py", f"from loadaudit.runtime.drafts import *\nserve_drafts({drafts!r})\n")
    variables = {"PYTHONPATH": ":".join([str(work.folder / "boot"), *sys.path])}
    done = subprocess.run([sys.executable, *start], env=variables, capture_output=True, text=True, check=True)
    assert done.stdout == "draft __main__\n" and path.read_text() == "print('on disk')\n"
    assert not (work.folder / "__pycache__").exists()


@pytest.mark.parametrize(("step_ms", "batches"), [(20, 324), (500, 24)])
def test_the_comparison_takes_no_steps_for_an_epoch_that_the_budget_cannot_hold(step_ms, batches):
    assert checked_batches(300, is_stream=False, step_ms=step_ms, seconds=40) == batches
