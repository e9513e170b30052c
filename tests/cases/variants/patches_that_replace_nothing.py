"""Names that torch does not have, and writes that reach only an instance."""
import inspect

import torch


def adds(helper):
    torch.Tensor.to_my_device = helper  # ok
    torch.nn.Module.summary = helper  # ok
    torch.my_backend = helper  # ok


def replaces(helper):
    torch.Tensor.cuda = helper  # expect: LA101


def replaces_what_another_release_has(wrap):
    torch.newer_op = wrap(torch.newer_op)  # expect: LA101


def _quieten(what, helper):
    if inspect.isclass(what):
        return what
    what.forward = helper  # ok
    return what


def _trace(what, helper):
    if isinstance(what, type):
        what.forward = helper  # expect: LA101


def build(helper):
    _quieten(torch.nn.Linear, helper)
    _trace(torch.nn.Conv2d, helper)
