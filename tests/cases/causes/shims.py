"""Deliberate patches for another accelerator, installed once."""
import torch
from torch import nn

_installed = False


def _patch_tensors(shim):
    torch.Tensor.cuda = shim.move
    torch.Tensor.pin_memory = shim.pin
    torch.Tensor.to_accelerator = shim.move


def _patch_modules(shim):
    nn.Module.cuda = shim.move
    torch.cuda.is_available = shim.is_available


def install(shim):
    global _installed
    if _installed:
        return
    _installed = True
    _patch_tensors(shim)
    _patch_modules(shim)
