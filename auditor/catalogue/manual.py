"""The rules' and checks' docstrings, for the terminal and for docs/rules.md."""

from __future__ import annotations

import re
import textwrap

from loadaudit.auditor.catalogue.entries import Entry, entries, static_entries

_BLOCK = re.compile(r"^(Example|Instead):\n((?:(?:    .*)?\n)*    .*)", re.MULTILINE)


def examples(entry: Entry) -> dict[str, str]:
    return {title: textwrap.dedent(code) + "\n" for title, code in _BLOCK.findall(entry.manual)}


def _groups() -> list[tuple[str, list[Entry]]]:
    checks = [entry for code, entry in entries().items() if code not in static_entries()]
    return [("Static rules", list(static_entries().values())), ("Runtime checks", checks)]


def _facts(entry: Entry) -> str:
    confirms = [rule.code for rule in static_entries().values() if rule.check == entry.check]
    if entry.code in static_entries():
        link = f" Confirmed by `{entry.check}`." if entry.check else ""
    else:
        link = f" Confirms {', '.join(confirms)}." if confirms else ""
    return f"Severity: {entry.severity}.{link} To fix: {entry.remedy}."


def listing() -> str:
    blocks = [
        "\n".join([title, *(f"  {e.code}  {e.name:<29} {e.summary}" for e in group)]) for title, group in _groups()
    ]
    return "\n\n".join([*blocks, "`loadaudit rule CODE` explains one."])


def explanation(entry: Entry) -> str:
    return f"{entry.code} {entry.name}\n\n{entry.manual}\n\n{textwrap.fill(_facts(entry), 116)}"


def page() -> str:
    parts = ["# Rules and checks", "<!-- Made from the docstrings by `make docs`. -->"]
    for title, group in _groups():
        rows = [f"| [{e.code}](#{e.code.lower()}-{e.name}) | `{e.name}` | {e.summary} |" for e in group]
        parts += [f"## {title}", "\n".join(["| Code | Name | Fault |", "|---|---|---|", *rows])]
        for entry in group:
            body = _BLOCK.sub(lambda block: f"{block[1]}:\n\n```python\n{textwrap.dedent(block[2])}\n```", entry.manual)
            parts += [f"### {entry.code} {entry.name}", body, _facts(entry)]
    return "\n\n".join(parts) + "\n"
