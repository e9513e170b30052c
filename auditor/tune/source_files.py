"""One file of the user's, and the edits that wait to be made in it. The linter's model says where they go."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from loadaudit.auditor.system.paths import shown
from loadaudit.rules.engine.rewrite import NotRewritable
from loadaudit.rules.syntax.scope import Scope, end_of
from loadaudit.rules.syntax.source import Source

Node = TypeVar("Node", bound=cst.CSTNode)
_TIGHT = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


class SourceFile:
    def __init__(self, source: Source) -> None:
        self.path, self._source, self.before = source.path, source, Path(source.path).read_bytes()
        try:
            wrapper = MetadataWrapper(cst.parse_module(self.before))
        except (cst.ParserSyntaxError, SyntaxError, ValueError) as error:
            raise NotRewritable(f"libcst cannot parse {shown(self.path)}") from error
        if wrapper.module.bytes != self.before:
            raise NotRewritable(f"libcst would change other bytes of {shown(self.path)}")
        self._module, self._positions = wrapper.module, wrapper.resolve(PositionProvider)
        self._edits: dict[cst.CSTNode, list[Callable[[Any], cst.CSTNode]]] = defaultdict(list)

    def replace_constant(self, constant: ast.expr, text: str) -> None:
        node = self._ending_with(constant, cst.Integer if type(ast.literal_eval(constant)) is int else cst.Name)
        self._edits[node].append(lambda old: _in_place_of(old, text))

    def set_argument(self, call: ast.Call, keyword: str, text: str, old: ast.expr | None) -> None:
        """In place of the argument `old`, or else as a new one."""

        def change(node: cst.Call) -> cst.Call:
            if old is None:
                return _with_keyword(node, keyword, text)
            return _with_value(node, _position_of(call, old), lambda value: _in_place_of(value, text))

        self._edits[self._ending_with(call, cst.Call)].append(change)

    def set_in_spread(self, call: ast.Call, spread: ast.expr, keyword: str, text: str) -> None:
        """The dictionary behind a `**` may serve other loaders, so the call gets a copy with this entry."""

        def with_entry(value: cst.BaseExpression) -> cst.BaseExpression:
            entry = cst.DictElement(cst.SimpleString(f'"{keyword}"'), cst.parse_expression(text))
            is_our_copy = isinstance(value, cst.Dict) and not isinstance(spread, ast.Dict)
            return cst.Dict([*(value.elements if is_our_copy else [cst.StarredDictElement(value)]), entry])  # type: ignore[attr-defined]

        position = _position_of(call, spread)
        self._edits[self._ending_with(call, cst.Call)].append(lambda node: _with_value(node, position, with_entry))

    def add_parameter(self, function: Scope, name: str, default: str) -> None:
        parameter = cst.Param(cst.Name(name), default=cst.parse_expression(default), equal=_TIGHT)

        def added(parameters: cst.Parameters) -> cst.Parameters:
            group = "params" if parameters.star_arg is cst.MaybeSentinel.DEFAULT else "kwonly_params"
            return parameters.with_changes(**{group: _with_parameter(getattr(parameters, group), parameter, gap)})

        definitions = (each for each in self._positions if isinstance(each, cst.FunctionDef))
        own = next(each for each in definitions if self._positions[each].start.line == function.line)
        gap = own.whitespace_before_params
        self._edits[own.params].append(added)

    def after(self) -> bytes:
        edits = self._edits

        class Edits(cst.CSTTransformer):
            def on_leave(self, original_node: Any, updated_node: Any) -> Any:
                for change in edits.get(original_node, ()):
                    updated_node = change(updated_node)
                return updated_node

        return self._module.visit(Edits()).bytes

    def _ending_with(self, written: ast.expr, kind: type[Node]) -> Node:
        """`ast` counts columns in bytes, and libcst in characters."""
        line, offset = end_of(written)
        column = len(self._source.line(line).encode()[:offset].decode(errors="ignore"))
        for node, position in self._positions.items():
            if isinstance(node, kind) and (position.end.line, position.end.column) == (line, column):
                return node
        raise NotRewritable(f"libcst reads {shown(self.path)}:{line} in another way than Python does")


def _with_parameter(
    others: Sequence[cst.Param], new: cst.Param, gap: cst.BaseParenthesizableWhitespace
) -> list[cst.Param]:
    """Where the parameters start on a line of their own and end in a comma, the new one gets its own line too."""
    comma = others[-1].comma if others else None
    ending = comma.whitespace_after if isinstance(comma, cst.Comma) else None
    if not (isinstance(gap, cst.ParenthesizedWhitespace) and isinstance(ending, cst.ParenthesizedWhitespace)):
        return [*others, new]
    # A comment stays on its own parameter's line.
    before = cst.ParenthesizedWhitespace(ending.first_line, indent=gap.indent, last_line=gap.last_line)
    after = ending.with_changes(first_line=cst.TrailingWhitespace())
    last = others[-1].with_changes(comma=cst.Comma(whitespace_after=before))
    return [*others[:-1], last, new.with_changes(comma=cst.Comma(whitespace_after=after))]


def _in_place_of(old: cst.BaseExpression, text: str) -> cst.BaseExpression:
    return cst.parse_expression(text).with_changes(lpar=old.lpar, rpar=old.rpar)


def _position_of(call: ast.Call, value: ast.expr) -> int:
    """Among all the arguments, as they are written."""
    values = [*call.args, *(keyword.value for keyword in call.keywords)]
    return sorted(values, key=end_of).index(value)


def _with_value(call: cst.Call, position: int, change: Callable[[cst.BaseExpression], cst.BaseExpression]) -> cst.Call:
    arguments = list(call.args)
    arguments[position] = arguments[position].with_changes(value=change(arguments[position].value))
    return call.with_changes(args=arguments)


def _with_keyword(call: cst.Call, keyword: str, text: str) -> cst.Call:
    """A new argument is laid out as its neighbours are."""
    new, arguments = cst.Arg(cst.parse_expression(text), cst.Name(keyword), _TIGHT), list(call.args)
    if not arguments:
        return call.with_changes(args=[new])
    last, gap = arguments[-1], call.whitespace_before_args
    if len(arguments) > 1 and isinstance(arguments[-2].comma, cst.Comma):
        gap = arguments[-2].comma.whitespace_after
    if isinstance(gap, cst.ParenthesizedWhitespace):
        gap = cst.ParenthesizedWhitespace(indent=gap.indent, last_line=gap.last_line)
    else:
        gap = cst.SimpleWhitespace(" ")
    if isinstance(last.value, cst.GeneratorExp) and not last.value.lpar:
        last = last.with_changes(value=last.value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()]))
    comma, ending = last.comma, last.comma.whitespace_after if isinstance(last.comma, cst.Comma) else None
    if isinstance(ending, cst.ParenthesizedWhitespace) and isinstance(gap, cst.ParenthesizedWhitespace):
        # A comment stays on its own argument's line.
        gap = gap.with_changes(first_line=ending.first_line)
        comma = cst.Comma(whitespace_after=ending.with_changes(first_line=cst.TrailingWhitespace()))
    new = new.with_changes(comma=comma, whitespace_after_arg=last.whitespace_after_arg)
    last = last.with_changes(comma=cst.Comma(whitespace_after=gap), whitespace_after_arg=cst.SimpleWhitespace(""))
    return call.with_changes(args=[*arguments[:-1], last, new])
