"""See each import as it runs."""

from __future__ import annotations

import contextlib
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Around = Callable[[ModuleSpec], "contextlib.AbstractContextManager[None] | None"]


class ImportWatcher:
    def __init__(self, on_any: Callable[[], None], on_failure: Callable[[Exception], None]) -> None:
        self._on_any, self._on_failure = on_any, on_failure
        self._callbacks: dict[str, list[Callable[[Any], None]]] = defaultdict(list)
        self.around: Around | None = None
        sys.meta_path.insert(0, self)

    def when_imported(self, name: str, callback: Callable[[Any], None]) -> None:
        """An error of the callback fails the import. That suits what keeps the run harmless, and nothing else."""
        if name in sys.modules:
            callback(sys.modules[name])
        else:
            self._callbacks[name].append(callback)

    def hook(self, name: str, install: Callable[[Any], None]) -> None:
        """A hook may name something private that this release lacks. That is our fault, and not the import's."""

        def guarded(module: Any) -> None:
            try:
                install(module)
            except Exception as error:
                self._on_failure(error)

        self.when_imported(name, guarded)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        self._on_any()
        if name not in self._callbacks and not self.around:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :] if self in sys.meta_path else []
        finders = (finder for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        # A file's loader serves that module alone, so it can be wrapped without changing its type.
        if spec and getattr(spec.loader, "name", None) == name and hasattr(spec.loader, "__dict__"):
            context = self.around(spec) if self.around else None
            if context or name in self._callbacks:
                self._wrap(spec, context or contextlib.nullcontext())
        return spec

    def _wrap(self, spec: ModuleSpec, context: contextlib.AbstractContextManager[None]) -> None:
        loader: Any = spec.loader

        def exec_module(module: ModuleType) -> None:
            del loader.exec_module
            with context:
                loader.exec_module(module)
                for callback in self._callbacks.pop(spec.name, ()):
                    callback(sys.modules.get(spec.name, module))

        loader.exec_module = exec_module
