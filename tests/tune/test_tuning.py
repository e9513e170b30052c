"""The search and its proof, on scripts whose best settings are known."""

import json

import pytest

from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.report.formats import render
from loadaudit.auditor.report.loading import load_report
from loadaudit.auditor.tune import trials
from loadaudit.auditor.tune.proof import checked_batches
from loadaudit.auditor.tune.tuning import tune
from loadaudit.auditor.verify.supervisor import Watch
from tests.verify.forked import script_request

SCRIPT = """
    import time, torch
    from torch.utils.data import DataLoader, Dataset, IterableDataset
    LEVEL = 0
    class Rows(Dataset):
        def __len__(self):
            return {length}
        def __getitem__(self, index):
            time.sleep({cost})
            return torch.tensor([float(index + LEVEL)])
    class Stream(IterableDataset):
        def __iter__(self):
            for index in range({length}):
                time.sleep({cost})
                yield torch.tensor([float(index)])
    class TwoShards(IterableDataset):
        def __iter__(self):
            me = torch.utils.data.get_worker_info()
            for shard in range(me.id, 2, me.num_workers):
                for index in range({length}):
                    time.sleep({cost})
                    yield torch.tensor([float(2 * index + shard)])
    def connect(worker):
        time.sleep(0.15)
    model, loader = torch.nn.Linear(1, 1), DataLoader({arguments})
    for epoch in range({epochs}):
        {each_epoch}
        for batch in loader:
            model(batch).sum().backward()
            time.sleep(0.005)
    """


@pytest.fixture
def tuned(work, monkeypatch):
    monkeypatch.setattr(trials, "_SECONDS", 0.2)

    def run(arguments, length=2000, cost=0.02, epochs=1, each_epoch="pass"):
        work.write("train.py", SCRIPT.format(**locals()))
        report, _ = tune(script_request("train.py", replay=True, batches=20), Watch(30), SettingsFinder(), 200)
        assert load_report(work.write("report.json", render(report, "json").encode())) == report
        assert "Trials" in render(report, "html")
        return json.loads(render(report, "json"))["loaders"][0]["tuning"]

    return run


def test_a_stream_that_does_not_shard_gets_one_worker_and_the_reason_for_no_more(tuned):
    tuning = tuned("Stream()", cost=0.01)
    assert tuning["settings"] == {"num_workers": 1} and tuning["speedup_interval"][0] > 1, tuning
    refused = [each["rejected"] for each in tuning["trials"] if each["settings"].get("num_workers", 0) > 1]
    assert refused and all("get_worker_info" in each for each in refused)


@pytest.mark.exhaustive
def test_no_worker_is_offered_that_would_get_no_shard(tuned):
    tuning = tuned("TwoShards(), num_workers=1", length=50, cost=0.025)
    assert tuning["settings"] == {"num_workers": 2}, tuning


@pytest.mark.parametrize(("each_epoch", "keeps"), [("pass", True), ("LEVEL = 100 * epoch", False)])
def test_workers_are_kept_only_if_they_would_give_the_same_data(tuned, each_epoch, keeps):
    tuning = tuned("Rows(), num_workers=1, worker_init_fn=connect", 8, 0, epochs=99, each_epoch=each_epoch)
    assert tuning["settings"].get("persistent_workers", False) is keeps, tuning
    assert keeps or any("LEVEL" in (each["rejected"] or "") for each in tuning["trials"]), tuning


@pytest.mark.parametrize(("step_ms", "persistent", "batches"), [(20, False, 324), (500, False, 24), (500, True, 324)])
def test_the_proof_leaves_out_a_second_epoch_that_the_budget_cannot_hold(step_ms, persistent, batches):
    assert checked_batches(300, is_stream=False, step_ms=step_ms, seconds=40, must_span=persistent) == batches
