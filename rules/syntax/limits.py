"""The stated input limits. libcst segfaults on far longer chains, so they are measured on text, before it parses."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

MAX_BYTES = 10_000_000
MAX_CHAIN_LINKS = 500
MAX_BRACKET_LEVELS = 100

T = TypeVar("T")

_STRING = (
    r'"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""'
    r"|'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''"
    r'|"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
    r"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'"
)
_COMMENT_OR_STRING = re.compile(rf"(?P<comment>#[^\n]*)|{_STRING}", re.DOTALL)
_TOKEN = re.compile(
    rf"#[^\n]*|\\\n|(?P<template>(?<!\w)(?i:[ft]r?|r[ft]))?(?P<string>{_STRING})|(?P<open>[(\[{{])|(?P<close>[)\]}}])"
    r"|(?P<comma>[,;])|(?P<line>\n[ \t\f]*(?:(?:el)?if\b)?)"
    r"|\d[\w.]*|(?P<link>\*\*|//|<<|>>|[-+*/%@&|^~.]|\b(?:and|or|not|else|lambda|for|await)\b)",
    re.DOTALL,
)


class NotAnalysable(Exception):
    """A file cannot be analysed. The message completes "not analysed: ..."."""

    def __init__(self, reason: str, line: int = 1, column: int = 1) -> None:
        super().__init__(reason)
        self.line, self.column = line, column


def comments(text: str) -> Iterator[re.Match[str]]:
    """The comments of Python text, whatever version of the language it is written in."""
    return (match for match in _COMMENT_OR_STRING.finditer(text) if match["comment"])


def without_comments(text: str) -> str:
    return _COMMENT_OR_STRING.sub(lambda match: "" if match["comment"] else match[0], text)


def check_nesting(text: str) -> None:
    """Refuse text whose chains or brackets pass the limits."""
    found = _first_excess(text)
    if found:
        reason, offset = found
        raise NotAnalysable(reason, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))


def _first_excess(text: str) -> tuple[str, int] | None:
    links = [0]
    elifs: dict[str, int] = {}
    previous_end, previous_kind = 0, None
    for token in _TOKEN.finditer(text):
        kind, longest = token.lastgroup, 0
        if kind == "open":
            # `f(a)(b)` and `x[0][1]` chain with no operator between the links.
            links[-1] += previous_kind == "close" and not text[previous_end : token.start()].strip()
            longest = links[-1]
            links.append(0)
            if len(links) - 1 > MAX_BRACKET_LEVELS:
                return f"its brackets nest deeper than the limit of {MAX_BRACKET_LEVELS} levels", token.start()
        elif kind == "close" and len(links) > 1:
            links.pop()
        elif kind == "comma":
            links[-1] = 0
        elif kind == "link":
            longest = links[-1] = links[-1] + 1
        elif kind == "line" and len(links) == 1:
            links[0] = 0
            if token[0].endswith("if"):
                indent = token[0].rstrip("elif")
                longest = elifs[indent] = elifs.get(indent, 0) + 1 if token[0].endswith("elif") else 0
        elif token["template"]:
            for field in re.findall(r"\{(.*?)\}", token["string"], re.DOTALL):
                if len(field) > MAX_BRACKET_LEVELS and (excess := _first_excess(field)):
                    return excess[0], token.start()
        if longest > MAX_CHAIN_LINKS:
            return f"it has a chain longer than the limit of {MAX_CHAIN_LINKS} links", token.end() - 1
        previous_end, previous_kind = token.end(), kind
    return None


def on_deep_stack(work: Callable[[], T]) -> T:
    """Run `work` with room for the deepest tree that the limits admit."""
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    recursion, stack = sys.getrecursionlimit(), threading.stack_size(200 * 2**20)
    sys.setrecursionlimit(20_000)
    try:
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
    finally:
        threading.stack_size(stack)
    thread.join()
    sys.setrecursionlimit(recursion)
    if errors:
        raise errors[0]
    return results[0]
