"""Rewrite syntax newer than the interpreter, line for line, so that `ast` can outline the file."""

from __future__ import annotations

import dataclasses

import libcst as cst


def downlevel(text: str) -> str:
    module = cst.parse_module(text)
    return module.visit(_OlderSyntax(module)).code


class _OlderSyntax(cst.CSTTransformer):
    def __init__(self, module: cst.Module) -> None:
        self._module = module

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        return self._older(updated_node)  # type: ignore[return-value]

    def _older(self, node: cst.CSTNode) -> cst.CSTNode:
        match node:
            case (
                cst.FunctionDef(type_parameters=cst.TypeParameters() as parameters)
                | cst.ClassDef(type_parameters=cst.TypeParameters() as parameters)
            ):
                return node.with_changes(type_parameters=None, whitespace_after_name=self._gap(parameters))
            case cst.TypeAlias():
                gap = self._gap(node.type_parameters) if node.type_parameters else cst.SimpleWhitespace(" ")
                target = cst.AssignTarget(node.name, whitespace_before_equal=gap)
                return cst.Assign([target], node.value, semicolon=node.semicolon)
            case cst.FormattedString() | cst.TemplatedString():
                return cst.SimpleString('"""' + "\n" * self._breaks(node) + '"""')
            case (
                cst.ExceptHandler(type=cst.Tuple(lpar=[]) as types)
                | cst.ExceptStarHandler(type=cst.Tuple(lpar=[]) as types)
            ):
                return node.with_changes(type=types.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()]))
            case cst.TryStar():
                handlers = [_recast(handler, cst.ExceptHandler) for handler in node.handlers]
                return _recast(node, cst.Try, handlers=handlers)
            case cst.Index(star="*"):
                return node.with_changes(star=None)
            case cst.Annotation(annotation=cst.StarredElement(value=value)):
                return node.with_changes(annotation=value)
            case (
                cst.ListComp(elt=cst.StarredElement(value=value))
                | cst.SetComp(elt=cst.StarredElement(value=value))
                | cst.GeneratorExp(elt=cst.StarredElement(value=value))
            ):
                return node.with_changes(elt=value)
            case cst.StarredDictComp():
                return _recast(node, cst.SetComp, elt=node.value)
            case cst.LazyImport():
                return _recast(node, cst.Import)
            case cst.LazyImportFrom():
                return _recast(node, cst.ImportFrom)
        return node

    def _breaks(self, node: cst.CSTNode) -> int:
        return self._module.code_for_node(node).count("\n")

    def _gap(self, removed: cst.CSTNode) -> cst.SimpleWhitespace:
        return cst.SimpleWhitespace(" " + "\\\n" * self._breaks(removed))


def _recast(node: cst.CSTNode, kind: type[cst.CSTNode], **changes: object) -> cst.CSTNode:
    shared = {field.name for field in dataclasses.fields(kind)} - {"whitespace_after_except"}
    return kind(**{name: getattr(node, name) for name in shared if hasattr(node, name)} | changes)
