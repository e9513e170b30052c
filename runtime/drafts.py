"""For `tune`: run an edit that has not been written. Python is handed the draft wherever it would read the file."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import io
import linecache
import sys
from collections.abc import Mapping
from types import CodeType
from typing import Any

from .origins import locate


def serve_drafts(texts: Mapping[str, str]) -> None:
    """`texts` has the bytes of each file as Latin-1, by its real path."""
    drafts = {path: text.encode("latin-1") for path, text in texts.items()}
    for path, draft in drafts.items():
        lines = importlib.util.decode_source(draft).splitlines(keepends=True)
        linecache.cache[path] = len(draft), None, lines, path
    loader = importlib.machinery.SourceFileLoader
    get_code, open_code = loader.get_code, io.open_code

    def get_drafted_code(self: Any, name: str) -> CodeType | None:
        """It neither reads nor writes cached bytecode."""
        draft = drafts.get(locate(self.path)[0])
        return get_code(self, name) if draft is None else compile(draft, self.path, "exec", dont_inherit=True)

    def open_drafted_code(path: str) -> Any:
        """For `runpy`, which also starts the script again in a spawned worker."""
        draft = drafts.get(locate(path)[0])
        return open_code(path) if draft is None else io.BytesIO(draft)

    def run_drafted_script(event: str, arguments: tuple[Any, ...]) -> None:
        """The interpreter opens a script by itself, and announces that just before."""
        if event == "cpython.run_file" and (draft := drafts.get(locate(arguments[0])[0])) is not None:
            main = vars(sys.modules["__main__"])
            main.update(__file__=arguments[0], __cached__=None)
            exec(compile(draft, arguments[0], "exec", dont_inherit=True), main)
            raise SystemExit

    vars(run_drafted_script)["__cantrace__"] = True  # Or the probes would be blind inside it.
    sys.addaudithook(run_drafted_script)
    loader.get_code = get_drafted_code  # type: ignore[method-assign,assignment]
    io.open_code = open_drafted_code
