"""Whether a tensor's values may be looked at."""

from __future__ import annotations

import sys
from typing import Any


def can_be_read(tensor: Any) -> bool:
    """It is dense, it has values, and reading them here disturbs nothing."""
    torch = sys.modules["torch"]
    # Such a subclass may be a compiler's stand-in, or a DTensor, which calls on other ranks.
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return False
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_meta or tensor.is_quantized:
        return False
    if torch._is_functional_tensor(tensor) or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return False
    # A copy to the host would spoil a CUDA graph that is being captured.
    return not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())
