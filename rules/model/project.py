"""Other files, found on demand from where a file lies, never from what else was passed to the command."""

from __future__ import annotations

import bisect
import itertools
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from loadaudit.rules.model.files import SKIPPED_FOLDERS, Files
from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.limits import NotAnalysable
from loadaudit.rules.syntax.outline import outline
from loadaudit.rules.syntax.scope import Scope
from loadaudit.rules.syntax.source import Source, decode

_ROOT_MARKERS = ("pyproject.toml", "setup.py", ".git")
# Outlines take about 45 times their text in memory.
_KEPT_CHARACTERS = 5_000_000
_READ_FOR_ONE_FILE = 2_500_000
_CHARACTERS_PER_FILE = 1500
_CHARACTERS_READ_PER_STEP = 4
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
    """The outlines that are kept from one file to the next."""

    def __init__(self, files: Files | None = None) -> None:
        self.files = files or Files()
        self._modules: dict[str, Scope | NotAnalysable] = {}
        self._sources: dict[str, Source] = {}
        self._kept = 0
        self._read: set[str] = set()
        self._read_size = 0

    def begin(self) -> None:
        """Start on a new file, so that `files.asked` ends up holding just what its findings rest on."""
        self.files.begin()
        self._read, self._read_size = set(), 0
        while self._kept > _KEPT_CHARACTERS:
            oldest = next(iter(self._sources))
            self._kept -= _size(self._sources.pop(oldest))
            module = self._modules.pop(oldest, None)
            # Scopes refer to each other. Parting them frees the tree without a run of the cycle collector.
            for scope in list(module.scopes) if isinstance(module, Scope) else ():
                vars(scope).clear()

    def source(self, path: str) -> Source:
        self.files.depend_on(path)
        if path not in self._sources:
            try:
                self._sources[path] = decode(path, self.files.read(path))
            except OSError as error:
                raise NotAnalysable(f"it cannot be read ({error.strerror})") from error
            self._kept += _size(self._sources[path])
        self._sources[path] = self._sources.pop(path)  # The last used is the last to go.
        return self._sources[path]

    def module(self, path: str) -> Scope:
        source = self.source(path)
        if path not in self._modules:
            try:
                self._modules[path] = outline(source)
            except NotAnalysable as problem:
                self._modules[path] = NotAnalysable(str(problem), problem.line, problem.column)
        module = self._modules[path]
        if isinstance(module, NotAnalysable):
            raise NotAnalysable(str(module), module.line, module.column)
        return module

    def readable_module(self, path: str) -> Scope | None:
        """None also once one file's analysis has read as much as memory allows."""
        try:
            if path not in self._read:
                if self._read_size > _READ_FOR_ONE_FILE:
                    return None
                self._read.add(path)
                size = _size(self.source(path))
                self._read_size += size
                spend(size // _CHARACTERS_READ_PER_STEP)
            return self.module(path)
        except NotAnalysable:
            return None

    def module_at(self, stem: str) -> Scope | None:
        path = self.files.remember(self._module_file, stem)
        return self.readable_module(path) if path else None

    def layout(self, scope: Scope) -> Layout:
        return self.files.remember(self._layout, scope.source.folder)

    def _layout(self, folder: str) -> Layout:
        top, packages = self._package_root(folder)
        package, roots = ".".join(packages), [top]
        # A folder with no `__init__.py` may still lie inside a package.
        parents = (os.path.dirname(top), os.path.dirname(os.path.dirname(top)))
        if not self._is_root(top) and (outer := next(filter(self._is_package, parents), None)):
            top, packages = self._package_root(outer)
            roots.append(top)
        own_roots = tuple(roots)
        while not self._is_root(roots[-1]):
            parent = os.path.dirname(roots[-1])
            if parent == roots[-1] or os.path.basename(roots[-1]) in SKIPPED_FOLDERS:
                return Layout(package, own_roots, os.path.join(top, packages[0] if packages else "*"))
            roots.append(parent)
        return Layout(package, (*roots, os.path.join(roots[-1], "src")), roots[-1])

    def _package_root(self, folder: str) -> tuple[str, list[str]]:
        packages: list[str] = []
        while self._is_package(folder) and os.path.dirname(folder) != folder:
            folder, name = os.path.split(folder)
            packages.insert(0, name)
        return folder, packages

    def _is_package(self, folder: str) -> bool:
        return self.files.exists(os.path.join(folder, "__init__.py"))

    def _is_root(self, folder: str) -> bool:
        return any(self.files.exists(os.path.join(folder, marker)) for marker in _ROOT_MARKERS)

    def locate(self, dotted: str, importer: Scope, guarded: tuple[str, ...]) -> tuple[str, str] | str:
        """The stem of the module that an import reads, and any name in it; or its full name if it is not ours."""
        package = dotted.partition(".")[0]
        if package == "torch" or package in sys.stdlib_module_names or package in guarded:
            return dotted
        return self.files.remember(self._locate, dotted, importer.source.folder)

    def is_ours(self, dotted: str, importer: Scope, guarded: tuple[str, ...]) -> bool:
        return not isinstance(self.locate(dotted, importer, guarded), str)

    def _locate(self, dotted: str, folder: str) -> tuple[str, str] | str:
        relative = dotted.lstrip(".")
        names = relative.split(".") if relative else []
        layout = self.files.remember(self._layout, folder)
        if levels := len(dotted) - len(relative):
            package = layout.package.split(".")
            if package[0] == "torch":
                return ".".join([*package[: len(package) - levels + 1], *names])
            for _ in range(levels - 1):
                folder = os.path.dirname(folder)
            return os.path.join(folder, *names[:-1]), "".join(names[-1:])
        for root in layout.import_roots:
            stem = os.path.join(root, names[0])
            # A bare folder must hold the next name: `datasets/` often stands beside `import datasets`.
            if self._module_file(stem) or (names[1:] and self.is_importable(os.path.join(stem, names[1]))):
                return os.path.join(stem, *names[1:-1]), "".join(names[1:][-1:])
        return dotted

    def _module_file(self, stem: str) -> str | None:
        return next(
            (path for path in (os.path.join(stem, "__init__.py"), stem + ".py") if self.files.exists(path)), None
        )

    def is_importable(self, stem: str) -> bool:
        return self.files.exists(stem + ".py") or self.files.exists(stem + os.sep)

    def modules_mentioning(self, word: str, near: Scope, *patterns: str) -> Iterator[Scope]:
        """The module of `near`, then the nearest other ones that hold `word` and match every pattern."""
        yield near.module
        matching = itertools.islice(self.paths_mentioning(word, near, *patterns), _MAX_NEIGHBOURS)
        # A file that cannot be read gets its own LA001 when it is checked.
        yield from filter(None, map(self.readable_module, matching))

    def paths_mentioning(self, word: str, near: Scope, *patterns: str) -> Iterator[str]:
        own = near.source.path
        paths = self.files.mentioning(self.layout(near).tree, word)
        # The list is sorted, so the files next to this one in it share its folders.
        middle = bisect.bisect_left(paths, own)
        around = range(max(middle - _MAX_SEARCHED // 2, 0), min(middle + _MAX_SEARCHED // 2, len(paths)))
        spend(10 + len(around))
        nearest = (paths[index] for index in sorted(around, key=lambda index: abs(index - middle)))
        return (path for path in nearest if path != own and self.files.matches(path, patterns))


def _size(source: Source) -> int:
    return len(source.text) + _CHARACTERS_PER_FILE
