"""Whether a frame is inside a call that copies a tensor to a GPU. The call is native, so no frame of its own shows."""

from __future__ import annotations

import dis
import functools
import re
from types import CodeType, FrameType

_NAMES_A_DEVICE = re.compile(r"dev|cuda|xpu|gpu|rank", re.IGNORECASE)
_METHODS = ("to", "cuda", "xpu")
_LOADS = ("LOAD_METHOD", "LOAD_ATTR")


def is_copying_to_device(frame: FrameType) -> bool:
    """`frame` is the innermost of its thread."""
    return frame.f_lasti in _copying_offsets(frame.f_code)


@functools.lru_cache(maxsize=256)
def _copying_offsets(code: CodeType) -> frozenset[int]:
    """Those of each call of `.cuda` or `.to`. A `.to` must name a device, and not only a type."""
    instructions = list(dis.get_instructions(code))
    found: set[int] = set()
    for first, load in enumerate(instructions):
        if load.opname not in _LOADS or load.argval not in _METHODS:
            continue
        if (call := _call_of(instructions, first)) is None:
            continue
        if any(_NAMES_A_DEVICE.search(_text_of(each, code)) for each in instructions[first:call]):
            # A frame may point into the cache after a call, or on Python 3.11 at the PRECALL before it.
            start = call - 1 if instructions[call - 1].opname == "PRECALL" else call
            found.update(range(instructions[start].offset, instructions[call + 1].offset))
    return frozenset(found)


def _call_of(instructions: list[dis.Instruction], load: int) -> int | None:
    """The position of the instruction that calls a loaded attribute. None if none does, or an argument branches."""
    if instructions[load + 1].opname in _LOADS:  # As in `torch.cuda.synchronize()`.
        return None
    depth = _stack_effect(instructions[load])
    for position in range(load + 1, len(instructions)):
        name = instructions[position].opname
        depth += _stack_effect(instructions[position])
        if depth <= 0 or "JUMP" in name:
            return position if name.startswith("CALL") else None
    return None


def _stack_effect(instruction: dis.Instruction) -> int:
    return dis.stack_effect(instruction.opcode, instruction.arg)


def _text_of(instruction: dis.Instruction, code: CodeType) -> str:
    if instruction.opname == "KW_NAMES":  # Python 3.11 does not look these up.
        return str(code.co_consts[instruction.arg or 0])
    return str(instruction.argval)
