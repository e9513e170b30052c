import itertools
import json
import pickle

import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler

from loadaudit import LoaderEvaluator
from loadaudit.runtime.timing import devices, replay, speedup
from tests.verify.simulated_gpu import Clock


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


class Slow:
    def __init__(self, clock, delays):
        self.clock, self.delays = clock, delays

    def __len__(self):
        return len(self.delays)

    def __iter__(self):
        for delay in self.delays:
            self.clock.now += delay
            yield [delay]


def compared(loader, step):
    runs = [LoaderEvaluator(loader, mode) for mode in ("log", "replay")]
    for run in runs:
        for _ in run:
            step()
    return LoaderEvaluator.compare(*runs)


@pytest.mark.parametrize(
    ("delays", "ratio", "verdict"),
    [
        ([0.03] * 100, 4, "input-bound"),
        ([0.001] * 100, 1.1, "not-input-bound"),
        ([0, 0, 0.075, 0, 0] * 40, 2.5, "input-bound"),
        ([5] + [0] * 99, 1, "not-input-bound"),
        ([0] * 50 + [0.5] + [0] * 49, 1.5, "inconclusive"),
    ],
)
def test_the_speedup_counts_rare_stalls_and_leaves_out_start_up(clock, delays, ratio, verdict):
    result = compared(Slow(clock, delays), lambda: setattr(clock, "now", clock.now + 0.01))
    assert (result["speedup"], result["verdict"]) == (pytest.approx(ratio, rel=0.03), verdict)
    assert result["speedup_interval"][0] < result["speedup"] < result["speedup_interval"][1]


@pytest.mark.parametrize(("loading", "ratio"), [(0.008, 1), (0.03, 3)])
def test_waiting_that_overlaps_device_work_is_no_stall(clock, loading, ratio):
    result = compared(Slow(clock, [loading] * 100), lambda: clock.launch(0.01))
    assert result["speedup"] == pytest.approx(ratio, rel=0.03)
    assert clock.synchronisations <= 4


def test_copying_costs_the_replayed_steps_nothing(clock, monkeypatch):
    def slow_copy(batch, copy_tensor):
        clock.now += 1
        return batch

    monkeypatch.setattr(replay, "copy_batch", slow_copy)
    result = compared(Slow(clock, [0] * 500), lambda: setattr(clock, "now", clock.now + 0.01))
    assert result["replay_ms"] == pytest.approx(10)


def test_workers_that_deliver_in_rounds_do_not_widen_the_interval():
    assert speedup.mean_step([0.01, 0.01, 0.01, 0.09] * 11 + [0.01], workers=4) == pytest.approx((0.03, 0.02))


def test_reads_only_what_it_caches_and_replays_an_endless_loader():
    numbers = itertools.count()
    evaluator = LoaderEvaluator(numbers, mode="replay", num_cached_batches=3, replay_batches=7)
    assert next(numbers) == 3 and evaluator.get_metrics()["cache_ready"]
    assert list(evaluator) == [0, 1, 2, 0, 1, 2, 0]


def test_the_cache_has_a_byte_limit():
    batches = (torch.zeros(1000, dtype=torch.uint8) for _ in range(99))
    assert LoaderEvaluator(batches, "replay", max_cache_bytes=3500).get_metrics()["cached_batches"] == 3


def test_the_byte_limit_holds_for_a_batch_that_can_be_called():
    class Graph:
        def __init__(self):
            self.x = torch.zeros(1000, dtype=torch.uint8)

        def __call__(self):
            pass

    evaluator = LoaderEvaluator((Graph() for _ in range(99)), "replay", max_cache_bytes=3500)
    assert evaluator.get_metrics()["cached_batches"] == 3


def test_asking_whether_a_batch_is_pinned_starts_no_gpu(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_pinned", lambda self: pytest.fail("this initialises CUDA up to torch 2.6"))
    assert replay.copy_batch(torch.ones(2)).tolist() == [1, 1]


def test_every_device_in_use_is_synchronised_and_no_other(monkeypatch):
    synchronised = []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "synchronize", synchronised.append)
    monkeypatch.setattr(torch._C, "_cuda_hasPrimaryContext", lambda index: index in (1, 3), raising=False)
    devices.synchronize()
    assert synchronised == [1, 3]


def test_a_step_that_edits_its_batch_corrupts_none():
    evaluator = LoaderEvaluator(DataLoader([{"x": 1.0, "y": 2}] * 400), mode="replay")
    sound = [batch.pop("y") == 2 and batch["x"].add_(1) == 2 for batch in evaluator]
    assert len(sound) == len(evaluator) == 400 and all(sound)


def test_a_copy_stays_pinned_and_leaves_a_views_storage_behind(monkeypatch):
    pinned = []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.Tensor, "is_pinned", lambda self: True)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda self: pinned.append(self) or self)
    (copy,) = replay.copy_batch([torch.zeros(10_000)[:2]])
    assert pinned[0] is copy and copy.untyped_storage().nbytes() == 8


def test_metrics_after_a_break_are_plain_json(clock, tmp_path, capsys):
    evaluator = LoaderEvaluator(Slow(clock, [0.5] * 9), metrics_file=tmp_path / "metrics.json")
    for number, _ in enumerate(evaluator):
        clock.now += 1
        if number == 2:
            break
    saved = json.loads((tmp_path / "metrics.json").read_text())
    assert saved == evaluator.get_metrics()
    assert (saved["total_batches"], saved["total_time"], saved["batch_times"]) == (3, 4.5, [0.5] * 3)
    evaluator.print_summary()
    assert "3 batches in 4.50 s" in capsys.readouterr().out


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="'Replay'"):
        LoaderEvaluator([1], mode="Replay")
    with pytest.raises(ValueError, match="log run first"):
        LoaderEvaluator.compare(LoaderEvaluator([1], "replay"), LoaderEvaluator([1]))


class Stateful(DataLoader):
    def state_dict(self):
        return {"size": self.batch_size}


def test_it_is_the_loader_that_it_wraps():
    loader = Stateful(range(8), batch_size=2)
    evaluator = LoaderEvaluator(loader)
    assert isinstance(evaluator, Stateful) and isinstance(evaluator, LoaderEvaluator)
    assert (evaluator.dataset, evaluator.sampler, evaluator.state_dict()) == (
        loader.dataset,
        loader.sampler,
        {"size": 2},
    )
    assert len(list(pickle.loads(pickle.dumps(evaluator)))) == 4
    assert LoaderEvaluator([1, 1]).count(1) == 2


@pytest.mark.parametrize("mode", ["log", "replay"])
@pytest.mark.exhaustive
def test_lightning_can_still_add_its_sampler(mode):
    data = pytest.importorskip("lightning.pytorch.utilities.data")
    evaluator = LoaderEvaluator(DataLoader(range(8), batch_size=2), mode)
    rebuilt = data._update_dataloader(evaluator, DistributedSampler(range(8), num_replicas=2, rank=1, shuffle=False))
    assert [batch.tolist() for batch in rebuilt] == [[1, 3], [5, 7]]
    assert evaluator.get_metrics()["total_batches"] == 2


def test_a_replayed_slice_keeps_its_strides():
    rows = torch.arange(66).view(2, 33)
    (replayed, *_) = LoaderEvaluator([rows[:, :-1]], mode="replay")
    assert replayed.stride() == (33, 1) and replayed.equal(rows[:, :-1]) and replayed.data_ptr() != rows.data_ptr()
