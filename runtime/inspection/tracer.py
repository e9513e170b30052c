"""One `sys.settrace` function for all probes. It follows the user's lines; other code costs one lookup a call."""

from __future__ import annotations

import contextlib
import dis
import re
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FrameType
from typing import Any

from ..origins import LIBRARY, USER, locate
from .bytecode import Line, lines_of

OnReturn = Callable[[FrameType, Any], None]
OnCall = Callable[[FrameType], "OnReturn | None"]
OnWord = Callable[[FrameType, Line], None]
Follower = Callable[[FrameType, str, Any], bool]
"""Gets a frame's events for as long as it returns True."""

# A loop that builds a large dataset is followed for this many lines, and then runs at full speed.
_LINES_PER_CALL = 20_000
_LINES_PER_FUNCTION = 2_000_000
# A function that can neither catch nor drop an error has shown all that it can after this many calls.
_CALLS_OF_PLAIN_FUNCTION = 10_000
_ERROR_NAME = re.compile("Error|Exception|Warning")


class Traced:
    """What is known of one code object."""

    __slots__ = ("budget", "calls_left", "code", "counts", "hooks", "is_users", "watched")

    def __init__(self, code: CodeType, is_users: bool, hooks: list[OnCall]) -> None:
        self.code, self.is_users, self.hooks = code, is_users, hooks
        self.counts: dict[int, int] = {}
        self.watched: dict[int, list[tuple[OnWord, Line]]] = {}
        self.budget = _LINES_PER_FUNCTION
        self.calls_left = _CALLS_OF_PLAIN_FUNCTION

    @property
    def is_plain(self) -> bool:
        operations = {instruction.opname for instruction in dis.get_instructions(self.code)}
        handles = operations & {"PUSH_EXC_INFO", "SETUP_FINALLY", "SETUP_WITH"}
        return not (handles or self.hooks or self.watched or any(map(_ERROR_NAME.search, self.code.co_names)))


class Tracer:
    def __init__(self, on_failure: Callable[[Callable[..., Any], Exception], None]) -> None:
        self.active = False
        self.calls = 0
        self.traced: dict[int, Traced] = {}
        self.on_exception: Callable[[FrameType, BaseException], Follower | None] = lambda frame, error: None
        self.on_user_line: Callable[[FrameType, Traced, bool], None] = lambda frame, traced, is_new: None
        self.on_user_call: Callable[[], None] = lambda: None
        self.callees: dict[FrameType, list[CodeType]] = {}
        """For each frame put here, the functions that it calls."""
        self._ignored: dict[int, CodeType] = {}
        self._hooks: dict[str, list[tuple[str, OnCall]]] = defaultdict(list)
        self._words: dict[str, list[OnWord]] = defaultdict(list)
        self._on_failure = on_failure
        self._function = self._on_call

    def on_call(self, file_suffix: str, function: str, hook: OnCall) -> None:
        self._hooks[function].append((file_suffix, hook))

    def on_words(self, words: Iterable[str], hook: OnWord) -> None:
        """`hook` runs before each line, of the user's or a library's, that uses one of the words."""
        for word in words:
            self._words[word].append(hook)

    def start(self) -> None:
        self.active = True
        threading.settrace(self._function)
        sys.settrace(self._function)

    def stop(self) -> None:
        self.active = False
        threading.settrace(None)
        if self.is_installed:
            sys.settrace(None)

    @property
    def is_installed(self) -> bool:
        return sys.gettrace() is self._function

    @contextlib.contextmanager
    def switched(self, on: bool) -> Iterator[None]:
        """For this thread."""
        before = sys.gettrace()
        sys.settrace(self._function if on else None)
        try:
            yield
        finally:
            sys.settrace(before)

    @property
    def codes(self) -> list[CodeType]:
        """The code of the user's and of libraries that has been called."""
        return [each.code for each in list(self.traced.values()) if locate(each.code.co_filename)[1] in (USER, LIBRARY)]

    def _guarded(self, hook: Callable[..., Any], *arguments: Any) -> Any:
        # An error in a trace function would be raised in the user's code.
        try:
            return hook(*arguments)
        except RecursionError:
            return None
        except Exception as error:
            self._on_failure(hook, error)
            return None

    def _learn(self, code: CodeType) -> Traced | None:
        origin = locate(code.co_filename)[1]
        hooks = [hook for suffix, hook in self._hooks.get(code.co_name, ()) if code.co_filename.endswith(suffix)]
        if origin not in (USER, LIBRARY) and not hooks:
            self._ignored[id(code)] = code
            return None
        traced = self.traced[id(code)] = Traced(code, origin == USER, hooks)
        words = {*code.co_names, *(each for each in code.co_consts if type(each) is str)}
        if origin in (USER, LIBRARY) and not words.isdisjoint(self._words):
            for number, line in lines_of(code).items():
                watchers = dict.fromkeys(hook for word in line.names for hook in self._words.get(word, ()))
                if watchers:
                    traced.watched[number] = [(hook, line) for hook in watchers]
        return traced

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if not self.active:
            sys.settrace(None)
            return None
        self.calls += 1
        code = frame.f_code
        if self.callees and frame.f_back in self.callees:
            self.callees.get(frame.f_back, []).append(code)
        key = id(code)
        if key in self._ignored:
            return None
        traced = self.traced.get(key) or self._guarded(self._learn, code)
        if traced is None:
            return None
        traced.calls_left -= 1
        if traced.calls_left == 0 and traced.is_plain:
            self._ignored[key], frame.f_trace = code, None
            return None
        if traced.is_users:
            self.on_user_call()
        # A generator that is resumed keeps its function, and with it any error that it is handling.
        return frame.f_trace or self._follow(frame, traced)

    def _follow(self, frame: FrameType, traced: Traced) -> Any:
        on_return = [each for hook in traced.hooks if (each := self._guarded(hook, frame))] if traced.hooks else []
        wants_lines = frame.f_trace_lines = (traced.is_users or bool(traced.watched)) and traced.budget > 0
        follower: Follower | None = None
        lines_left = _LINES_PER_CALL

        def on_event(frame: FrameType, event: str, argument: Any) -> None:
            nonlocal follower, lines_left
            if follower and not self._guarded(follower, frame, event, argument):
                follower, frame.f_trace_lines = None, wants_lines
            if event == "line":
                lines_left -= 1
                traced.budget -= 1
                if lines_left < 0 and not follower:
                    frame.f_trace_lines = False
                self._on_line(frame, traced)
            elif event == "exception" and not traced.hooks:
                follower = self._guarded(self.on_exception, frame, argument[1])
                frame.f_trace_lines = wants_lines or follower is not None
            elif event == "return":
                lines_left = _LINES_PER_CALL
                frame.f_trace_lines = wants_lines or follower is not None
                for hook in on_return:
                    self._guarded(hook, frame, argument)

        return on_event

    def _on_line(self, frame: FrameType, traced: Traced) -> None:
        number = frame.f_lineno
        if number in traced.watched:
            for hook, line in traced.watched[number]:
                self._guarded(hook, frame, line)
        if traced.is_users:
            count = traced.counts[number] = traced.counts.get(number, 0) + 1
            self.on_user_line(frame, traced, count == 1)
