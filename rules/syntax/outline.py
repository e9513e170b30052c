"""One cheap `ast` pass over a file: its scopes, and what each binds, calls and stores."""

from __future__ import annotations

import ast
import os
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from loadaudit.rules import knowledge
from loadaudit.rules.syntax.lazy import cst
from loadaudit.rules.syntax.limits import NotAnalysable, check_nesting
from loadaudit.rules.syntax.scope import CHILD_FIELDS, Binding, Block, Position, Scope, end_of, start_of
from loadaudit.rules.syntax.source import Source

# Under these sizes no limit can have been passed, and the exact, slower measurement is skipped.
_SAFE_DEPTH = 40
_SAFE_CHARACTERS = 500_000
_MANY_PARENTHESES = re.compile(r"\((?:\s*\(){30}")
_TABLE_ITEMS = 100
_ADDS = knowledge.ADDS_ITEM.words | knowledge.ADDS_ITEMS.words


def element_of(container: ast.expr, index: Any = ...) -> ast.expr:
    """An expression for one item of `container`. With no index, it is what iterating gives."""
    return ast.Subscript(container, ast.Constant(index), ast.Load())


def outline(source: Source) -> Scope:
    """Raises NotAnalysable for bad syntax and for input past the limits."""
    measured = len(source.text) > _SAFE_CHARACTERS
    if measured:
        check_nesting(source.text)
    builder = _Builder(Scope(source, _parse(source.text), None))
    if not measured and (builder.deep or _MANY_PARENTHESES.search(source.text)):
        check_nesting(source.text)
    return builder.module


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(text, os.devnull)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            check_nesting(text)
            from loadaudit.rules.syntax.downlevel import downlevel

            try:
                return ast.parse(downlevel(text), os.devnull)
            except (SyntaxError, ValueError, cst.ParserSyntaxError, cst.CSTLogicError):
                line, column = getattr(error, "lineno", 1) or 1, getattr(error, "offset", 1) or 1
                raise NotAnalysable(f"syntax error: {getattr(error, 'msg', error)}", line, max(column, 1)) from error


class _Builder:
    """Every node of every file passes through here, so the common kinds take short cuts."""

    def __init__(self, module: Scope) -> None:
        self.module = self._scope = module
        self.deep = False
        self._block = Block(1, module.source.text.count("\n") + 1, None)
        self._each(module.node.body, 0)

    def _visit(self, node: Any, depth: int) -> None:
        kind = type(node)
        while kind is ast.Attribute:
            self._scope.attributes.add(node.attr)
            if type(node.ctx) is not ast.Load:
                self._scope.stores.append(node)
            node, depth = node.value, depth + 1
            kind = type(node)
        if depth > _SAFE_DEPTH and not self.deep:
            self.deep = True
            check_nesting(self.module.source.text)
        if kind is ast.Name:
            if type(node.ctx) is ast.Load:
                self._scope.reads.add(node.id)
        elif kind is not ast.Constant and not ((handler := _HANDLERS.get(kind)) and handler(self, node, depth + 1)):
            for name in CHILD_FIELDS.get(kind, ()):
                child = getattr(node, name)
                if type(child) is list:
                    for item in child:
                        self._visit(item, depth + 1)
                elif child is not None:
                    self._visit(child, depth + 1)

    def _each(self, nodes: list[Any], depth: int) -> None:
        for node in nodes:
            self._visit(node, depth)

    def _branch(self, statements: list[ast.stmt], depth: int) -> Block | None:
        if not statements:
            return None
        block = self._block = Block(statements[0].lineno, end_of(statements[-1])[0], self._block)
        self._each(statements, depth)
        self._block = block.parent or block
        return block

    def _bind(self, name: str, value: ast.expr | str | Scope | None, start: Position, adds: bool = False) -> None:
        scope = home = self._scope
        if name in scope.outer_names:
            home = (scope.parent and scope.parent.binder(name)) or self.module
        elif adds:
            home = scope.binder(name) or scope
            if name not in home.bindings:
                return
        home.bindings.setdefault(name, []).append(Binding(name, value, scope, start, self._block, adds))

    def _assign(self, target: ast.expr, value: ast.expr, start: Position, adds: bool = False) -> None:
        for part, given in ((target, value),) if type(target) is ast.Name else _unpacked(target, value):
            if not adds:
                self._scope.assignments.append((part, given))
            if isinstance(part, ast.Name):
                self._bind(part.id, given, start, adds)
            elif isinstance(part, ast.Subscript):
                self._assign(part.value, ast.Dict([part.slice], [given]), start, adds=True)
            elif isinstance(part, ast.Attribute) and isinstance(part.value, ast.Name):
                method = self._scope.binder(part.value.id)
                if method and method.parent and method.receiver == part.value.id:
                    binding = Binding(part.attr, given, self._scope, start, self._block, adds)
                    method.parent.fields.setdefault(part.attr, []).append(binding)

    def _define(self, node: ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef, depth: int) -> bool:
        outer, outer_block = self._scope, self._block
        scope = Scope(outer.source, node, outer)
        outer.children.append(scope)
        self._bind(node.name, scope, (node.lineno, 0))
        self._each(node.decorator_list, depth)
        is_class = isinstance(node, ast.ClassDef)
        self._each(node.bases if isinstance(node, ast.ClassDef) else node.args.defaults + node.args.kw_defaults, depth)
        self._scope, self._block = scope, Block(node.lineno, end_of(node)[0], None)
        for name in () if is_class else _parameters(node.args):  # type: ignore[union-attr]
            self._bind(name, None, (node.lineno, 0))
        self._each(node.body, depth)
        self._scope, self._block = outer, outer_block
        return True

    _on_ClassDef = _on_FunctionDef = _on_AsyncFunctionDef = _define

    def _on_Import(self, node: ast.Import, depth: int) -> bool:
        for alias in node.names:
            package = alias.name.partition(".")[0]
            self._bind(alias.asname or package, alias.name if alias.asname else package, end_of(node))
        return True

    def _on_ImportFrom(self, node: ast.ImportFrom, depth: int) -> bool:
        origin = "." * node.level + (f"{node.module}." if node.module else "")
        for alias in node.names:
            if alias.name == "*":
                self._scope.star_imports.append(origin)
            else:
                self._bind(alias.asname or alias.name, origin + alias.name, end_of(node))
        return True

    def _on_Global(self, node: ast.Global | ast.Nonlocal, depth: int) -> bool:
        self._scope.outer_names.update(node.names)
        return True

    _on_Nonlocal = _on_Global

    def _on_Assign(self, node: ast.Assign, depth: int) -> bool:
        for target in node.targets:
            self._assign(target, node.value, end_of(node))
            if type(target) is not ast.Name:
                self._visit(target, depth)
        self._visit(node.value, depth)
        return True

    def _on_AnnAssign(self, node: ast.AnnAssign | ast.NamedExpr, depth: int) -> bool:
        if node.value:
            self._assign(node.target, node.value, end_of(node))
            self._each([node.target, node.value], depth)
        return True

    _on_NamedExpr = _on_AnnAssign

    def _on_AugAssign(self, node: ast.AugAssign, depth: int) -> None:
        self._assign(node.target, ast.copy_location(ast.BinOp(node.target, node.op, node.value), node), end_of(node))

    def _on_If(self, node: ast.If, depth: int) -> bool:
        self._visit(node.test, depth)
        body, orelse = self._branch(node.body, depth), self._branch(node.orelse, depth)
        for block, statements in ((body, node.body), (orelse, node.orelse)):
            if block and isinstance(statements[-1], (ast.Return, ast.Raise)):
                block.ending = type(statements[-1])
        if body and orelse:
            # One way is a copy, since a cycle would outlive the outline: the collector is off during a run.
            body.other_branch, orelse.other_branch = orelse, Block(body.first, body.last, None, ending=body.ending)
        return True

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While, depth: int) -> bool:
        self._scope.loops.append(node)
        outer = self._block
        self._block = Block(node.lineno, end_of(node.body[-1])[0], outer, is_loop=True)
        if isinstance(node, ast.While):
            self._visit(node.test, depth)
        else:
            self._block.first = node.body[0].lineno
            self._assign(node.target, element_of(node.iter), end_of(node.iter))
            self._each([node.target, node.iter], depth)
        self._each(node.body, depth)
        self._block = outer
        self._branch(node.orelse, depth)
        return True

    _on_For = _on_AsyncFor = _on_While = _loop

    def _on_Try(self, node: ast.Try, depth: int) -> bool:
        self._scope.tries.append(node)
        self._branch(node.body, depth)
        for handler in node.handlers:
            self._visit(handler.type, depth)
            outer, self._block = self._block, Block(handler.lineno, handler.end_lineno or handler.lineno, self._block)
            if handler.name:
                self._bind(handler.name, ast.Constant(...), (handler.lineno, handler.col_offset))
            self._each(handler.body, depth)
            self._block = outer
        self._branch(node.orelse, depth)
        self._each(node.finalbody, depth)
        return True

    _on_TryStar = _on_Try

    def _on_match_case(self, node: ast.match_case, depth: int) -> bool:
        for pattern in ast.walk(node.pattern):
            if name := getattr(pattern, "name", None):
                self._bind(name, ast.Constant(...), start_of(node.body[0]))
        self._each([node.pattern, node.guard], depth)
        self._branch(node.body, depth)
        return True

    def _on_ListComp(self, node: ast.ListComp, depth: int) -> None:
        self._scope.comprehensions += node.generators
        for loop in node.generators:
            for part, value in _unpacked(loop.target, element_of(loop.iter)):
                if isinstance(part, ast.Name):
                    self._scope.inline_bindings.setdefault(part.id, []).append((node, value))

    _on_SetComp = _on_DictComp = _on_GeneratorExp = _on_ListComp

    def _on_Lambda(self, node: ast.Lambda, depth: int) -> None:
        self._scope.has_lambdas = True
        for name in _parameters(node.args):
            self._scope.inline_bindings.setdefault(name, []).append((node.body, node))

    def _on_withitem(self, node: ast.withitem, depth: int) -> None:
        self._scope.managed.append(node.context_expr)
        if node.optional_vars:
            self._assign(node.optional_vars, node.context_expr, end_of(node.context_expr))

    def _on_Subscript(self, node: ast.Subscript, depth: int) -> None:
        if type(node.ctx) is not ast.Load:
            self._scope.stores.append(node)

    def _on_Call(self, node: ast.Call, depth: int) -> bool:
        self._scope.calls.append(node)
        method = node.func
        if type(method) is ast.Attribute and method.attr in _ADDS:
            for display in _added(method.attr, node):
                self._assign(method.value, display, end_of(node), adds=True)
        self._visit(method, depth)
        for given in node.args:
            self._visit(given, depth)
        for keyword in node.keywords:
            self._visit(keyword.value, depth)
        return True

    def _on_Expr(self, node: ast.Expr, depth: int) -> bool:
        if type(node.value) is not ast.Constant:
            self._scope.expressions.append(node.value)
            self._visit(node.value, depth)
        return True

    def _on_Assert(self, node: ast.Assert, depth: int) -> None:
        self._scope.asserted.append(node.test)

    def _on_Return(self, node: ast.Return, depth: int) -> None:
        if node.value:
            self._scope.returns.append(node.value)

    def _on_Yield(self, node: ast.Yield | ast.YieldFrom, depth: int) -> None:
        self._scope.yields.append(node)

    _on_YieldFrom = _on_Yield

    def _on_Continue(self, node: ast.Continue, depth: int) -> None:
        self._scope.skips.append(node)

    def _on_BoolOp(self, node: ast.BoolOp, depth: int) -> None:
        self.deep = self.deep or len(node.values) > _SAFE_DEPTH

    def _on_List(self, node: ast.List | ast.Tuple | ast.Set | ast.Dict, depth: int) -> bool:
        """Large literal tables hold no finding and would cost libcst minutes, so they are noted and cut out."""
        items = node.values if isinstance(node, ast.Dict) else node.elts
        if len(items) <= _TABLE_ITEMS and end_of(node)[0] - node.lineno <= _TABLE_ITEMS:
            return False
        if any(isinstance(inner, (ast.Call, ast.Yield, ast.NamedExpr, ast.Store)) for inner in ast.walk(node)):
            return False
        self._scope.reads.update(inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name))
        self._scope.tables.append(node)
        return True

    _on_Tuple = _on_Set = _on_Dict = _on_List


_HANDLERS: dict[object, Callable[[_Builder, Any, int], object]] = {
    getattr(ast, name[4:], None): method for name, method in vars(_Builder).items() if name.startswith("_on_")
}


def _parameters(taken: ast.arguments) -> list[str]:
    return [
        each.arg for each in (*taken.posonlyargs, *taken.args, *taken.kwonlyargs, taken.vararg, taken.kwarg) if each
    ]


def _unpacked(target: ast.expr, value: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    if isinstance(target, (ast.Tuple, ast.List)):
        written = value.elts if isinstance(value, (ast.Tuple, ast.List)) else []
        for index, item in enumerate(target.elts):
            yield from _unpacked(item, written[index] if len(written) == len(target.elts) else element_of(value, index))
    elif isinstance(target, ast.Starred):
        yield target.value, ast.Constant(...)
    else:
        yield target, value


def _added(method: str, call: ast.Call) -> Iterator[ast.expr]:
    """A display of what the method puts into its container."""
    if call.keywords and method in knowledge.ADDS_ITEMS.words:
        keys = [ast.Constant(each.arg) if each.arg else None for each in call.keywords]
        yield ast.Dict(list(keys), [each.value for each in call.keywords])
    if call.args and method == "update":
        yield ast.Dict([None], call.args[:1])
    elif len(call.args) == 2 and method == "setdefault":
        yield ast.Dict([call.args[0]], [call.args[1]])
    elif call.args:
        item = call.args[-1 if method == "insert" else 0]
        yield ast.List([ast.Starred(item) if method in knowledge.ADDS_ITEMS.words else item])
