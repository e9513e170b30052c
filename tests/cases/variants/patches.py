"""Patches whose names suggest the opposite of what they do."""
import threading

import torch
from torch import nn


def restore_speed(fn):
    torch.argsort = fn  # expect: LA101


def first_half(fn):
    stock = torch.sort
    torch.sort = fn  # ok
    return stock


def second_half(stock):
    torch.sort = stock


def keep_on_torch(fn):
    torch.spare = torch.topk  # ok
    torch.topk = fn  # ok


def take_from_torch():
    torch.topk = torch.spare


def _swap(owner, fn):
    owner.extra_repr = fn  # expect: LA101


def _label(owner, text):
    owner.family = text  # ok


def through_helpers():
    _swap(nn.Linear, lambda self: "")
    _label(nn.Linear, "dense")


def _worker_loop(fn):
    torch.tril = fn  # expect: LA101


def _reseed(number):
    torch.manual_seed(number)  # expect: LA104


class Feeder(threading.Thread):
    def run(self):
        _reseed(1)


for layer in (nn.ReLU, nn.Tanh):
    layer.__preferred_init__ = nn.init.xavier_uniform_  # ok
    layer.__repr__ = object.__repr__  # expect: LA101


def rolled_back_on_failure(start):
    before = torch.get_num_threads()
    torch.set_num_threads(1)  # ok
    try:
        start()
    except Exception:
        torch.set_num_threads(before)
        raise


def with_fewer_effects(excluded, work):
    saved = torch.fx.node._side_effectful_functions.copy()
    try:
        torch.fx.node._side_effectful_functions -= excluded  # ok
        work()
    finally:
        torch.fx.node._side_effectful_functions.clear()
        torch.fx.node._side_effectful_functions.update(saved)


def with_more_handlers(extra, work):
    saved = list(torch.serialization._package_registry)
    torch.serialization._package_registry += extra  # expect: LA102
    work()
    torch.serialization._package_registry[:] = saved


def compiled_from(source, module, name):
    namespace = dict(vars(module))
    namespace.update(Sampler=torch.utils.data.Sampler)
    exec(source, namespace)
    function = namespace[name]
    function.__doc__ = source  # ok
    return function
