"""Find lines by the names that they use. Assigning an attribute raises no event, so its writer is found this way."""

from __future__ import annotations

import dis
import functools
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import NamedTuple

from ..origins import LIBRARY, USER, Frame, frame_at, locate

_YIELDS = {"YIELD_VALUE", "YIELD_FROM"}


class Line(NamedTuple):
    names: set[str]
    """Every name and string on the line."""
    stores: set[str]
    """The attributes and globals that it assigns, and `[]` for an item."""
    operations: set[str]
    read_globals: set[str]
    attribute_stores: set[str]


@functools.lru_cache(maxsize=256)
def lines_of(code: CodeType) -> dict[int, Line]:
    starts = {offset: line for offset, line in dis.findlinestarts(code) if line}
    found: dict[int, Line] = {}
    number = code.co_firstlineno
    for instruction in dis.get_instructions(code):
        number = starts.get(instruction.offset, number)
        line = found.setdefault(number, Line(set(), set(), set(), set(), set()))
        line.operations.add(instruction.opname)
        words = instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
        line.names.update(word for word in words if isinstance(word, str))
        if instruction.opname in ("STORE_ATTR", "STORE_GLOBAL", "STORE_NAME", "DELETE_ATTR"):
            line.stores.add(instruction.argval)
            if instruction.opname.endswith("_ATTR"):
                line.attribute_stores.add(instruction.argval)
        elif instruction.opname == "LOAD_GLOBAL":
            line.read_globals.add(instruction.argval)
        elif instruction.opname == "STORE_SUBSCR":
            line.stores.add("[]")
    return found


def lines_using(codes: Iterable[CodeType], word: str) -> Iterator[tuple[Frame, Line]]:
    for code in codes:
        texts = (each for each in code.co_consts if type(each) is str)
        if word in code.co_names or word in code.co_varnames or word in texts:
            for number, line in lines_of(code).items():
                if word in line.names:
                    yield frame_at(code.co_filename, number, code.co_name), line


def methods_of(instance: object) -> list[CodeType]:
    members = (member for cls in type(instance).__mro__ for member in vars(cls).values())
    codes = (member.__code__ for member in members if type(member) is FunctionType)
    return [code for code in codes if locate(code.co_filename)[1] in (USER, LIBRARY)]


def changes_itself_at_the_end(instance: object) -> bool:
    """Whether its `__iter__` assigns an attribute after its last `yield`, as one does that counts its epochs."""
    for code in (each for each in methods_of(instance) if each.co_name == "__iter__"):
        lines = lines_of(code)
        last = max((number for number, line in lines.items() if line.operations & _YIELDS), default=None)
        if last and any(line.attribute_stores for number, line in lines.items() if number > last):
            return True
    return False


def definition_of(value: object) -> Frame | None:
    """Where a function, or an object's class, is written. `functools.wraps` cannot disguise this."""
    for _ in range(5):
        inner = next(filter(None, (_own_attribute(value, name) for name in ("__func__", "func", "fget"))), None)
        value = inner or value
    if type(value) is FunctionType:
        return frame_at(value.__code__.co_filename, value.__code__.co_firstlineno, value.__code__.co_name)
    cls = value if issubclass(type(value), type) else type(value)
    members = (member for base in cls.__mro__ for member in vars(base).values() if type(member) is FunctionType)  # type: ignore[attr-defined]
    return definition_of(first) if (first := next(members, None)) else None


def _own_attribute(value: object, name: str) -> object:
    is_wrapper = type(value).__module__ in ("builtins", "functools") and not issubclass(type(value), type)
    return getattr(value, name, None) if is_wrapper else None
