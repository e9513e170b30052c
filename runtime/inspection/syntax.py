"""The statements around a running line."""

from __future__ import annotations

import ast
import gc
import inspect
import linecache
import math
import sys
import warnings
from functools import cache
from types import FrameType

from ..events.samples import Loop
from ..origins import OURS, USER, is_fork_point, locate

UNKNOWN = object()
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_LOOPS = (ast.For, ast.While)


@cache
def _tree(filename: str) -> ast.Module:
    was_collecting = gc.isenabled()
    gc.disable()  # So many new objects would set off a collection of all that the process holds.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse("".join(linecache.getlines(filename)))
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])
    finally:
        if was_collecting:
            gc.enable()


@cache
def statements_at(filename: str, line: int) -> list[ast.stmt]:
    """Those that hold the line, outermost first."""
    found: list[ast.stmt] = []
    pending: list[ast.AST] = [_tree(filename)]
    while pending:
        for child in ast.iter_child_nodes(pending.pop()):
            if isinstance(child, (ast.ExceptHandler, ast.match_case)):
                pending.append(child)
            elif isinstance(child, ast.stmt) and child.lineno <= line <= (child.end_lineno or line):
                found.append(child)
                pending.append(child)
    return found


def _in_own_function(frame: FrameType) -> list[ast.stmt]:
    statements = statements_at(frame.f_code.co_filename, frame.f_lineno)
    last_scope = max((index for index, each in enumerate(statements) if isinstance(each, _SCOPES)), default=-1)
    return statements[last_scope + 1 :]


@cache
def calls_at(filename: str, line: int) -> list[ast.Call]:
    """Those whose function's name is on the line."""
    inner = (node for statement in statements_at(filename, line)[-1:] for node in ast.walk(statement))
    return [node for node in inner if isinstance(node, ast.Call) and node.func.end_lineno == line]


def called_name(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


def value_of(node: ast.expr, frame: FrameType) -> object:
    """The value of a constant or a dotted name, found without running any code."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return frame.f_locals.get(node.id, frame.f_globals.get(node.id, UNKNOWN))
    if isinstance(node, ast.Attribute) and (owner := value_of(node.value, frame)) is not UNKNOWN:
        return inspect.getattr_static(owner, node.attr, UNKNOWN)
    return UNKNOWN


def plain_inputs(node: ast.expr, frame: FrameType) -> list[object]:
    """The numbers and strings that an expression is made of. Any other part is UNKNOWN."""
    if isinstance(node, (ast.BinOp, ast.UnaryOp, ast.List, ast.Tuple)):
        parts = (each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr))
        return [value for part in parts for value in plain_inputs(part, frame)]
    value = value_of(node, frame)
    return [value if type(value) in (int, str) else UNKNOWN]


def is_in_endless_loop(frame: FrameType) -> bool:
    loop = next((each for each in _in_own_function(frame) if isinstance(each, _LOOPS)), None)
    if isinstance(loop, ast.For):
        never_ends = isinstance(loop.iter, ast.Call) and called_name(loop.iter) in ("count", "cycle")
    else:
        never_ends = loop is not None and isinstance(loop.test, ast.Constant)
    return loop is not None and never_ends and not any(isinstance(n, (ast.Break, ast.Return)) for n in ast.walk(loop))


def is_under_main_guard(filename: str, line: int) -> bool:
    statements = statements_at(filename, line)
    return bool(statements) and isinstance(statements[0], ast.If) and "'__main__'" in ast.dump(statements[0].test)


def loop_around(frame: FrameType | None) -> Loop:
    """How the user's code, from this frame outward, goes through the loader that it has just asked for."""
    rounds: list[int | None] = []
    own: ast.For | None = None
    is_direct = True
    while frame and not is_fork_point(frame.f_code.co_filename, frame.f_code.co_name):
        origin = locate(frame.f_code.co_filename)[1]
        if origin == USER:
            statements = _in_own_function(frame)
            if is_direct and statements and isinstance(statements[-1], ast.For):
                own, statements = statements[-1], statements[:-1]
            rounds += [_rounds(each, frame) for each in statements if isinstance(each, _LOOPS)]
            is_direct = False
        elif origin != OURS and frame.f_code.co_name not in ("__iter__", "__init__", "_get_iterator", "_reset"):
            is_direct = False
        frame = frame.f_back
    epochs = math.prod(each or 0 for each in rounds) if own or rounds else 0
    return Loop(bool(rounds), runs_to_end=own is not None and _has_no_way_out(own), epochs=epochs or None)


def divides_in_outer_loop(frame: FrameType | None) -> bool:
    """Whether the user's loops, around the one that draws the batches, assign or pass on a whole quotient."""
    while frame and not is_fork_point(frame.f_code.co_filename, frame.f_code.co_name):
        statements = _in_own_function(frame) if locate(frame.f_code.co_filename)[1] == USER else []
        # `for epoch in range(...)` counts for itself, unless the line that waits is no loop over the batches.
        loops = [each for each in statements[:-1] if isinstance(each, _LOOPS)]
        if loops and not (isinstance(loops[-1], ast.For) and isinstance(statements[-1], ast.For)):
            own = set(ast.walk(statements[-1])) if isinstance(statements[-1], ast.For) else set()
            if any(_is_quotient(node) for node in ast.walk(loops[0]) if node not in own):
                return True
        frame = frame.f_back
    return False


def _is_quotient(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        is_rounded = called_name(node) in ("int", "floor") and any(isinstance(each, ast.Div) for each in ast.walk(node))
        return is_rounded or called_name(node) == "divmod"
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv)


def qualified_name_at(filename: str, first_line: int) -> str:
    """The `__qualname__` of the function whose code, with its decorators, begins on that line."""
    pending: list[tuple[ast.AST, str]] = [(_tree(filename), "")]
    while pending:
        parent, prefix = pending.pop()
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.ClassDef):
                pending.append((node, f"{prefix}{node.name}."))
            elif not isinstance(node, ast.FunctionDef):
                pending.append((node, prefix))
            elif min([node.lineno, *(each.lineno for each in node.decorator_list)]) == first_line:
                return prefix + node.name
            else:
                pending.append((node, f"{prefix}{node.name}.<locals>."))
    return ""


def _rounds(loop: ast.For | ast.While, frame: FrameType) -> int | None:
    if not (isinstance(loop, ast.For) and isinstance(loop.iter, ast.Call) and called_name(loop.iter) == "range"):
        return None
    bounds = [number for each in loop.iter.args if (number := _number(each, frame)) is not None]
    if len(bounds) < len(loop.iter.args):
        return None
    return len(range(*bounds)[: sys.maxsize])


def _number(node: ast.expr, frame: FrameType) -> int | None:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        left, right = _number(node.left, frame), _number(node.right, frame)
        return None if left is None or right is None else left + right
    value = value_of(node, frame)
    return value if type(value) is int else None


def _has_no_way_out(loop: ast.For) -> bool:
    cutters = {called_name(node) for node in ast.walk(loop.iter) if isinstance(node, ast.Call)} & {"islice", "zip"}
    return not cutters and not any(isinstance(node, (ast.Break, ast.Return, ast.Yield)) for node in ast.walk(loop))


def only_tests(frame: FrameType, method: str) -> bool:
    """Whether the line calls the method only to choose a branch, and the function then neither raises nor tells."""
    statements = statements_at(frame.f_code.co_filename, frame.f_lineno)
    if not statements:
        return False
    branch = statements[-1]
    tests = [each for node in ast.walk(branch) if isinstance(node, ast.comprehension) for each in node.ifs]
    tests += [branch.test] if isinstance(branch, ast.If) else []
    calls = [node for node in ast.walk(branch) if isinstance(node, ast.Call) and called_name(node) == method]
    if not calls or any(all(call not in ast.walk(test) for test in tests) for call in calls):
        return False
    if not isinstance(branch, ast.If):
        return True
    test = ast.unparse(branch.test)
    on_failure = branch.orelse if f"{method}() is None" in test or "not " in test.replace("is not", "") else branch.body
    return all(isinstance(each, (ast.Pass, ast.Continue)) for each in on_failure)
