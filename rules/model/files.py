"""Every question that the analysis asks of the file system, so that a cache can ask it again."""

from __future__ import annotations

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar, cast

from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.limits import MAX_BYTES
from loadaudit.rules.syntax.notebook import is_notebook

SKIPPED_FOLDERS = frozenset({"__pycache__", "node_modules", "site-packages", "dist-packages", "__pypackages__"})
_DIRECT_SEARCHES = 16
_KEPT_BYTES = 8_000_000
_MAX_REMEMBERED = 10_000
_BYTES_SEARCHED_PER_STEP = 500
_ONLY_WORDS = bytes(byte if byte > 127 or chr(byte).isalnum() or byte == ord("_") else 32 for byte in range(256))
T = TypeVar("T")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


class Files:
    def __init__(self, drafts: dict[str, bytes] | None = None) -> None:
        """`drafts` stand in for the content of files, while fixes are tried out."""
        self._drafts = drafts or {}
        self.asked: set[str] = set()
        self._answers: dict[str, str] = {}
        self._exists: dict[str, str] = {}
        self._remembered: dict[tuple[str, ...], tuple[object, set[str]]] = {}
        self._texts: dict[str, bytes] = {}
        self._text_size = 0
        self._listings: dict[str, list[str]] = {}
        self._searches: dict[tuple[str, str], list[str]] = {}
        self._matches: dict[tuple[str, tuple[str, ...]], tuple[bool, int]] = {}
        self._indexes: dict[str, dict[bytes, list[str]]] = {}

    def begin(self) -> None:
        self.asked = set()
        for memory in (self._exists, self._remembered, self._matches):
            if len(memory) > _MAX_REMEMBERED:
                memory.clear()

    def remember(self, work: Callable[..., T], *arguments: str) -> T:
        """The result of `work`, worked out once. The questions that it asked count for every file that uses it."""
        key = (work.__name__, *arguments)
        if key not in self._remembered:
            outer, self.asked = self.asked, set()
            self._remembered[key] = work(*arguments), self.asked
            self.asked = outer
        result, questions = self._remembered[key]
        self.asked |= questions
        return cast(T, result)

    def answer(self, question: str) -> str:
        """A short string that changes whenever the answer to `question` does."""
        memory = self._exists if question.startswith("exists:") else self._answers
        if question not in memory:
            kind, _, path = question.partition(":")
            if kind == "exists":
                memory[question] = "yes" if os.path.exists(path) else ""
            elif kind == "content":
                memory[question] = digest(_content(path))
            else:
                memory[question] = digest(repr([(name, _stamp(name)) for name in self._listing(path)]).encode())
        return memory[question]

    def exists(self, path: str) -> bool:
        question = f"exists:{path}"
        self.asked.add(question)
        return bool(self.answer(question))

    def read(self, path: str) -> bytes:
        if path in self._drafts:
            return self._drafts[path]
        data = _read(path)
        self._answers[f"content:{path}"] = digest(data)
        return data

    def depend_on(self, path: str) -> None:
        self.asked.add(f"content:{path}")

    def mentioning(self, tree: str, word: str) -> list[str]:
        """The Python files that hold `word`. A `tree` that ends in `*` means that folder without its subfolders."""
        self.asked.add(f"tree:{tree}")
        self.answer(f"tree:{tree}")
        if (tree, word) not in self._searches:
            self._searches[tree, word] = self._search(tree, word.encode())
        return self._searches[tree, word]

    def matches(self, path: str, patterns: tuple[str, ...]) -> bool:
        """For a path from `mentioning`, whose question covers this one."""
        if (path, patterns) not in self._matches:
            data = self._text(path) if patterns else b""
            is_match = all(re.search(pattern.encode(), data) for pattern in patterns)
            self._matches[path, patterns] = is_match, len(data)
        is_match, size = self._matches[path, patterns]
        spend(1 + size // _BYTES_SEARCHED_PER_STEP)
        return is_match

    def _text(self, path: str) -> bytes:
        """For searching. A small tree is read only once."""
        if path in self._texts:
            return self._texts[path]
        data = _content(path)
        if self._text_size < _KEPT_BYTES:
            self._texts[path], self._text_size = data, self._text_size + len(data) + 200
        return data

    def _search(self, tree: str, word: bytes) -> list[str]:
        # A few searches are quicker by scanning; many would make the run quadratic without an index.
        if len(self._searches) < _DIRECT_SEARCHES and self._text_size < _KEPT_BYTES:
            escaped = re.escape(word)  # A pattern that starts with a literal is found far sooner.
            whole = re.compile(escaped + rb"(?![\w\x80-\xff])(?<![\w\x80-\xff]" + escaped + rb")")
            return [path for path in self._listing(tree) if word in (data := self._text(path)) and whole.search(data)]
        if tree not in self._indexes:
            index = self._indexes[tree] = defaultdict(list)
            for path in self._listing(tree):
                for found in set(self._text(path).translate(_ONLY_WORDS).split()):
                    index[found].append(path)
        return self._indexes[tree].get(word, [])

    def _listing(self, tree: str) -> list[str]:
        if tree not in self._listings:
            found = []
            for folder, subfolders, names in os.walk(tree.removesuffix("*")):
                subfolders[:] = [] if tree.endswith("*") else [s for s in subfolders if _is_source(folder, s)]
                found += [os.path.join(folder, name) for name in names if name.endswith(".py")]
            self._listings[tree] = sorted(found)
        return self._listings[tree]


def is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, marker)) for marker in ("pyvenv.cfg", "conda-meta"))


def _is_source(parent: str, name: str) -> bool:
    return not (name.startswith(".") or name in SKIPPED_FOLDERS or is_environment(os.path.join(parent, name)))


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(-1 if is_notebook(path) else MAX_BYTES + 1)


def _content(path: str) -> bytes:
    try:
        return _read(path)
    except OSError:
        return b""


def _stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size
