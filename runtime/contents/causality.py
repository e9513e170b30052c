"""Whether a model's outputs look ahead, shown by one gradient, whatever its masks and layers are called."""

from __future__ import annotations

import sys
from typing import Any


def is_causal(scores: Any, embedded: Any) -> bool | None:
    """Whether the scores in the middle of the first row depend on no later token. None where that cannot be tested.

    `scores` are what the loss got, with the classes on their second axis. `embedded` is rows by positions by features.
    """
    torch, (rows, width) = sys.modules["torch"], embedded.shape[:2]
    if not (scores.requires_grad and embedded.requires_grad) or _gathers_in_backward(torch):
        return None
    middle = width // 2
    chosen = scores[middle] if scores.ndim == 2 else scores[0, :, middle]
    try:
        # The parameters' own gradients stay as they are, and so does the graph.
        (gradient,) = torch.autograd.grad(chosen.float().square().sum(), embedded, retain_graph=True, allow_unused=True)
    except RuntimeError:  # As under reentrant activation checkpointing.
        return None
    if gradient is None:
        return None
    depends = (gradient != 0).any(dim=-1)
    if not depends.any():
        return None
    # Where time is the first axis, the later tokens are those of the other rows.
    return not (depends[0, middle + 1 :].any() or (rows > 1 and depends[1:].any()))


def _gathers_in_backward(torch: Any) -> bool:
    """A sharded model talks to the other ranks in any backward pass."""
    return any(name.startswith("torch.distributed.fsdp") for name in sys.modules) and torch.distributed.is_initialized()
