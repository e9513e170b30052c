"""A notebook's cells run under the notebook's own path, with the line numbers that the linter gives them."""

from __future__ import annotations

import ast
import functools
import linecache
import os
import re
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

SUFFIX = ".ipynb"


class Notebook(NamedTuple):
    path: str
    text: str
    """All its code as one module, with IPython's own syntax masked."""
    starts: list[int]
    """The line of `text` at which each cell starts."""
    cells: list[str]
    """As they are written."""


_notebooks: dict[str, Notebook] = {}


def register(notebooks: Sequence[Any]) -> None:
    """Tracebacks, and our own looks at a running line, then find the code under that path."""
    for notebook in (Notebook(*each) for each in notebooks):
        _notebooks[notebook.path] = notebook
        lines = [line + "\n" for line in notebook.text.split("\n")]
        linecache.cache[notebook.path] = len(notebook.text), None, lines, notebook.path


def hook_kernel(compilerop: Any) -> None:
    """IPython would name each cell after a temporary file."""
    compiler = compilerop.CachingCompiler
    cache, parse = compiler.cache, compiler.ast_parse
    has_run: set[tuple[str, int]] = set()
    lines_before = 0

    @functools.wraps(cache)
    def cache_cell(self: Any, transformed_code: str, number: int = 0, raw_code: str | None = None) -> Any:
        nonlocal lines_before
        written = raw_code or transformed_code
        places = [
            (notebook.path, start)
            for notebook in _notebooks.values()
            for start, cell in zip(notebook.starts, notebook.cells, strict=True)
            if cell.strip() == written.strip()
        ]
        name = cache(self, transformed_code, number, raw_code)
        if not places or written.lstrip().startswith("%%"):
            return name
        path, start = next((each for each in places if each not in has_run), places[0])
        has_run.add((path, start))
        blank_lines = written[: len(written) - len(written.lstrip())].count("\n")  # IPython drops them.
        lines_before = start - 1 + blank_lines
        return path

    @functools.wraps(parse)
    def parse_cell(self: Any, source: str, filename: str = "<unknown>", symbol: str = "exec") -> Any:
        tree = parse(self, source, filename, symbol)
        return ast.increment_lineno(tree, lines_before) if filename in _notebooks else tree

    compiler.cache, compiler.ast_parse = cache_cell, parse_cell


def module_name(path: str) -> str:
    return "notebook_" + re.sub(r"\W", "_", os.path.basename(path).removesuffix(SUFFIX))


def run_up_to(path: str, name: str) -> ModuleType:
    """As a module, as far as it takes to define `name` and what that uses. Later cells would begin to train."""
    notebook = _notebooks[path]
    module = sys.modules.setdefault(module_name(path), ModuleType(module_name(path)))
    module.__file__ = path
    statements = ast.parse(notebook.text, path).body
    done, needed = getattr(module, "_statements_run", 0), _statements_needed(statements, name)
    module._statements_run = max(done, needed)  # type: ignore[attr-defined]
    exec(compile(ast.Module(statements[done:needed], []), path, "exec", dont_inherit=True), vars(module))
    return module


def _statements_needed(statements: list[ast.stmt], name: str) -> int:
    bound = [_names_bound(each) for each in statements]
    count = max((number for number, own in enumerate(bound, start=1) if name in own), default=0)
    while True:
        nodes = (node for each in statements[:count] for node in ast.walk(each))
        names = [node for node in nodes if isinstance(node, (ast.Name, ast.arg))]
        used = {node.id for node in names if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
        # Parameters and local variables share their names with those of the training loop.
        local = {node.arg for node in names if isinstance(node, ast.arg)}
        local |= {node.id for node in names if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        lacking = used.difference(local, *bound[:count])
        later = next((number for number, own in enumerate(bound, start=1) if own & lacking), None)
        if later is None:
            return count
        count = later


def _names_bound(statement: ast.AST) -> set[str]:
    """In the module's own scope."""
    if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        return {statement.name}
    if isinstance(statement, ast.alias):
        return {(statement.asname or statement.name).partition(".")[0]}
    if isinstance(statement, ast.Name):
        return {statement.id} if isinstance(statement.ctx, ast.Store) else set()
    if isinstance(statement, (ast.Lambda, ast.comprehension)):
        return set()
    return set().union(*map(_names_bound, ast.iter_child_nodes(statement)))
