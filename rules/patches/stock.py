"""Which attributes torch comes with. `check` never imports torch, so they are listed in `torch_names.txt`."""

from __future__ import annotations

from functools import cache
from pathlib import Path

TABLE = Path(__file__).with_name("torch_names.txt")


@cache
def stock_names() -> dict[str, set[str]]:
    """The attributes of each listed namespace. `torch.nn.*` has those of all the classes in `torch.nn`."""
    found: dict[str, set[str]] = {}
    names: set[str] = set()
    for line in TABLE.read_text(encoding="utf-8").splitlines():
        if line.endswith(":"):
            names = found[line.removesuffix(":")] = set()
        elif not line.startswith("#"):
            names.update(line.split())
    return found


def torch_has(dotted: str) -> bool | None:
    """Whether stock torch has this attribute. None where its owner is not listed, or its name is computed."""
    owner, _, attribute = dotted.rpartition(".")
    if not attribute.isidentifier():
        return None
    table = stock_names()
    if owner in table:
        return attribute in table[owner]
    module, _, class_name = owner.rpartition(".")
    if class_name[:1].isupper() and class_name in table.get(module, ()) and f"{module}.*" in table:
        return attribute in table[f"{module}.*"]
    return None
