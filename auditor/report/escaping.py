"""Keep the user's text as text, wherever it is written."""

from __future__ import annotations

import re

# Controls, lone surrogates, line separators, direction overrides, and what XML forbids.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_WORKFLOW_COMMAND = re.compile(r"^(\s*:)(?=:)|(##(?:vso)?)(?=\[)")


def plain(text: str) -> str:
    """One line that no terminal, XML parser or CI runner takes for an instruction."""
    visible = _UNSAFE.sub(lambda match: " " if match[0] in "\t\f" else ascii(match[0])[1:-1], text)
    return _WORKFLOW_COMMAND.sub(lambda match: match[0] + "\\", visible)


def plain_lines(text: str) -> str:
    return "\n".join(plain(line.removesuffix("\r")) for line in text.rstrip("\n").split("\n"))


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith(("tch", "ss")) else "s")
    if noun.endswith("ry"):
        plural = noun[:-1] + "ies"
    return f"{count:,} {noun if count == 1 else plural}"
