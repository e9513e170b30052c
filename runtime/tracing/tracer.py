"""What probes can ask to be told, whichever way the interpreter tells it."""

from __future__ import annotations

import abc
import contextlib
import dis
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from types import CodeType, FrameType
from typing import Any

from ..inspection.bytecode import Line, lines_of
from ..origins import LIBRARY, USER, locate

OnReturn = Callable[[FrameType, Any], None]
OnCall = Callable[[FrameType], "OnReturn | None"]
OnWord = Callable[[FrameType, Line], None]

COUNTED_RUNS = 200
"""A line that no probe watches is counted up to this, and then runs at full speed."""
COUNTED_CALLS = 10_000
_MAX_HANDLER_LINES = 12
_HANDLING = {dis.opmap.get(name) for name in ("PUSH_EXC_INFO", "RERAISE", "COPY", "CLEANUP_THROW")}
_ERROR_NAME = re.compile("Error|Exception|Warning")

address: Callable[[object], int] = object.__hash__
"""As `id`, which would raise an audit event."""


class Function:
    """What is known of one code object."""

    def __init__(self, code: CodeType, origin: str, hooks: list[OnCall]) -> None:
        self.code, self.origin, self.hooks = code, origin, hooks
        self.is_users = origin == USER
        self.was_called = True
        """In this process."""
        self.calls_left = COUNTED_CALLS
        self.counts: dict[int, int] = {}
        self.watched: dict[int, list[tuple[OnWord, Line]]] = {}
        self.quiet: set[int] = set()
        """The lines that have nothing more to tell."""
        self.was_cut_short = False
        """Some of its lines may have run unseen."""
        self.sees_errors = origin in (USER, LIBRARY) and (_has_handlers(code) or code.co_name.startswith("__getitem"))
        self.names_errors = self.is_users and any(map(_ERROR_NAME.search, code.co_names))
        self.backend: Any = None


def _has_handlers(code: CodeType) -> bool:
    if sys.version_info >= (3, 11):
        # Every generator has an entry from 3.12 on; it only turns a StopIteration into an error.
        return bool(code.co_exceptiontable) and dis.opmap["PUSH_EXC_INFO"] in code.co_code[::2]
    return not {dis.opmap["SETUP_FINALLY"], dis.opmap["SETUP_WITH"]}.isdisjoint(code.co_code[::2])


class Handling:
    """An error that has reached a frame."""

    def __init__(self, error: BaseException, offset: int) -> None:
        self.error, self.offset = error, offset
        self.lines: list[int] = []


class Tracer(abc.ABC):
    def __init__(self, on_failure: Callable[[Callable[..., Any], Exception], None]) -> None:
        self.active = False
        self.functions: dict[int, Function] = {}
        self.on_error: Callable[[FrameType, BaseException], None] = lambda frame, error: None
        self.on_handled: Callable[[FrameType, BaseException, list[int]], None] = lambda frame, error, lines: None
        """An error went no further than these lines."""
        self.on_user_line: list[Callable[[FrameType, Function, int], None]] = []
        """Gets how often the line has run, up to `COUNTED_RUNS`."""
        self.on_user_call: Callable[[], None] = lambda: None
        self._hooks: dict[str, list[tuple[str, OnCall]]] = defaultdict(list)
        self._broad_hooks: list[tuple[Callable[[CodeType, str], bool], OnCall]] = []
        self._words: dict[str, list[OnWord]] = defaultdict(list)
        self._ignored: dict[int, CodeType] = {}
        self._handling: dict[FrameType, Handling] = {}
        self._returning: dict[FrameType, list[OnReturn]] = {}
        self._on_failure = on_failure

    def on_call(self, file_suffix: str, function: str, hook: OnCall) -> None:
        self._hooks[function].append((file_suffix, hook))

    def on_any_call(self, is_wanted: Callable[[CodeType, str], bool], hook: OnCall) -> None:
        """For the functions, of the user's or a library's, that `is_wanted` picks by their code and origin."""
        self._broad_hooks.append((is_wanted, hook))

    def remove_broad_hook(self, hook: OnCall) -> None:
        self._broad_hooks = [each for each in self._broad_hooks if each[1] != hook]
        for function in list(self.functions.values()):
            function.hooks = [each for each in function.hooks if each != hook]

    def on_words(self, words: Iterable[str], hook: OnWord) -> None:
        """`hook` runs before each line, of the user's or a library's, that uses one of the words."""
        for word in words:
            self._words[word].append(hook)

    @abc.abstractmethod
    def start(self) -> None: ...

    @abc.abstractmethod
    def stop(self) -> None:
        """May be called from any thread."""

    @abc.abstractmethod
    def switched(self, on: bool) -> contextlib.AbstractContextManager[None]:
        """For this thread."""

    @property
    @abc.abstractmethod
    def follows_this_thread(self) -> bool: ...

    @abc.abstractmethod
    def recover(self) -> bool:
        """False if other code has taken the tracing over."""

    def forked(self) -> None:
        self._handling, self._returning = {}, {}
        for function in self.functions.values():
            function.counts.clear()
            function.quiet.clear()
            function.was_called, function.calls_left = False, COUNTED_CALLS

    def codes(self, in_this_process: bool = False) -> list[CodeType]:
        """The code of the user's and of libraries that has been called."""
        called = (each for each in list(self.functions.values()) if each.was_called or not in_this_process)
        return [each.code for each in called if each.origin in (USER, LIBRARY)]

    def _guarded(self, hook: Callable[..., Any], *arguments: Any) -> Any:
        # An error in a trace function would be raised in the user's code.
        try:
            return hook(*arguments)
        except RecursionError:
            return None
        except Exception as error:
            self._on_failure(hook, error)
            return None

    def _learn(self, code: CodeType) -> Function | None:
        origin = locate(code.co_filename)[1]
        hooks = [hook for suffix, hook in self._hooks.get(code.co_name, ()) if code.co_filename.endswith(suffix)]
        if origin not in (USER, LIBRARY) and not hooks:
            self._ignored[address(code)] = code
            return None
        if origin in (USER, LIBRARY):
            hooks += [hook for is_wanted, hook in self._broad_hooks if is_wanted(code, origin)]
        function = Function(code, origin, hooks)
        words = {*code.co_names, *(each for each in code.co_consts if type(each) is str)}
        if origin in (USER, LIBRARY) and not words.isdisjoint(self._words):
            for number, line in lines_of(code).items():
                watchers = dict.fromkeys(hook for word in line.names for hook in self._words.get(word, ()))
                if watchers:
                    function.watched[number] = [(hook, line) for hook in watchers]
        self.functions[address(code)] = function
        return function

    def _called(self, frame: FrameType, function: Function) -> None:
        if function.is_users and function.calls_left > 0:
            self._guarded(self.on_user_call)
        for hook in function.hooks:
            if on_return := self._guarded(hook, frame):
                self._returning.setdefault(frame, []).append(on_return)

    def _line(self, frame: FrameType, function: Function, number: int) -> None:
        if handling := self._handling.get(frame):
            self._follow_error(frame, function, handling, number)
        for hook, line in function.watched.get(number, ()):
            self._guarded(hook, frame, line)
        count = function.counts.get(number, 0) + 1
        if function.is_users and count <= COUNTED_RUNS:
            function.counts[number] = count
            for on_line in self.on_user_line:
                self._guarded(on_line, frame, function, count)
        elif number not in function.watched:
            function.quiet.add(number)

    def _raised(self, frame: FrameType, function: Function, error: BaseException) -> bool:
        """Returns whether the frame's next lines are needed."""
        self._handling.pop(frame, None)
        if not function.is_users and isinstance(error, (StopIteration, GeneratorExit)):
            return False
        self._guarded(self.on_error, frame, error)
        self._handling[frame] = Handling(error, frame.f_lasti)
        return True

    def _follow_error(self, frame: FrameType, function: Function, handling: Handling, number: int) -> None:
        """`except: pass` and `except: raise` differ in whether a line runs after the error has been handled."""
        if sys.exc_info()[1] is handling.error or function.code.co_code[frame.f_lasti] in _HANDLING:
            if len(handling.lines) < _MAX_HANDLER_LINES and number not in handling.lines:
                handling.lines.append(number)
        else:
            self._settle(frame, goes_on=True)

    def _settle(self, frame: FrameType, goes_on: bool) -> None:
        handling = self._handling.pop(frame, None)
        if handling and handling.lines and goes_on:
            self._guarded(self.on_handled, frame, handling.error, handling.lines)

    def _left(self, frame: FrameType, value: Any, normally: bool) -> None:
        self._settle(frame, goes_on=normally)
        for hook in self._returning.pop(frame, ()):
            self._guarded(hook, frame, value)
