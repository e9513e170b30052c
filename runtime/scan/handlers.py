"""Whether a fetch can swallow an error at all. Where it cannot, the scan needs no tracer, which doubles its time."""

from __future__ import annotations

import dis
import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..inspection.bytecode import methods_of
from ..inspection.reach import reachable
from ..origins import USER, is_toolbox, locate


def may_swallow(dataset: Any, called: list[CodeType]) -> bool:
    """`called` is the code that the first samples ran. A bad sample may lead to any function that this names."""
    libraries = [code for code in called if locate(code.co_filename)[1] != USER]
    pending = [code for code in called if locate(code.co_filename)[1] == USER]
    for held in reachable({"dataset": dataset}):
        if held.path.startswith("dataset"):
            pending += [held.value.__code__] if type(held.value) is FunctionType else methods_of(held.value)
    by_name, own = _users_functions(), set[CodeType]()
    while pending:
        code = pending.pop()
        if code not in own and locate(code.co_filename)[1] == USER:
            own.add(code)
            pending += [each for each in code.co_consts if isinstance(each, CodeType)]
            pending += [each for name in code.co_names for each in by_name[name]]
    # A library's handler counts only around the user's code, and a decoder calls none.
    around = [code for code in libraries if not is_toolbox(locate(code.co_filename)[0])] if own else []
    return any(map(_handles_errors, [*own, *around]))


def _users_functions() -> dict[str, list[CodeType]]:
    """Under their own names, and a class's methods under its name too."""
    found: dict[str, list[CodeType]] = defaultdict(list)
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and "site-packages" not in file and locate(file)[1] == USER:
            for name, value in list(vars(module).items()):
                for code in _codes_of(value):
                    found[name].append(code)
                    found[code.co_name].append(code)
    return found


def _codes_of(value: Any) -> Iterator[CodeType]:
    members = vars(value).values() if isinstance(value, type) else [value]
    for member in (each for each in members if type(each).__module__ in ("builtins", "functools")):
        wrapped = () if isinstance(member, ModuleType) else ("__func__", "fget", "__wrapped__")
        inner = [member, *(getattr(member, name, None) for name in wrapped)]
        yield from (each.__code__ for each in inner if type(each) is FunctionType)


def _handles_errors(code: CodeType) -> bool:
    """A plain `with` does not, though it is compiled to a handler too."""
    if "suppress" in code.co_names or code.co_name == "__exit__":
        return True
    names = [each.opname for each in dis.get_instructions(code)]
    pairs = itertools.pairwise(names)
    return "SETUP_FINALLY" in names or any(
        pair[0] == "PUSH_EXC_INFO" and pair[1] != "WITH_EXCEPT_START" for pair in pairs
    )
