"""Whether a frame is inside a call that copies a tensor to a GPU. The call is native, so no frame of its own shows."""

from __future__ import annotations

import dis
import functools
import re
from types import CodeType, FrameType

_NAMES_A_DEVICE = re.compile(r"dev|cuda|xpu|gpu|rank", re.IGNORECASE)
_METHOD_LOADS = ("LOAD_METHOD", "LOAD_ATTR")
_CALLS = ("CALL", "CALL_KW", "CALL_METHOD", "CALL_FUNCTION", "CALL_FUNCTION_KW", "CALL_FUNCTION_EX")


def is_copying_to_device(frame: FrameType) -> bool:
    """`frame` is the innermost of its thread."""
    return frame.f_lasti in _copying_offsets(frame.f_code)


@functools.lru_cache(maxsize=256)
def _copying_offsets(code: CodeType) -> frozenset[int]:
    """The offsets from each `.cuda` or `.to` to the end of its call. A `.to` must name a device, not a type."""
    found: set[int] = set()
    start, names_a_device = None, False
    previous = ""
    for instruction in dis.get_instructions(code):
        # From Python 3.11, a frame may point into the cache that follows a call, so that counts too.
        if start is not None and previous in _CALLS:
            if names_a_device:
                found.update(range(start, instruction.offset))
            start = None
        previous = instruction.opname
        if instruction.opname in _METHOD_LOADS and instruction.argval in ("to", "cuda", "xpu"):
            start, names_a_device = instruction.offset, False
        names_a_device = names_a_device or bool(_NAMES_A_DEVICE.search(str(instruction.argval)))
    return frozenset(found)
