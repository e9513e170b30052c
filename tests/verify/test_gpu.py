"""What differs on a GPU, with none: its clock, its memory, the copy to it, and a fork that cannot use it."""

import sys
from types import SimpleNamespace

import pytest
import torch

from loadaudit.runtime.drivers import world
from loadaudit.runtime.timing import devices, replay
from loadaudit.runtime.timing.device_copies import is_copying_to_device
from loadaudit.runtime.timing.stopwatch import Stopwatch
from tests.verify.forked import verify_script
from tests.verify.simulated_gpu import Clock


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def timed_steps(clock, load, step, own_work=0):
    """The seconds of each steady step, in a window of five."""
    clock.launch(3)  # What the window before has left in the queue.
    stopwatch = Stopwatch()
    stopwatch.begin(warm_up=0)
    for _ in range(5):
        stopwatch.request()
        load()
        clock.work(own_work)
        stopwatch.leave_out(own_work)
        stopwatch.deliver()
        step()
    stopwatch.finish_step()
    stopwatch.pause()
    return [each.seconds for each in stopwatch.steps]


@pytest.mark.parametrize("launch", [Clock.launch, Clock.launch_on_another_stream])
@pytest.mark.parametrize(("loading", "seconds"), [(0.16, 0.16), (0.04, 0.1), (0, 0.1)])
def test_a_short_window_takes_the_slower_of_loading_and_the_kernel(clock, launch, loading, seconds):
    steps = timed_steps(clock, lambda: clock.work(loading), lambda: launch(clock, 0.1))
    assert steps == pytest.approx([seconds] * 4)


@pytest.mark.parametrize(("loading", "seconds"), [(0.16, 0.16), (0.04, 0.1)])
def test_our_own_work_is_left_out_only_where_it_delayed_the_device(clock, loading, seconds):
    steps = timed_steps(clock, lambda: clock.work(loading), lambda: clock.launch(0.1), own_work=0.02)
    assert steps == pytest.approx([seconds] * 4)


def test_a_blocking_copy_makes_the_host_and_the_device_take_turns(clock):
    def step():
        clock.work(0.03)
        clock.launch(0.07)

    assert timed_steps(clock, clock.wait_for_queue, step) == pytest.approx([0.1] * 4)


class Spy:
    """Notes whether the frame that called it seemed to be copying."""

    def __init__(self):
        self.seen = []

    def to(self, *args, **kwargs):
        self.seen.append(is_copying_to_device(sys._getframe(1)))
        return self

    cuda = decode = to


@pytest.mark.parametrize(
    ("source", "seen"),
    [
        ("x.cuda()", [True]),
        ("x.to('cuda:1', non_blocking=True)", [True]),
        ("x.to(\n    device=target,\n)", [True]),
        ("x.decode().to(device).decode()", [False, True, False]),
        ("x.to(torch.device(str(x.decode())[:0] + 'cuda'))", [False, True]),
        ("x.to(torch.float32)", [False]),
        ("x.to(torch.float32).to(device)", [False, True]),
    ],
)
def test_only_the_call_that_copies_to_a_device_counts_as_copying(source, seen):
    spy = Spy()
    exec(source, {"x": spy, "torch": torch, "device": 0, "target": 0})
    assert spy.seen == seen


BLOCKING_COPY = """
import time
import torch
from torch.utils.data import DataLoader
import loadaudit.runtime.timing.stages

loadaudit.runtime.timing.stages.uses_gpu = lambda: True

class Rows:
    to = staticmethod(time.sleep)

def collate(rows, device=0.03):
    Rows.to(device)
    return torch.tensor(rows)

weight = torch.ones(1, requires_grad=True)
for batch in DataLoader(range(4000), collate_fn=collate):
    weight.sum().backward()
"""


def test_a_wait_for_the_copy_is_not_put_down_to_reading(work):
    work.write("train.py", BLOCKING_COPY)
    outcome = verify_script("train.py", replay=True, batches=20)
    loader = outcome.report["loaders"][0]
    assert loader["stages"][0]["name"] == "copying to the device", outcome.text
    assert "non_blocking=True" in loader["next_step"] and "workers" not in loader["next_step"]
    assert "the step waits for the copy to the device" in outcome.text


class OnCard(torch.Tensor):
    """Says that it is on a GPU."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    device = torch.device("cuda", 0)

    def detach(self):
        return super().detach().as_subclass(OnCard)


@pytest.fixture
def card(monkeypatch):
    card = SimpleNamespace(spare=0, copies=0)

    def to(tensor, device):
        card.copies += device != "cpu"
        return tensor.clone().as_subclass(torch.Tensor if device == "cpu" else OnCard)

    monkeypatch.setattr(torch.Tensor, "to", to)
    monkeypatch.setattr(replay, "uses_gpu", lambda: True)
    monkeypatch.setattr(replay, "spare_bytes", lambda device: card.spare)
    return card


def cache_of_batches_on_card():
    cache = replay.ReplayCache()
    for number in range(10):
        cache.add({"x": torch.full([1000], number, dtype=torch.uint8).as_subclass(OnCard)})
    return cache


@pytest.mark.parametrize(("spare", "copies"), [(0, 1), (12_000, 3), (10**9, 10)])
def test_replay_puts_on_a_card_only_what_fits_and_still_fills_its_round(card, spare, copies):
    card.spare = spare
    cache = cache_of_batches_on_card()
    assert not any(devices.is_on_gpu(kept.batch["x"]) for kept in cache.batches)
    cache.make_copies(10)
    served = [cache.take().pop("x") for _ in range(10) if cache.has_copy()]
    assert [int(tensor[0]) for tensor in served] == [number % copies for number in range(10)]
    assert all(map(devices.is_on_gpu, served)) and card.copies == copies


def test_a_tensor_that_the_step_wrote_to_is_never_served_again(card):
    cache, served = cache_of_batches_on_card(), []
    for number in range(10):
        if not cache.has_copy():
            cache.make_copies(10 - number)
        served.append(int(cache.take()["x"].add_(100)[0]))
    assert served == list(range(100, 110))


@pytest.mark.parametrize(("fraction", "spare"), [(1.0, 400), (0.7, 200), (0.4, 0)])
def test_spare_memory_is_what_the_peak_and_other_processes_leave(monkeypatch, fraction, spare):
    figures = {
        "mem_get_info": lambda number: (600, 1000),
        "memory_reserved": lambda number: 300,
        "max_memory_reserved": lambda number: 500,
        "get_per_process_memory_fraction": lambda number: fraction,
    }
    monkeypatch.setattr(torch, "cuda", SimpleNamespace(**figures))
    assert devices.spare_bytes(torch.device("cuda", 0)) == spare


def test_ranks_that_outnumber_the_cards_share_them():
    chosen = []
    cuda = SimpleNamespace(set_device=chosen.append, device_count=lambda: 2, _get_device_index=int)
    world._share_cards(cuda)
    for rank in range(5):
        cuda.set_device(rank)
    assert chosen == [0, 1, 0, 1, 0]


RANKS = """
import os
from torch.distributed import init_process_group
from torch.utils.data import DataLoader, DistributedSampler

assert os.environ["CUDA_VISIBLE_DEVICES"] == "3"
if os.environ["WORLD_SIZE"] != "1":
    init_process_group("nccl")

def make():
    return DataLoader(range(24), batch_size=2, sampler=DistributedSampler(range(24)))
"""


@pytest.mark.slow
def test_ranks_see_the_gpu_and_get_gloo_where_they_ask_for_nccl(work):
    work.write("data.py", RANKS)
    outcome = work.verify("data.py:make", "--ranks", "2", CUDA_VISIBLE_DEVICES="3")
    assert outcome.code == 0 and "2 of 2 ranks" in outcome.text, outcome.text
