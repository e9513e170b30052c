"""Other files, found on demand from where a file lies, never from what else was passed to the command."""

from __future__ import annotations

import bisect
import itertools
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from loadaudit.rules.analysis.files import SKIPPED_FOLDERS, Files
from loadaudit.rules.analysis.limits import NotAnalysable
from loadaudit.rules.analysis.outline import outline
from loadaudit.rules.analysis.scope import Scope
from loadaudit.rules.analysis.source import Source, decode

_ROOT_MARKERS = ("pyproject.toml", "setup.py", ".git")
# Outlines take about 35 times their text in memory.
_KEPT_CHARACTERS = 2_500_000
# A name such as `main` is in every file. Bounding the search keeps the cost of a run linear.
_MAX_SEARCHED = 200
_MAX_NEIGHBOURS = 12


@dataclass(frozen=True)
class Options:
    guarded: tuple[str, ...] = ("torch",)
    openers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Layout:
    package: str
    """The dotted name of the file's package; empty for a loose script."""
    import_roots: tuple[str, ...]
    tree: str
    """Where its callers may be."""


class Project:
    def __init__(self, files: Files | None = None) -> None:
        self.files = files or Files()
        self.options = Options()
        self.memo: dict[Any, Any] = {}
        self._modules: dict[str, Scope | NotAnalysable] = {}
        self._sources: dict[str, Source] = {}
        self._characters = 0

    def begin(self, options: Options) -> None:
        """Start on a new file. Nothing derived is carried over, so `files.asked` ends up complete for it."""
        self.options, self.memo, self.files.asked = options, {}, set()
        while self._characters > _KEPT_CHARACTERS:
            oldest = next(iter(self._sources))
            self._characters -= len(self._sources.pop(oldest).text)
            module = self._modules.pop(oldest, None)
            # Scopes refer to each other. Parting them frees the tree without a run of the cycle collector.
            for scope in list(module.walk()) if isinstance(module, Scope) else ():
                vars(scope).clear()

    def source(self, path: str) -> Source:
        self.files.depend_on(path)
        if path not in self._sources:
            try:
                self._sources[path] = decode(path, self.files.read(path))
            except OSError as error:
                raise NotAnalysable(f"it cannot be read ({error.strerror})") from error
            self._characters += len(self._sources[path].text)
        self._sources[path] = self._sources.pop(path)  # The last used is the last to go.
        return self._sources[path]

    def module(self, path: str) -> Scope:
        source = self.source(path)
        if path not in self._modules:
            try:
                self._modules[path] = outline(source)
            except NotAnalysable as problem:
                self._modules[path] = problem
        module = self._modules[path]
        if isinstance(module, NotAnalysable):
            raise module
        return module

    def readable_module(self, path: str) -> Scope | None:
        """None also once one file's analysis has read as much as memory allows."""
        read = self.memo.setdefault("read", {})
        try:
            if path not in read and sum(read.values()) > _KEPT_CHARACTERS:
                return None
            read[path] = len(self.source(path).text)
            return self.module(path)
        except NotAnalysable:
            return None

    def layout(self, scope: Scope) -> Layout:
        folder = os.path.dirname(scope.source.path)
        if ("layout", folder) not in self.memo:
            self.memo["layout", folder] = self._layout(folder)
        layout: Layout = self.memo["layout", folder]
        return layout

    def _layout(self, folder: str) -> Layout:
        packages: list[str] = []
        while self.files.exists(os.path.join(folder, "__init__.py")) and os.path.dirname(folder) != folder:
            folder, name = os.path.split(folder)
            packages.insert(0, name)
        roots = [folder]
        while not any(self.files.exists(os.path.join(roots[-1], marker)) for marker in _ROOT_MARKERS):
            parent = os.path.dirname(roots[-1])
            if parent == roots[-1] or os.path.basename(roots[-1]) in SKIPPED_FOLDERS:
                tree = os.path.join(folder, packages[0] if packages else "*")
                return Layout(".".join(packages), (folder,), tree)
            roots.append(parent)
        return Layout(".".join(packages), (*roots, os.path.join(roots[-1], "src")), roots[-1])

    def locate(self, dotted: str, importer: Scope) -> tuple[str, list[str]] | str:
        """The folder or module stem where an import starts and the names below it, or its name if it is not ours."""
        relative = dotted.lstrip(".")
        names = relative.split(".") if relative else []
        layout = self.layout(importer)
        if levels := len(dotted) - len(relative):
            package = layout.package.split(".")
            if package[0] == "torch":
                return ".".join([*package[: len(package) - levels + 1], *names])
            folder = importer.source.path
            for _ in range(levels):
                folder = os.path.dirname(folder)
            return folder, names
        if names[0] != "torch" and names[0] not in sys.stdlib_module_names and names[0] not in self.options.guarded:
            for root in layout.import_roots:
                stem = os.path.join(root, names[0])
                # A bare folder must hold the next name: `datasets/` often stands beside `import datasets`.
                if self.module_file(stem) or (names[1:] and self.is_importable(os.path.join(stem, names[1]))):
                    return stem, names[1:]
        return dotted

    def module_file(self, stem: str) -> str | None:
        return next(
            (path for path in (os.path.join(stem, "__init__.py"), stem + ".py") if self.files.exists(path)), None
        )

    def is_importable(self, stem: str) -> bool:
        return self.files.exists(stem + ".py") or self.files.exists(stem + os.sep)

    def modules_mentioning(self, word: str, near: Scope, *patterns: str) -> Iterator[Scope]:
        """The module of `near`, then the nearest other ones that hold `word` and match every pattern."""
        yield near.module
        own = near.source.path
        paths = self.files.mentioning(self.layout(near).tree, word)
        # The list is sorted, so the files next to this one in it share its folders.
        middle = bisect.bisect_left(paths, own)
        around = range(max(middle - _MAX_SEARCHED // 2, 0), min(middle + _MAX_SEARCHED // 2, len(paths)))
        nearest = (paths[index] for index in sorted(around, key=lambda index: abs(index - middle)))
        matching = (path for path in nearest if path != own and self.files.matches(path, patterns))
        # A file that cannot be read gets its own LA001 when it is checked.
        yield from filter(None, map(self.readable_module, itertools.islice(matching, _MAX_NEIGHBOURS)))
