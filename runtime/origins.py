"""Whose code a frame runs."""

from __future__ import annotations

import contextlib
import os
import re
import traceback
from collections.abc import Iterable, Iterator
from functools import cache
from types import FrameType
from typing import NamedTuple

from .isolation.paths import real_path, source_file

USER, LIBRARY, TORCH, STDLIB, OURS = "user", "library", "torch", "stdlib", "ours"
_PACKAGE = os.path.dirname(os.path.dirname(real_path(__file__)))
_OURS = tuple(os.path.join(_PACKAGE, name, "") for name in ("runtime", "auditor", "rules"))
_STDLIB = os.path.dirname(real_path(os.__file__)) + os.sep
_ANY_STDLIB = re.compile(r"/lib(64)?/python3\.\d+t?/")
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/([^/]+)")
_PRINTED_FRAME = re.compile(r'File "(.+)", line (\d+),? in (.+)')
_FORKED_AT = {"_bootstrap": "process.py", "become": "verify/launch.py"}
_TOOLBOX = "toolbox"
_TOOLBOXES = {
    "numpy", "scipy", "pandas", "pyarrow", "polars", "PIL", "cv2", "av", "soundfile", "h5py", "lmdb", "safetensors",
    "fsspec", "zstandard",
}  # fmt: skip
_KEPT = {USER: 6, LIBRARY: 2, _TOOLBOX: 2}
_CALL_THE_USER = (
    "connect",
    "pull",
    "_next",
    "_build",
    "load",
    "exec_module",
    "sample_at",
    "with_other_draws",
    "with_fixed_seed",
    "survey_stream",
    "try_stream",
    "keys_of",
    "next",
)
_START = real_path(os.getcwd())


class Frame(NamedTuple):
    path: str
    line: int
    function: str
    origin: str


Stack = tuple[Frame, ...]
"""Innermost first."""


class ErrorText(NamedTuple):
    type: str
    stack: Stack
    text: str

    @property
    def last_line(self) -> str:
        return self.text.strip().rpartition("\n")[2]


@cache
def locate(filename: str) -> tuple[str, str]:
    """The real path of a code object's file, and its origin."""
    if filename.startswith("<") or (not filename.endswith((".py", ".pyw")) and not os.path.isfile(filename)):
        return filename, STDLIB
    path, is_generated = source_file(os.path.join(_START, filename))
    if is_generated:
        return path, TORCH
    if path.startswith(_OURS):
        return path, OURS
    if _is_console_script(path):
        return path, STDLIB
    if not _INSTALLED.match(path) and (path.startswith(_STDLIB) or _ANY_STDLIB.search(path)):
        return path, STDLIB
    package = installed_package(path)
    return path, USER if package is None else TORCH if package == "torch" else LIBRARY


def _is_console_script(path: str) -> bool:
    """The few lines that pip puts beside the interpreter, to start an installed package."""
    folder, name = os.path.split(path)
    return "." not in name and os.path.lexists(os.path.join(folder, "python3"))


def installed_package(path: str) -> str | None:
    """Also finds what `pip install --target` put outside site-packages."""
    if installed := _INSTALLED.match(path):
        return installed[1].removesuffix(".py")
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


def is_fork_point(filename: str, function: str) -> bool:
    return function in _FORKED_AT and filename.endswith(_FORKED_AT[function])


def outward(frame: FrameType | None) -> Iterator[Frame]:
    """A fork's stack goes on into its parent's frames; those are left out."""
    while frame:
        code = frame.f_code
        if is_fork_point(code.co_filename, code.co_name):
            return
        yield frame_at(code.co_filename, frame.f_lineno or code.co_firstlineno, code.co_name)
        frame = frame.f_back


@cache
def is_toolbox(path: str) -> bool:
    """Such a package opens, decodes or computes what it is asked to. A fault there is first of all its caller's."""
    return installed_package(path) in _TOOLBOXES


def blamable(frames: Iterable[Frame], library_frames: int = _KEPT[LIBRARY]) -> Stack:
    """The innermost few frames of the user's and of libraries."""
    room, kept = _KEPT | {LIBRARY: library_frames}, []
    for frame in frames:
        kind = _TOOLBOX if frame.origin == LIBRARY and is_toolbox(frame.path) else frame.origin
        if room.get(kind):
            room[kind] -= 1
            kept.append(frame)
    return tuple(kept)


def stack_of(frame: FrameType | None) -> Stack:
    return blamable(outward(frame))


def making_stack(frame: FrameType | None) -> Stack:
    """Where a loader is made. In a program that is an installed package, its frames stand in for the user's."""
    stack = stack_of(frame)
    return stack if users_of(stack) else blamable(outward(frame), _KEPT[USER])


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


def is_own_error(error: BaseException) -> bool:
    """Whether our code raised it, or called into the standard library, which did."""
    origins = [frame.origin for frame in raised_through(error) if frame.origin != STDLIB]
    return origins[-1:] == [OURS] and not _is_users_call(raised_through(error))


def _is_users_call(frames: list[Frame]) -> bool:
    """A container or a native class of the user's has no frame, so its error comes out of the line that called it."""
    own = next(frame for frame in reversed(frames) if frame.origin == OURS)
    return own.function in _CALL_THE_USER


def reports_dead_worker(error: BaseException) -> bool:
    """torch raises this from a signal handler, so in whatever code happens to be running."""
    return any(frame.path.endswith("_utils/signal_handling.py") for frame in raised_through(error)[-1:])


def describe_error(error: BaseException, with_ours: bool = False) -> ErrorText:
    """An error from a worker carries that worker's traceback in its message."""
    shown = traceback.TracebackException.from_exception(error)
    shown.stack[:] = [
        each
        for each in shown.stack
        if (with_ours or locate(each.filename)[1] != OURS) and "importlib" not in each.filename
    ]
    frames = [*raised_through(error), *printed_frames(message_of(error, 20_000))]
    return ErrorText(type(error).__name__, blamable(reversed(frames)), "".join(shown.format())[-6000:])


def users_of(stack: Stack) -> Stack:
    return tuple(frame for frame in stack if frame.origin == USER)


def owners_of(made: Stack) -> Stack:
    """The program's own frames in a `making_stack`."""
    return users_of(made) or made
