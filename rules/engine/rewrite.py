"""Apply fixes with libcst, keeping every other byte."""

from __future__ import annotations

from collections.abc import Sequence

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from loadaudit.rules.engine.fixes import Fix


class NotRewritable(Exception):
    """The message completes "not fixed: ..."."""


def rewrite(data: bytes, fixes: Sequence[Fix]) -> bytes:
    """Fixes that overlap an earlier one are left for the next round."""
    try:
        module = cst.parse_module(data)
    except (cst.ParserSyntaxError, cst.CSTLogicError) as error:
        raise NotRewritable("libcst cannot parse it") from error
    if module.bytes != data:
        raise NotRewritable("libcst would change other bytes of it")
    apart: list[Fix] = []
    for fix in sorted(set(fixes)):
        if all(fix.first > other.last or fix.last < other.first for other in apart):
            apart.append(fix)
    return MetadataWrapper(module, unsafe_skip_copy=True).visit(_Fixer(apart)).bytes


class _Fixer(cst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, fixes: list[Fix]) -> None:
        self._fixes = fixes

    def _line(self, node: cst.CSTNode) -> int:
        return self.get_metadata(PositionProvider, node).start.line

    def leave_Expr(self, original_node: cst.Expr, updated_node: cst.Expr) -> cst.BaseSmallStatement:
        if any(fix.kind == "raise" and fix.first == self._line(original_node) for fix in self._fixes):
            return cst.Raise(updated_node.value, semicolon=updated_node.semicolon)
        return updated_node

    def leave_IndentedBlock(self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock) -> cst.BaseSuite:
        return updated_node.with_changes(body=self._fixed(original_node.body, updated_node.body, updated_node.indent))

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        return updated_node.with_changes(body=self._fixed(original_node.body, updated_node.body, None))

    def _fixed(
        self, original: Sequence[cst.BaseStatement], updated: Sequence[cst.BaseStatement], indent: str | None
    ) -> list[cst.BaseStatement]:
        body, index_of = list(updated), {self._line(statement): index for index, statement in enumerate(original)}
        for fix in sorted(self._fixes, key=lambda each: -each.first):
            if fix.kind != "raise" and fix.first in index_of and fix.last in index_of:
                first, end = index_of[fix.first], index_of[fix.last] + 1
                if fix.kind == "finally":
                    split = index_of[fix.split]
                    protected, final = (
                        cst.IndentedBlock(part, indent=indent) for part in (body[first:split], body[split:end])
                    )
                    body[first:end] = [cst.Try(protected, finalbody=cst.Finally(final))]
                else:
                    body[first:end] = [_with(body[first:end], bool(fix.split), indent)]
        return body


def _with(statements: list[cst.BaseStatement], ends_in_close: bool, indent: str | None) -> cst.With:
    opening = cst.ensure_type(statements[0], cst.SimpleStatementLine)
    assignment = cst.ensure_type(opening.body[0], cst.Assign)
    footer: list[cst.EmptyLine] = []
    if ends_in_close:
        close = cst.ensure_type(statements.pop(), cst.SimpleStatementLine)
        footer = [line for line in close.leading_lines if line.comment]
        if comment := close.trailing_whitespace.comment:
            footer.append(cst.EmptyLine(comment=comment))
    block = cst.IndentedBlock(statements[1:], header=opening.trailing_whitespace, indent=indent, footer=footer)
    item = cst.WithItem(assignment.value, cst.AsName(cst.ensure_type(assignment.targets[0].target, cst.Name)))
    return cst.With([item], block, leading_lines=opening.leading_lines)
