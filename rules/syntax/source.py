"""A file as text: Python modules and notebooks alike."""

from __future__ import annotations

import bisect
import importlib.util
import os
from dataclasses import dataclass, field
from functools import cached_property

from loadaudit.rules.syntax import notebook
from loadaudit.rules.syntax.limits import MAX_BYTES, NotAnalysable


@dataclass
class Source:
    path: str
    text: str
    cell_starts: list[int] = field(default_factory=list)

    @cached_property
    def folder(self) -> str:
        return os.path.dirname(self.path)

    @cached_property
    def lines(self) -> list[str]:
        # Not splitlines(): Python ends no line at a form feed or U+2028.
        return self.text.split("\n")

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 0 < number <= len(self.lines) else ""

    def locate(self, line: int) -> tuple[int | None, int]:
        """The notebook cell, if any, and the line within it."""
        if not self.cell_starts:
            return None, line
        cell = bisect.bisect_right(self.cell_starts, line)
        return cell, line - self.cell_starts[cell - 1] + 1


def decode(path: str, data: bytes) -> Source:
    if notebook.is_notebook(path):
        source = Source(path, *notebook.python_of(data))
        _check_size(len(source.text))
        return source
    _check_size(len(data))
    try:
        return Source(path, importlib.util.decode_source(data))
    except (SyntaxError, UnicodeDecodeError, LookupError) as error:
        line = data.count(b"\n", 0, error.start) + 1 if isinstance(error, UnicodeDecodeError) else 1
        raise NotAnalysable(f"it is not UTF-8 and has no coding line that fits it ({error})", line) from error


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise NotAnalysable(f"it is larger than the limit of {MAX_BYTES // 1_000_000} MB")
