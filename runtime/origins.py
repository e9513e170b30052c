"""Whose code a frame runs."""

from __future__ import annotations

import contextlib
import os
import re
import traceback
from collections.abc import Iterable, Iterator
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

from .isolation.paths import real_path, source_file

USER, LIBRARY, TORCH, STDLIB, OURS = "user", "library", "torch", "stdlib", "ours"
_RUNTIME = os.path.dirname(real_path(__file__)) + os.sep
_STDLIB = os.path.dirname(real_path(os.__file__)) + os.sep
_ANY_STDLIB = re.compile(r"/lib(64)?/python3\.\d+t?/")
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/([^/]+)")
_PRINTED_FRAME = re.compile(r'File "(.+)", line (\d+),? in (.+)')
_KEPT = {USER: 6, LIBRARY: 2}
_START = real_path(os.getcwd())


class Frame(NamedTuple):
    path: str
    line: int
    function: str
    origin: str


Stack = tuple[Frame, ...]
"""Innermost first."""


@cache
def locate(filename: str) -> tuple[str, str]:
    """The real path of a code object's file, and its origin."""
    if filename.startswith("<") or (not filename.endswith((".py", ".pyw")) and not os.path.isfile(filename)):
        return filename, STDLIB
    path, is_generated = source_file(os.path.join(_START, filename))
    if is_generated:
        return path, TORCH
    if path.startswith(_RUNTIME):
        return path, OURS
    installed = _INSTALLED.match(path)
    if not installed and (path.startswith(_STDLIB) or _ANY_STDLIB.search(path)):
        return path, STDLIB
    package = installed[1] if installed else _installed_package(path)
    return path, USER if package is None else TORCH if package == "torch" else LIBRARY


def _installed_package(path: str) -> str | None:
    """Finds what `pip install --target` put outside site-packages."""
    folder, name = os.path.split(path)
    while folder != os.path.dirname(folder) and not (_START + os.sep).startswith(folder + os.sep):
        if _holds_distributions(folder):
            return name
        folder, name = os.path.split(folder)
    return None


@cache
def _holds_distributions(folder: str) -> bool:
    with contextlib.suppress(OSError):
        return any(name.endswith(".dist-info") for name in os.listdir(folder))
    return False


def frame_at(filename: str, line: int, function: str) -> Frame:
    path, origin = locate(filename)
    return Frame(path, line, function, origin)


def outward(frame: FrameType | None) -> Iterator[Frame]:
    """A forked worker's stack goes on into its parent's frames; those are left out."""
    while frame:
        code = frame.f_code
        if code.co_name == "_bootstrap" and code.co_filename.endswith("process.py"):
            return
        yield frame_at(code.co_filename, frame.f_lineno or code.co_firstlineno, code.co_name)
        frame = frame.f_back


def telling(frames: Iterable[Frame]) -> Stack:
    """The innermost few frames of the user's and of libraries."""
    room, kept = dict(_KEPT), []
    for frame in frames:
        if room.get(frame.origin):
            room[frame.origin] -= 1
            kept.append(frame)
    return tuple(kept)


def stack_of(frame: FrameType | None) -> Stack:
    return telling(outward(frame))


def is_through_torch(frame: FrameType | None) -> bool:
    """Whether torch, and not the user's code or a library, asked for what this frame does."""
    return next((each.origin for each in outward(frame) if each.origin not in (STDLIB, OURS)), TORCH) == TORCH


def printed_frames(text: str) -> list[Frame]:
    """The frames of a printed traceback, or of faulthandler's output, in the order printed."""
    return [frame_at(path, int(line), function) for path, line, function in _PRINTED_FRAME.findall(text)]


def message_of(error: BaseException, limit: int = 300) -> str:
    try:
        return str(error)[:limit]
    except Exception:
        return "(unprintable)"


def raised_through(error: BaseException) -> list[Frame]:
    """Outermost first."""
    walked = traceback.walk_tb(error.__traceback__)
    return [frame_at(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in walked]


def reports_dead_worker(error: BaseException) -> bool:
    """torch raises this from a signal handler, so in whatever code happens to be running."""
    return any(frame.path.endswith("_utils/signal_handling.py") for frame in raised_through(error)[-1:])


def describe_error(error: BaseException) -> dict[str, Any]:
    """An error from a worker carries that worker's traceback in its message."""
    shown = traceback.TracebackException.from_exception(error)
    shown.stack[:] = [
        each for each in shown.stack if locate(each.filename)[1] != OURS and "importlib" not in each.filename
    ]
    frames = [*raised_through(error), *printed_frames(message_of(error, 20_000))]
    return {"type": type(error).__name__, "stack": telling(reversed(frames)), "text": "".join(shown.format())[-6000:]}


def last_line_of(error: BaseException) -> str:
    text: str = describe_error(error)["text"]
    return text.strip().rpartition("\n")[2]
