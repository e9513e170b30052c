"""The notebooks of a run: their code for the runtime, and their cells for the report."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.model import Finding, HotLine, Loader, Related, Report, StageShare
from loadaudit.auditor.report.strings import with_strings
from loadaudit.rules.syntax import notebook
from loadaudit.rules.syntax.limits import NotAnalysable
from loadaudit.rules.syntax.source import Source
from loadaudit.runtime.notebooks import Notebook

_PLACE = re.compile(r'([^\s"]+\.ipynb)(:|", line )(\d+)')


def notebooks_among(words: Iterable[str]) -> list[Notebook]:
    """Those that the words name, also inside a line for a shell."""
    names = (name for word in words for name in (word, *re.split(r"""[\s='"]+""", word)))
    paths = {os.path.realpath(name) for name in names if notebook.is_notebook(name) and os.path.isfile(name)}
    found = []
    for path in sorted(paths):
        data = Path(path).read_bytes()
        try:
            found.append(Notebook(path, *notebook.python_of(data), notebook.cells_of(data)))
        except NotAnalysable as error:
            raise Refusal(f"cannot read {os.path.relpath(path)}: {error}") from None
    return found


def name_cells(report: Report, notebooks: Sequence[Notebook]) -> None:
    """The run has numbered each notebook's lines through all its cells."""
    sources = {each.path: Source(each.path, each.text, each.starts) for each in notebooks}

    def located(path: str, line: int) -> tuple[int | None, int]:
        source = sources.get(os.path.realpath(path))
        return source.locate(line) if source else (None, line)

    def reworded(place: re.Match[str]) -> str:
        cell, line = located(place[1], int(place[3]))
        if cell is None:
            return place[0]
        return f"{place[1]}:cell {cell}:{line}" if place[2] == ":" else f'{place[1]}", cell {cell}, line {line}'

    places: list[Finding | Related | Loader | HotLine | StageShare] = [*report.findings, *report.loaders]
    places += [each for finding in report.findings for each in finding.related]
    for loader in report.loaders:
        places += [*loader.hot_lines, *loader.stages]
    for place in places:
        if place.cell is None and place.line:
            place.cell, place.line = located(place.path, place.line)
    vars(report).update(vars(with_strings(report, lambda text, field: _PLACE.sub(reworded, text))))
