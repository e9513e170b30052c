"""Which stage of a pipeline a stack is in, in the user's own terms."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType, FunctionType
from typing import Any

from ..events.timing import PipelineStage
from ..inspection.bytecode import definition_of, lines_of
from ..inspection.reach import Held, attributes_of, is_a, is_generator, reachable
from ..origins import LIBRARY, OURS, TORCH, USER, Frame, frame_at, locate
from ..state.footprint import Footprint
from ..tracing.tracer import address
from .device_copies import is_copying_to_device
from .devices import uses_gpu
from .frame_variables import FrameVariables

READING, DECODING, COLLATING = (PipelineStage(name) for name in ("reading", "decoding", "collating"))
SENDING, PINNING = PipelineStage("sending between processes"), PipelineStage("pinning")
COPYING = PipelineStage("copying to the device")
_READS_IN = re.compile(
    r"/(socket|ssl|tarfile|zipfile|pathlib|_local)\.py$|/(http|urllib3?|requests|botocore|fsspec|h5py|zarr|lmdb|pyarrow|"
    r"zipfile|sqlite3)/|/numpy/lib/_?(npyio|format)"
)
_DECODES_IN = re.compile(
    r"/PIL/(ImageFile|\w+ImagePlugin)\.py$|/(soundfile|gzip|pickle|serialization)\.py$|"
    r"/(torchvision/io|torchaudio|torchcodec|decord|av|imageio|json|tifffile|nibabel|pydicom)/"
)
_READING_CALLS = {"open", "read", "readinto", "readline", "pread", "fromfile", "read_bytes", "read_text", "read_file"}
_DECODING_CALLS = {"imread", "imdecode", "decode_image", "decode_jpeg", "decode_png", "loads"}
_ENTRIES = ("__getitem__", "__getitems__", "__iter__", "__next__", "<listcomp>", "<genexpr>", "fetch")
_DRAWS = re.compile(
    r"(^|_)rand|^(uniform|normal|gauss|bernoulli|poisson|multinomial|beta|choices?|sample|shuffle|permutation)_?$|dropout",
    re.IGNORECASE,
)
_MAX_STEPS = 64
_GENERATOR = 0x20  # inspect.CO_GENERATOR; that module is slow to import.

Nesting = tuple[PipelineStage, ...]
"""A stage, after the steps that it runs inside. Only the source can show which of them the user wrote."""


class Stages:
    def __init__(self) -> None:
        self._steps: dict[int, PipelineStage] = {}
        self._functions: dict[int, PipelineStage] = {}
        self._explored: set[int] = set()
        self.variables = FrameVariables()

    def stages_of(self, frames: Sequence[FrameType]) -> tuple[Nesting, Nesting]:
        """If the thread waits, and if it works. `frames` are outermost first."""
        if frames and uses_gpu() and is_copying_to_device(frames[-1]):
            return (COPYING,), (COPYING,)
        frames = [each for each in frames if locate(each.f_code.co_filename)[1] != OURS]
        # What lies above the fetch, such as a wrapper of the worker's loop, is on every stack.
        frames = frames[next((position for position, each in enumerate(frames) if _is_fetch(each)), 0) :]
        self._explore(frames)
        steps: list[PipelineStage] = []
        depth, collates = 0, False
        for position, frame in enumerate(frames):
            found = self._step_in(frame)
            if found and not _is_machinery(found, steps):
                steps, depth = list(dict.fromkeys([*steps, found])), position
            if _is_fetch(frame) and "collate_fn" in _names_on_line(frame):
                collates, depth = True, position
            elif frame.f_code.co_name == "pin_memory" and locate(frame.f_code.co_filename)[1] == TORCH:
                return (PINNING,), (PINNING,)
        if not any(each.pipeline for each in steps):
            step = COLLATING if collates else _input_stage(frames[depth:])
            steps = [step] if step else steps
        if steps:
            return tuple(steps), tuple(steps)
        return (_own_code(frames, on_cpu=False),), (_own_code(frames, on_cpu=True),)

    def _explore(self, frames: Sequence[FrameType]) -> None:
        fetch = next((each for each in frames if _is_fetch(each)), None)
        for frame in [fetch] if fetch else frames[:2]:
            own = self.variables.of(frame)
            if (key := address(own["self"].dataset) if fetch else address(frame.f_code)) not in self._explored:
                self._explored.add(key)
                roots = {"dataset": own["self"].dataset, "collate_fn": own["self"].collate_fn} if fetch else dict(own)
                for held in reachable(roots):
                    for value, stage in _steps_of(held):
                        self._add(value, stage)

    def _add(self, value: Any, stage: PipelineStage) -> None:
        table, key = (self._functions, value.__code__) if type(value) is FunctionType else (self._steps, value)
        if stage.pipeline or address(key) not in table:
            table[address(key)] = self._steps[address(value)] = stage

    def _step_in(self, frame: FrameType) -> PipelineStage | None:
        """The step that the frame calls now, or else the one that it is the code of."""
        code, names = frame.f_code, _names_on_line(frame)
        variables = self.variables.of(frame) if self._steps else {}
        called = (variables.get(name) for name in names if name != "self")
        own = variables.get("self") if code.co_name in ("__call__", "forward", "_call_impl") else None
        steps = (self._steps.get(address(each)) for each in (*called, own))
        return next(filter(None, steps), None) or self._functions.get(address(code))


def _is_machinery(step: PipelineStage, around: list[PipelineStage]) -> bool:
    """Whether it is only what a library's step keeps in an attribute to do its work."""
    is_users = step.defined is not None and step.defined.origin == USER
    return not step.pipeline and not is_users and any(each.pipeline for each in around)


def _may_draw(step: Any) -> bool:
    footprint = Footprint({"step": step})
    has_generator = any(is_generator(slot.read()) for slot in footprint.slots.values())
    return has_generator or not footprint.is_whole or any(map(_DRAWS.search, (_name_of(step), *footprint.names)))


def _steps_of(held: Held) -> Iterator[tuple[Any, PipelineStage]]:
    value = held.value
    if is_a(value, "torch.nn", "Sequential") or is_a(value, "torch.nn", "ModuleList"):
        value = list(attributes_of(value)["_modules"].values())
    # A copy, since the program's threads go on and may change the list.
    steps = tuple(value[: _MAX_STEPS + 1]) if type(value) in (list, tuple) else ()
    if 0 < len(steps) <= _MAX_STEPS and all(map(_is_step, steps)):
        names = tuple(map(_name_of, steps))
        is_deterministic = True
        for position, each in enumerate(steps):
            is_deterministic = is_deterministic and not _may_draw(each)
            yield each, PipelineStage(names[position], names, position, definition_of(each), is_deterministic)
    elif _is_step(value) and held.path.endswith(f".{held.attribute}") and not hasattr(type(value), "__getitem__"):
        yield value, PipelineStage(_name_of(value), (), 0, definition_of(value))


def _is_step(value: object) -> bool:
    return callable(value) and not isinstance(value, type)


def _name_of(step: Any) -> str:
    step = step.func if type(step) is functools.partial else step
    name = getattr(step, "__name__", None) if type(step).__module__ in ("builtins", "numpy") else None
    return (name if isinstance(name, str) else type(step).__name__).strip("<>")


def _is_fetch(frame: FrameType) -> bool:
    return frame.f_code.co_name == "fetch" and frame.f_code.co_filename.endswith("_utils/fetch.py")


_lines: dict[int, tuple[CodeType, dict[int, set[str]]]] = {}


def _names_on_line(frame: FrameType) -> set[str]:
    code = frame.f_code
    if address(code) not in _lines:
        _lines[address(code)] = code, {number: line.names for number, line in lines_of(code).items()}
    return _lines[address(code)][1].get(frame.f_lineno, set())


def _input_stage(frames: Sequence[FrameType]) -> PipelineStage | None:
    """A decoder reads its own file, so the innermost sign counts."""
    for frame in reversed(frames):
        path, origin = locate(frame.f_code.co_filename)
        names = _names_on_line(frame) if frame is frames[-1] else set()
        if origin != USER and _READS_IN.search(path):
            return READING
        if names & _DECODING_CALLS:
            return DECODING
        if names & _READING_CALLS and "decode" not in names:
            return READING
        if origin != USER and (_DECODES_IN.search(path) or (path.endswith("PIL/Image.py") and _opens(frames))):
            return DECODING
    return None


def _opens(frames: Sequence[FrameType]) -> bool:
    first = next(each for each in frames if each.f_code.co_filename.endswith("PIL/Image.py"))
    return first.f_code.co_name in ("open", "convert", "load")


def _own_code(frames: Sequence[FrameType], on_cpu: bool) -> PipelineStage:
    """The function that the dataset calls, or else the dataset itself."""
    for origin in (USER, LIBRARY, TORCH):
        own = [each.f_code for each in frames if locate(each.f_code.co_filename)[1] == origin]
        called = (code for code in own if origin == USER and code is not frames[0].f_code)
        helpers = [code for code in called if code.co_name not in _ENTRIES]
        # The generators of a stream only pass samples on, all but the innermost.
        helper = next((code for code in helpers if not code.co_flags & _GENERATOR), helpers[-1] if helpers else None)
        if not helper and own and not on_cpu:
            return READING
        if code := helper or next((code for code in reversed(own) if code.co_name[0] != "<"), None):
            name = code.co_name if helper else getattr(code, "co_qualname", code.co_name)
            written = frame_at(code.co_filename, code.co_firstlineno, code.co_name) if origin == USER else None
            return PipelineStage(name, (), 0, written)
    return READING


def transfer_stage(stack: Sequence[Frame]) -> PipelineStage | None:
    """For the threads that move finished batches."""
    functions = {frame.function for frame in stack}
    if {"pin_memory", "_pin_memory_loop"} <= functions:
        return PINNING
    is_receiving = "_try_get_data" in functions or "_pin_memory_loop" in functions
    if is_receiving and any(name.startswith("rebuild_") for name in functions):
        return SENDING
    return SENDING if "_feed" in functions and "dumps" in functions else None
