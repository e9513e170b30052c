"""A Jupyter notebook as one Python text, with IPython's own syntax masked line for line."""

from __future__ import annotations

import ast
import json
import re
import textwrap
import warnings

from loadaudit.rules.syntax.limits import NotAnalysable

_PYTHON_CELL_MAGICS = {"capture", "debug", "prun", "python", "python3", "time", "timeit"}
_MAGIC = re.compile(r"(\s*)(?:[%!?]|[\w.]+\?{1,2}\s*$)")
_ASSIGNED_MAGIC = re.compile(r"(\s*[\w.,() ]+?=\s*)[%!]")
_AUTOMAGIC = re.compile(r"(\s*)(?:cat|cd|conda|cp|env|ls|matplotlib|mkdir|mv|pip|rm|run|time|timeit)\s+[^=\s]")


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def cells_of(data: bytes) -> list[str]:
    """The code of each cell. Cells of every kind are counted, and a notebook in another language has none."""
    try:
        document = json.loads(data)
        metadata = document.get("metadata", {})
        language = metadata.get("kernelspec", {}).get("language") or metadata.get("language_info", {}).get("name")
        cells = ["".join(cell["source"]) if cell["cell_type"] == "code" else "" for cell in document["cells"]]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise NotAnalysable(f"it is not a Jupyter notebook of format 4 ({error!r})") from error
    return cells if str(language or "python").lower().startswith(("python", "ipython")) else []


def python_of(data: bytes) -> tuple[str, list[int]]:
    """The code of all cells, and the line at which each cell starts."""
    if not (cells := cells_of(data)):
        return "", []
    lines: list[str] = []
    starts = []
    for cell in cells:
        starts.append(len(lines) + 1)
        lines += _masked(textwrap.dedent(re.sub(r"\r\n?", "\n", cell)).split("\n"))
    return "\n".join(lines) + "\n", starts


def _masked(lines: list[str]) -> list[str]:
    cell_magic = re.match(r"\s*%%(\w+)", "\n".join(lines))
    if cell_magic and cell_magic[1] not in _PYTHON_CELL_MAGICS:
        return [""] * len(lines)
    # A line that starts with `%` or `!=` may continue an expression, so only what the parser rejects is masked.
    while (index := _rejected_line(lines)) is not None:
        if not (_mask(lines, _first_of_continued(lines, index)) or _mask(lines, index)):
            # Syntax newer than this interpreter hides the magics below it from the parser.
            for later in range(index + 1, len(lines)):
                if not re.match(r"\s*(%\s|!=)", lines[later]):
                    _mask(lines, later)
            break
    return lines


def _first_of_continued(lines: list[str], index: int) -> int:
    """The line that backslashes continue into this one. The parser may stumble over a command's second line."""
    while index and lines[index - 1].endswith("\\"):
        index -= 1
    return index


def _mask(lines: list[str], index: int) -> bool:
    if magic := _MAGIC.match(lines[index]) or _AUTOMAGIC.match(lines[index]):
        replacement = magic[1] + "pass"
    elif magic := _ASSIGNED_MAGIC.match(lines[index]):
        replacement = magic[1] + "..."
    else:
        return False
    while lines[index].endswith("\\") and index + 1 < len(lines):
        lines[index], replacement, index = replacement, "", index + 1
    lines[index] = replacement
    return True


def _rejected_line(lines: list[str]) -> int | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse("\n".join(lines))
    except SyntaxError as error:
        return min(error.lineno or 1, len(lines)) - 1
    except (ValueError, RecursionError, MemoryError):
        pass  # The parse of the whole notebook names the cause.
    return None
