"""A patch, spelled in every way that real code spells it."""
import atexit
import contextlib
import functools
import importlib
import multiprocessing
import sys
from unittest import mock

import pytest
import torch
import torch as th
import torch.nn.functional as F
from torch import nn
from torch.utils import data
from torch.utils.data import dataloader as dl


def through_alias(fn):
    th.save = fn  # expect: LA101


def through_getattr(fn):
    getattr(torch.utils, "data").get_worker_info = fn  # expect: LA101


def through_dict(fn):
    data.__dict__["random_split"] = fn  # expect: LA101
    vars(F)["relu"] = fn  # expect: LA101
    nn.__dict__.update(Conv1d=fn)  # expect: LA101


def through_modules(fn, fake):
    sys.modules["torch.cuda"].is_available = fn  # expect: LA101
    sys.modules["torch.distributed"] = fake  # expect: LA101


def through_import_module(fn):
    module = importlib.import_module("torch.serialization")
    module.default_restore_location = fn  # expect: LA101


def through_loop(wrap):
    for cls in (nn.Conv2d, nn.Conv3d):
        cls.forward = wrap(cls.forward)  # expect: LA101


def _install(owner, name, value):
    setattr(owner, name, value)  # expect: LA101


def through_helper():
    _install(dl.DataLoader, "__len__", lambda self: 0)


def _wrap_class(cls):
    cls.step = functools.partial(cls.step)  # expect: LA101


_wrap_class(torch.optim.SGD)


def another_of_torchs_own():
    nn.LayerNorm = nn.Identity  # expect: LA101


def a_constant():
    data._utils.MP_STATUS_CHECK_INTERVAL = 100  # expect: LA101


def marked_once(fn):
    if not hasattr(torch, "_ours"):
        torch._ours = True  # ok
        torch._stock_einsum = torch.einsum  # ok
        torch.einsum = fn  # expect: LA101


def restores_something_else(fn):
    stock = torch.zeros
    torch.ones = fn  # expect: LA101
    try:
        fn()
    finally:
        torch.zeros = stock


def saved_too_late(fn):
    torch.arange = fn  # expect: LA101
    stock = torch.arange
    try:
        fn()
    finally:
        torch.arange = stock


def returns_early(fn, skip):
    stock = torch.empty
    torch.empty = fn  # expect: LA102
    if skip:
        return
    torch.empty = stock


def restored_on_ordinary_errors_only(fn):
    stock = torch.full
    torch.full = fn  # expect: LA102
    try:
        fn()
    except Exception:
        torch.full = stock
        raise
    torch.full = stock


def restored_on_every_error(fn):
    stock = torch.eye
    torch.eye = fn  # ok
    try:
        fn()
    except BaseException:
        torch.eye = stock
        raise
    torch.eye = stock


def many_in_a_table(wrap, work):
    saved = {name: getattr(torch, name) for name in ("rand", "randn")}
    try:
        for name, stock in saved.items():
            setattr(torch, name, wrap(stock))  # ok
        work()
    finally:
        for name, stock in saved.items():
            setattr(torch, name, stock)


def undone_at_exit(fn):
    atexit.register(setattr, torch, "cat", torch.cat)
    torch.cat = fn  # ok


def returns_its_undo(fn):
    stock = torch.stack
    torch.stack = fn  # ok

    def undo():
        torch.stack = stock

    return undo


@pytest.fixture
def no_seeding():
    stock = torch.seed
    torch.seed = int  # ok
    yield
    torch.seed = stock


def in_each_worker(worker_id):
    torch.from_numpy = torch.as_tensor  # ok


def in_a_child():
    torch.tril = torch.triu  # ok


def start(dataset):
    multiprocessing.Process(target=in_a_child).start()
    return data.DataLoader(dataset, worker_init_fn=in_each_worker)


def polyfills():
    if getattr(F, "mish", None) is None:
        F.mish = F.silu  # ok
    try:
        torch.vmap
    except AttributeError:
        torch.vmap = map  # ok


def settings():
    torch._dynamo.config.cache_size_limit = 64  # ok
    torch.utils.deterministic.fill_uninitialized_memory = False  # ok


def own_type_in_the_table(fn):
    class Boxes:
        pass

    data._utils.collate.default_collate_fn_map[Boxes] = fn  # ok


def shadowed(torch):
    torch.load = None  # ok


def stopped_without_finally(work):
    patcher = mock.patch.object(torch.cuda, "synchronize")
    patcher.start()  # expect: LA102
    work()
    patcher.stop()


@contextlib.contextmanager
def few_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(1)  # expect: LA102
    yield
    torch.set_num_threads(before)
