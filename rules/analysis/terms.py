"""libcst expressions as `ast` expressions, so that one name table serves the gate and the rules."""

from __future__ import annotations

import ast
import unicodedata
from collections.abc import Callable

from loadaudit.rules.analysis.lazy import cst


def identifier(name: cst.Name) -> str:
    return name.value if name.value.isascii() else unicodedata.normalize("NFKC", name.value)


def term(node: cst.CSTNode, start: Callable[[cst.CSTNode], tuple[int, int]]) -> ast.expr:
    """Keeps what names can be resolved through. Everything else becomes a list of its operands, or Ellipsis."""
    converted = _convert(node, lambda inner: term(inner, start))
    converted.lineno, converted.col_offset = start(node)
    return converted


def _convert(node: cst.CSTNode, inner: Callable[[cst.CSTNode], ast.expr]) -> ast.expr:
    match node:
        case cst.Name(value="True" | "False" | "None"):
            return ast.Constant({"True": True, "False": False, "None": None}[node.value])
        case cst.Name():
            return ast.Name(identifier(node))
        case cst.Attribute():
            return ast.Attribute(inner(node.value), identifier(node.attr))
        case cst.Call():
            positional = [inner(given.value) for given in node.args if not given.keyword and given.star != "**"]
            keywords = [
                ast.keyword(identifier(given.keyword) if given.keyword else None, inner(given.value))
                for given in node.args
                if given.keyword or given.star == "**"
            ]
            return ast.Call(inner(node.func), positional, keywords)
        case cst.Subscript(slice=[cst.SubscriptElement(slice=cst.Index(value=index))]):
            return ast.Subscript(inner(node.value), inner(index))
        case cst.SimpleString() | cst.Integer() | cst.Float():
            return ast.Constant(node.evaluated_value)
        case cst.FormattedString():
            return ast.JoinedStr([])
        case cst.Tuple() | cst.List() | cst.Set():
            return ast.Tuple([inner(element.value) for element in node.elements])
        case cst.Dict():
            pairs = [element for element in node.elements if isinstance(element, cst.DictElement)]
            return ast.Dict([inner(pair.key) for pair in pairs], [inner(pair.value) for pair in pairs])
        case cst.ListComp() | cst.SetComp() | cst.GeneratorExp():
            return ast.GeneratorExp(inner(node.elt), [])
        case cst.DictComp():
            return ast.GeneratorExp(inner(node.value), [])
        case cst.IfExp():
            return ast.BoolOp(ast.Or(), [inner(node.body), inner(node.orelse)])
        case cst.BooleanOperation():
            return ast.BoolOp(ast.Or(), [inner(node.left), inner(node.right)])
        case cst.BinaryOperation():
            return ast.BinOp(inner(node.left), ast.Add(), inner(node.right))
        case cst.NamedExpr():
            return inner(node.value)
        case cst.Await():
            return inner(node.expression)
        case cst.Lambda():
            return ast.Lambda(ast.arguments([], [], None, [], [], None, []), inner(node.body))
    return ast.Constant(...)
