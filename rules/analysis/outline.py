"""One cheap `ast` pass over a file: its scopes, the names each binds, and the raw material of the gate."""

from __future__ import annotations

import ast
import os
import re
import warnings
from typing import Any

from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.limits import NotAnalysable, check_nesting
from loadaudit.rules.analysis.scope import Binding, Position, Scope
from loadaudit.rules.analysis.source import Source

# Under these sizes no limit can have been passed, and the exact, slower measurement is skipped.
_SAFE_DEPTH = 40
_SAFE_CHARACTERS = 500_000
_MANY_PARENTHESES = re.compile(r"\((?:\s*\(){30}")
_TABLE_ITEMS = 100


def element_of(container: ast.expr, index: Any = ...) -> ast.expr:
    """An expression for one item of `container`; any item when no index is given."""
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
            from loadaudit.rules.analysis.downlevel import downlevel

            try:
                return ast.parse(downlevel(text), os.devnull)
            except (SyntaxError, ValueError, cst.ParserSyntaxError, cst.CSTLogicError):
                line, column = getattr(error, "lineno", 1) or 1, getattr(error, "offset", 1) or 1
                raise NotAnalysable(f"syntax error: {getattr(error, 'msg', error)}", line, max(column, 1)) from error


class _Builder:
    def __init__(self, module: Scope) -> None:
        self.module = self._scope = module
        self.deep = False
        self._block_end = module.last_line
        self._handlers = {getattr(ast, name[4:], None): getattr(self, name) for name in dir(self) if name[:4] == "_on_"}
        self._block(module.node.body, 0)

    def _visit(self, node: Any, depth: int) -> None:
        kind = type(node)
        if kind is ast.Name:
            if type(node.ctx) is ast.Load:
                self._scope.reads.add(node.id)
            return
        if kind is ast.Constant or not isinstance(node, ast.AST):
            return
        if depth > _SAFE_DEPTH and not self.deep:
            self.deep = True
            check_nesting(self.module.source.text)
        handler = self._handlers.get(kind)
        if handler and handler(node, depth + 1):
            return
        for name in node._fields:
            child = getattr(node, name, None)
            if type(child) is not list:
                if child is not None and name != "ctx":
                    self._visit(child, depth + 1)
            elif child and isinstance(child[0], ast.stmt):
                self._block(child, depth + 1)
            else:
                for item in child:
                    self._visit(item, depth + 1)

    def _block(self, statements: list[ast.stmt], depth: int) -> None:
        outer = self._block_end
        self._block_end = statements[-1].end_lineno or outer if statements else outer
        for statement in statements:
            self._visit(statement, depth)
        self._block_end = outer

    def _bind(self, name: str, value: ast.expr | str | Scope | None, start: Position, end: int | None = None) -> None:
        scope = home = self._scope
        if name in scope.outer_names:
            home = (scope.parent and scope.parent.binder(name)) or self.module
        binding = Binding(name, value, scope, start, end or self._block_end)
        home.bindings.setdefault(name, []).append(binding)

    def _assign(self, target: ast.expr, value: ast.expr, start: Position, end: int | None = None) -> None:
        if isinstance(target, ast.Name):
            self._bind(target.id, value, start, end)
        elif isinstance(target, (ast.Tuple, ast.List)):
            for index, item in enumerate(target.elts):
                self._assign(item, element_of(value, index), start, end)
        elif isinstance(target, ast.Starred):
            self._assign(target.value, ast.Constant(...), start, end)
        elif isinstance(target, ast.Subscript):
            self._assign_field(target.value, ast.List([value], ast.Load()), start)
        else:
            self._assign_field(target, value, start)

    def _assign_field(self, target: ast.expr, value: ast.expr, start: Position) -> None:
        if isinstance(target, ast.Attribute) and isinstance(target.value, ast.Name):
            method = self._scope.binder(target.value.id)
            if method and method.parent and method.receiver == target.value.id:
                binding = Binding(target.attr, value, self._scope, start, self._block_end)
                method.parent.fields.setdefault(target.attr, []).append(binding)

    def _define(self, node: ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef, depth: int) -> bool:
        outer = self._scope
        scope = Scope(outer.source, node, outer)
        outer.children.append(scope)
        self._bind(node.name, scope, (node.lineno, 0))
        header: list[ast.expr | None] = [*node.decorator_list, *getattr(node, "bases", ())]
        if not isinstance(node, ast.ClassDef):
            header += [*node.args.defaults, *node.args.kw_defaults]
        for expression in header:
            self._visit(expression, depth)
        self._scope = scope
        if not isinstance(node, ast.ClassDef):
            taken = node.args
            for argument in (*taken.posonlyargs, *taken.args, *taken.kwonlyargs, taken.vararg, taken.kwarg):
                if argument:
                    self._bind(argument.arg, None, (node.lineno, 0), node.end_lineno)
        self._block(node.body, depth)
        self._scope = outer
        return True

    _on_ClassDef = _on_FunctionDef = _on_AsyncFunctionDef = _define

    def _on_Import(self, node: ast.Import, depth: int) -> bool:
        for alias in node.names:
            package = alias.name.partition(".")[0]
            self._bind(alias.asname or package, alias.name if alias.asname else package, _end(node))
        return True

    def _on_ImportFrom(self, node: ast.ImportFrom, depth: int) -> bool:
        origin = "." * node.level + (f"{node.module}." if node.module else "")
        for alias in node.names:
            if alias.name == "*":
                self._scope.star_imports.append(origin)
            else:
                self._bind(alias.asname or alias.name, origin + alias.name, _end(node))
        return True

    def _on_Global(self, node: ast.Global | ast.Nonlocal, depth: int) -> None:
        self._scope.outer_names.update(node.names)

    _on_Nonlocal = _on_Global

    def _on_Assign(self, node: ast.Assign, depth: int) -> None:
        for target in node.targets:
            self._assign(target, node.value, _end(node))

    def _on_AnnAssign(self, node: ast.AnnAssign | ast.NamedExpr, depth: int) -> None:
        if node.value:
            self._assign(node.target, node.value, _end(node))

    _on_NamedExpr = _on_AnnAssign

    def _on_AugAssign(self, node: ast.AugAssign, depth: int) -> None:
        self._assign(node.target, ast.BinOp(node.target, node.op, node.value), _end(node))

    def _on_For(self, node: ast.For | ast.AsyncFor, depth: int) -> None:
        self._scope.loops.append(node)
        self._assign(node.target, element_of(node.iter), _end(node.iter), node.end_lineno)

    _on_AsyncFor = _on_For

    def _on_While(self, node: ast.While, depth: int) -> None:
        self._scope.loops.append(node)

    def _on_ListComp(self, node: ast.ListComp, depth: int) -> None:
        for loop in node.generators:
            if loop.ifs:
                self._scope.filters.append(loop.iter)
            self._assign(loop.target, element_of(loop.iter), (node.lineno, node.col_offset), node.end_lineno)

    _on_SetComp = _on_DictComp = _on_GeneratorExp = _on_ListComp

    def _on_withitem(self, node: ast.withitem, depth: int) -> None:
        self._scope.managed.add(node.context_expr)
        if node.optional_vars:
            self._assign(node.optional_vars, node.context_expr, _end(node.context_expr))

    def _on_ExceptHandler(self, node: ast.ExceptHandler, depth: int) -> None:
        if node.name:
            self._bind(node.name, ast.Constant(...), (node.lineno, node.col_offset), node.end_lineno)

    def _on_Attribute(self, node: ast.Attribute, depth: int) -> bool:
        self._scope.attributes.add(node.attr)
        if type(node.ctx) is not ast.Load:
            self._scope.stores.append(node)
        self._visit(node.value, depth)
        return True

    def _on_Subscript(self, node: ast.Subscript, depth: int) -> None:
        if type(node.ctx) is not ast.Load:
            self._scope.stores.append(node)

    def _on_Call(self, node: ast.Call, depth: int) -> None:
        self._scope.calls.append(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr == "append" and node.args:
            self._assign_field(node.func.value, ast.List(node.args, ast.Load()), _end(node))

    def _on_Expr(self, node: ast.Expr, depth: int) -> None:
        self._scope.expressions.append(node.value)

    def _on_Try(self, node: ast.Try, depth: int) -> None:
        self._scope.tries.append(node)

    _on_TryStar = _on_Try

    def _on_Return(self, node: ast.Return, depth: int) -> None:
        if node.value:
            self._scope.returns.append(node.value)

    def _on_Yield(self, node: ast.Yield | ast.YieldFrom, depth: int) -> None:
        self._scope.yields.append(node)

    _on_YieldFrom = _on_Yield

    def _on_Continue(self, node: ast.Continue, depth: int) -> None:
        self._scope.skips.append(node.lineno)

    def _on_Raise(self, node: ast.Raise, depth: int) -> None:
        self._scope.raises.append(node)

    def _on_BoolOp(self, node: ast.BoolOp, depth: int) -> None:
        self.deep = self.deep or len(node.values) > _SAFE_DEPTH

    def _on_List(self, node: ast.List | ast.Tuple | ast.Set | ast.Dict, depth: int) -> bool:
        """Large literal tables hold no finding and would cost libcst minutes, so they are noted and cut out."""
        items = node.values if isinstance(node, ast.Dict) else node.elts
        if len(items) <= _TABLE_ITEMS and _end(node)[0] - node.lineno <= _TABLE_ITEMS:
            return False
        if any(isinstance(inner, (ast.Call, ast.Yield, ast.NamedExpr, ast.Store)) for inner in ast.walk(node)):
            return False
        self._scope.reads.update(inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name))
        self._scope.tables.append(node)
        return True

    _on_Tuple = _on_Set = _on_Dict = _on_List


def _end(node: ast.stmt | ast.expr) -> Position:
    return node.end_lineno or node.lineno, node.end_col_offset or 0
