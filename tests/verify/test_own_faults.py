"""A fault in any part of ours reaches the report as ours, blames no loader, and clears nothing that rests on it."""

import json

import pytest
from torch.utils.data import dataloader

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.formats import FORMATS, render
from loadaudit.auditor.report.loading import load_report
from loadaudit.auditor.verify import join, loader_samples, loaders
from loadaudit.auditor.verify.accounts import loader_accounts
from loadaudit.auditor.verify.judges import growth
from loadaudit.auditor.verify.judges.registry import CHECKS
from loadaudit.runtime.drivers.scenarios import Scenarios
from loadaudit.runtime.dry_run import indices, mutation, pickling, tasks
from loadaudit.runtime.events.run import ChecksRan
from loadaudit.runtime.families import fetching
from loadaudit.runtime.families.iterations import Iterations
from loadaudit.runtime.probes.probe_set import ProbeSet
from loadaudit.runtime.probes.registry import PROBES
from loadaudit.runtime.samples.recorder import Recorder
from loadaudit.runtime.scan import reader
from loadaudit.runtime.timing.profiler import StackProfiler
from tests.support import ROOT
from tests.verify.forked import verify_factory

pytestmark = pytest.mark.slow

SOURCE = """
    import torch
    from torch.utils.data import DataLoader, IterableDataset, get_worker_info
    def indexed():
        return DataLoader(torch.arange(96.0)[:, None], batch_size=4, num_workers=1)
    class Rows(IterableDataset):
        def __iter__(self):
            worker = get_worker_info()
            for row in range(worker.id, 96, worker.num_workers):
                yield torch.full((2,), float(row))
    def stream():
        return DataLoader(Rows(), batch_size=4, num_workers=1)
    """


def fail(*arguments, **named):
    raise ZeroDivisionError("injected")


# An error counts as ours by the file that raises it.
fail.__code__ = fail.__code__.replace(co_filename=str(ROOT / "runtime" / "injected.py"))
FAULTS = [
    ("Ledger", Recorder, "add", "indexed", "duplicate-samples"),
    ("hooks", Iterations, "_begin", "indexed", "lost-samples"),
    ("hooks", fetching.Fetching, "_begin_reading", "indexed", "duplicate-samples"),
    ("tracer", ProbeSet, "_user_called", "stream", "swallowed-exception"),
    ("driver", Scenarios, "_outlive", "indexed", "stream-leak"),
    ("dry run", tasks.DryRun, "run", "indexed", "mutated-samples"),
    ("pickling", pickling, "try_pickling", "indexed", "unpicklable"),
    ("mutation", mutation, "find_drift", "indexed", "mutated-samples"),
    ("sampler", indices, "ask_sampler", "indexed", "lost-samples"),
    ("one-reader", tasks.DryRun, "_read_stream_alone", "stream", "lost-samples"),
    ("fixed-seed", tasks.DryRun, "_read_share_with_fixed_seed", "stream", "duplicate-samples"),
    ("two-workers", tasks.DryRun, "_read_as_one_of_two", "stream", None),
    ("duplicate-samples", loader_accounts, "judge_process", "indexed", "duplicate-samples"),
    ("stream-leak", growth, "snapshot_series", "indexed", "stream-leak"),
    ("summary", loaders, "hot_lines", "indexed", None),
    ("account", loader_samples, "account_from", "indexed", None),
]


@pytest.fixture(autouse=True)
def source(work):
    work.write("rows.py", SOURCE)


def assert_is_ours(outcome, part, check=None):
    assert part in [each["part"] for each in outcome.report["own_faults"]], outcome.text
    assert "INTERNAL ERROR" in outcome.text and not outcome.measured, outcome.text
    if check:
        assert outcome.report["loaders"][0]["outcomes"][check]["outcome"] == "undecided", outcome.text


@pytest.mark.parametrize(("part", "owner", "name", "target", "check"), FAULTS, ids=[each[0] for each in FAULTS])
@pytest.mark.exhaustive
def test_each_part(monkeypatch, part, owner, name, target, check):
    monkeypatch.setattr(owner, name, fail)
    assert_is_ours(verify_factory(f"rows.py:{target}", expects_faults=True), part, check)


def test_each_probe(monkeypatch):
    for probe in PROBES.values():
        monkeypatch.setattr(probe, "received", fail)
    outcome = verify_factory("rows.py:indexed", expects_faults=True)
    used = {each for check in CHECKS for each in check.uses} & PROBES.keys()
    assert {each["part"] for each in outcome.report["own_faults"]} == used | {"Mixtures", "Chance"}
    assert PROBES.keys() - used == {"Fingerprints", "Previews", "Mixtures", "Chance"}
    assert outcome.report["loaders"][0]["feed"] is None
    outcomes = outcome.report["loaders"][0]["outcomes"]
    assert {outcomes[check.name]["outcome"] for check in CHECKS if used.intersection(check.uses)} == {"undecided"}


@pytest.mark.parametrize("name", ["_next_index", "_reset"])
def test_a_private_name_that_torch_has_dropped(monkeypatch, work, name):
    """It is moved to the subclass, so torch itself still works."""
    method = getattr(dataloader._BaseDataLoaderIter, name)
    monkeypatch.setattr(dataloader._SingleProcessDataLoaderIter, name, method, raising=False)
    monkeypatch.delattr(dataloader._BaseDataLoaderIter, name)
    work.write("rows.py", SOURCE.replace("num_workers=1", "num_workers=0"))
    assert_is_ours(verify_factory("rows.py:indexed", expects_faults=True), "hooks", "duplicate-samples")


def test_the_profiler(monkeypatch):
    monkeypatch.setattr(StackProfiler, "_sample", fail)
    assert_is_ours(verify_factory("rows.py:indexed", timed=True, expects_faults=True), "profiler")


def test_the_scan(monkeypatch):
    monkeypatch.setattr(reader, "inspect_sample", fail)
    assert_is_ours(verify_factory("rows.py:indexed", scans=True, expects_faults=True), "scan", "bad-samples")


def test_an_event_that_does_not_fit_its_class(monkeypatch):
    monkeypatch.setattr(ProbeSet, "attest", lambda self, batches: ChecksRan("many"))
    assert_is_ours(verify_factory("rows.py:indexed", expects_faults=True), "events", "stream-leak")


def test_a_fault_before_any_loader_is_seen(monkeypatch):
    monkeypatch.setattr("loadaudit.runtime.drivers.factory_loader.describe", fail)
    with pytest.raises(Refusal, match="loadaudit itself failed"):
        verify_factory("rows.py:indexed", timed=True)


def test_findings_that_cannot_be_joined_fail_the_run(monkeypatch):
    monkeypatch.setattr(join.Recording, "times_run", fail)
    monkeypatch.setattr("loadaudit.auditor.verify.sources.Sources.user_findings", fail)
    assert verify_factory("rows.py:indexed", expects_faults=True).code == 2


def test_every_format_shows_it_and_the_questions(monkeypatch, work):
    monkeypatch.setattr(Recorder, "add", fail)
    saved = work.write("report.json", json.dumps(verify_factory("rows.py:indexed", expects_faults=True).report))
    for name in FORMATS:
        text = render(load_report(str(saved)), name)
        assert "injected" in text and "Every sample once" in text, name
