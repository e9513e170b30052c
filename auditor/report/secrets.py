"""Mask secrets in a report, a message, or a run's output. docs/secrets.md says what counts as one."""

from __future__ import annotations

import contextlib
import itertools
import os
import select
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO
from urllib.parse import quote, unquote

from loadaudit.auditor.report.model import Report
from loadaudit.auditor.report.secret_forms import Span, find_secrets
from loadaudit.auditor.report.secret_names import is_secret, is_switch
from loadaudit.auditor.report.strings import strings_in, with_strings

MASK = "***"

# A shorter value, such as `test` or `1234`, is masked only where its name or its URL gives it away.
_SHORTEST_BARE = 6
# A shorter value may be an ordinary word, such as `postgres`. It is not masked inside a longer word.
_SHORTEST_UNIQUE = 12
# So much of a value's start is enough to know it by, where a text was cut short in the middle of it.
_SHORTEST_START = 8
# Each known value costs one search of every text. The command and the environment do not count towards this.
_MOST_LEARNED = 200
# A line of output is held back until it ends, has this many bytes, or has paused this long, as a prompt does.
_LONGEST_LINE = 2**20
_PAUSE_SECONDS = 0.5

# Baselines, merging and annotations match on these fields, so a password that is also a word must not change them.
_IDENTIFIERS = frozenset(
    {"also_known_as", "check", "checks", "code", "fingerprint", "name", "path", "severity", "verdict"}
)
# A finding's columns point into this field, so its masks are as wide as what they hide.
_SOURCE = "source"


class Secrets:
    """The secrets of one command. A value that was once seen to be a secret is masked wherever it appears."""

    def __init__(self, command: Sequence[str] = (), environment: Mapping[str, str] | None = None) -> None:
        """`environment` defaults to this process's own."""
        variables = os.environ if environment is None else environment
        self._known: set[str] = set()
        self._learned: set[str] = set()
        for name, value in (*_settings_in(command), *variables.items()):
            if is_secret(name, value):
                self._known.update(_spellings(value))
        for text in (*command, *variables.values()):
            for span in find_secrets(text):
                self._known.update(_spellings(text[span.start : span.end]))

    def mask(self, text: str) -> str:
        """The text without its secrets."""
        spans = self._learn_from(text)
        return _covered(text, [*spans, *_occurrences(text, self._known)])

    def mask_report(self, report: Report) -> Report:
        """The report without secrets in any of its strings, at any depth. The one given is not changed."""
        # All strings are read before any is masked, since a value may stand bare before the place that names it.
        texts = dict.fromkeys(strings_in(report))
        by_form = {text: self._learn_from(text) for text in texts}
        unique = {value for value in self._known if len(value) >= _SHORTEST_UNIQUE}
        affected = {text for text in texts if by_form[text] or any(_occurrences(text, self._known))}
        if not affected:
            return report

        def masked(text: str, field: str) -> str:
            if text not in affected:
                return text
            known = unique if field in _IDENTIFIERS else self._known
            return _covered(text, [*by_form[text], *_occurrences(text, known)], keep_width=field == _SOURCE)

        result: Report = with_strings(report, masked)
        return result

    def mask_stream(self, pipe: IO[bytes]) -> Iterator[bytes]:
        """What a pipe delivers, masked, in whole lines: one read may end in the middle of a secret."""
        held = bytearray()
        while chunk := os.read(pipe.fileno(), 2**16):
            line_end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
            if not line_end and len(held) >= _LONGEST_LINE:
                line_end = chunk.rfind(b" ") + 1 or len(chunk)
            if line_end:
                yield self._mask_bytes(bytes(held) + chunk[:line_end])
                held.clear()
            held += chunk[line_end:]
            if held and _has_paused(pipe):
                yield self._mask_bytes(bytes(held))
                held.clear()
        if held:
            yield self._mask_bytes(bytes(held))

    def _mask_bytes(self, data: bytes) -> bytes:
        return self.mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def _learn_from(self, text: str) -> list[Span]:
        """Finds the secrets that have a known form, and remembers their values."""
        spans = find_secrets(text)
        for span in spans:
            if len(self._learned) >= _MOST_LEARNED:
                break
            value = text[span.start : span.end]
            self._learned.add(value)
            self._known.update(_spellings(value))
        return spans


def _has_paused(pipe: IO[bytes]) -> bool:
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    return not poller.poll(_PAUSE_SECONDS * 1000)


def _settings_in(command: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The names and values among a command's words, given as `--name value` or as `name=value`."""
    for word, following in itertools.pairwise([*command, ""]):
        if " " in word:  # It may be a command of its own, as for `--resume-with` or a shell.
            with contextlib.suppress(ValueError):
                inner = shlex.split(word)
                yield from _settings_in(inner if inner != [word] else ())
        name, equals, value = word.partition("=")
        if equals:
            yield name, value
        elif word.startswith("-") and not following.startswith("--") and not is_switch(word):
            yield word, following


def _spellings(value: str) -> set[str]:
    """A value as it is, and as a URL, `repr` and a shell write it."""
    value = value.strip()
    in_url = quote(value, safe="", errors="replace")
    spellings = {value, unquote(value), in_url, repr(value)[1:-1], value.replace("'", "'\"'\"'")}
    return {each for each in spellings if len(each) >= _SHORTEST_BARE}


def _occurrences(text: str, values: Iterable[str]) -> Iterator[Span]:
    """Where any of these values stands in the text."""
    for value in values:
        start = text.find(value)
        while start >= 0:
            end = start + len(value)
            is_inside_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
            if len(value) >= _SHORTEST_UNIQUE or not is_inside_word:
                yield Span(start, end)
            start = text.find(value, end)
        if len(value) >= _SHORTEST_UNIQUE:
            start = text.rfind(value[:_SHORTEST_START])
            if start >= 0 and value.startswith(text[start:]):
                yield Span(start, len(text))


def _covered(text: str, spans: Iterable[Span], keep_width: bool = False) -> str:
    """The text with one mask over each run of spans that overlap."""
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.start <= merged[-1].end:
            merged[-1] = Span(merged[-1].start, max(merged[-1].end, span.end))
        else:
            merged.append(span)
    pieces, position = [], 0
    for start, end in merged:
        pieces += [text[position:start], "*" * (end - start) if keep_width else MASK]
        position = end
    return "".join(pieces) + text[position:]
