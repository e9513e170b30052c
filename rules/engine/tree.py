"""One scope as a libcst tree. Only the scopes that a rule asks for are ever parsed."""

from __future__ import annotations

import ast
import dataclasses
import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import TypeVar

from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.lazy import cst
from loadaudit.rules.syntax.limits import NotAnalysable, without_comments
from loadaudit.rules.syntax.scope import Position, Scope, end_of, start_of

Node = TypeVar("Node", bound="cst.CSTNode")
# What libcst takes to parse a scope and find its positions.
_STEPS_PER_TREE = 100
_STEPS_PER_CHARACTER = 5
_LAYOUT_FIELD = re.compile(
    r"whitespace|^[lr](par|bracket|brace)$|^(comma|semicolon|colon|dot|equal|header|footer)$|lines"
)


class Tree:
    """The scope's own statements. Nested definitions are cut out: each has a tree of its own."""

    def __init__(self, scope: Scope) -> None:
        from libcst.metadata import MetadataWrapper, PositionProvider

        self.scope = scope
        text, self._offset = _own_text(scope)
        spend(_STEPS_PER_TREE + _STEPS_PER_CHARACTER * len(text))
        try:
            self._module = cst.parse_module(text)
        except (cst.ParserSyntaxError, cst.CSTLogicError) as error:
            line = min(max(getattr(error, "raw_line", 1) + self._offset, scope.line), scope.last_line)
            raise NotAnalysable(f"libcst cannot parse a statement near here in {scope.name}", line) from error
        self._ranges = MetadataWrapper(self._module, unsafe_skip_copy=True).resolve(PositionProvider)
        holder: cst.CSTNode = self._module
        while scope.parent and not isinstance(holder, (cst.FunctionDef, cst.ClassDef)):
            holder = _statements(holder)[0]
        self.body = _statements(holder)
        self._nodes: list[cst.CSTNode] = []
        self._spans: dict[cst.CSTNode, tuple[int, int]] = {}
        self._parents: dict[cst.CSTNode, cst.CSTNode] = {}
        for statement in self.body:
            self._index(statement)

    def _index(self, node: cst.CSTNode) -> None:
        first = len(self._nodes)
        self._nodes.append(node)
        for name in _child_fields(type(node)):
            value = getattr(node, name)
            for child in value if isinstance(value, (list, tuple)) else (value,):
                if isinstance(child, cst.CSTNode):
                    self._parents[child] = node
                    self._index(child)
        self._spans[node] = first, len(self._nodes)

    def node(self, written: ast.AST | cst.CSTNode) -> cst.CSTNode:
        """The libcst node for a node of the outline."""
        if not isinstance(written, ast.AST):
            return written
        start, end = self._span(written)
        is_expression = isinstance(written, ast.expr)
        kinds = (cst.BaseExpression,) if is_expression else _statement_kinds()
        on_line = [each for each in self._by_line.get(start[0], ()) if isinstance(each, kinds)]
        # The two parsers differ over the brackets of a tuple, and inside an f-string.
        nearest = min(
            on_line, key=lambda each: (abs(self.start(each)[1] - start[1]), self.end(each) != end), default=None
        )
        if nearest is not None:
            return nearest
        outer = self.scope.parents.get(written, self.scope.node)
        return (
            self.node(outer)
            if outer is not self.scope.node
            else next(each for each in self._nodes if isinstance(each, _statement_kinds()))
        )

    @cached_property
    def _by_line(self) -> dict[int, list[cst.CSTNode]]:
        found: dict[int, list[cst.CSTNode]] = {}
        for node in self._nodes:
            found.setdefault(self.line(node), []).append(node)
        return found

    def _span(self, written: ast.AST) -> tuple[Position, Position]:
        """`ast` counts columns in bytes, and libcst in characters."""
        start, end = (
            (line, len(self.scope.source.line(line).encode()[:column].decode(errors="ignore")))
            for line, column in (start_of(written), end_of(written))  # type: ignore[arg-type]
        )
        return start, end

    def find(self, kind: type[Node], within: cst.CSTNode | None = None) -> list[Node]:
        first, last = self._spans[within] if within else (0, len(self._nodes))
        spend(1 + (last - first) // 16)
        return [node for node in self._nodes[first:last] if type(node) is kind]

    def has(self, within: cst.CSTNode, *kinds: type[cst.CSTNode]) -> bool:
        first, last = self._spans[within]
        spend(1 + (last - first) // 16)
        return any(type(node) in kinds for node in self._nodes[first:last])

    def holds(self, outer: cst.CSTNode, inner: cst.CSTNode) -> bool:
        spend(1)
        return self._spans[outer][0] <= self._spans[inner][0] < self._spans[outer][1]

    def parent(self, node: cst.CSTNode) -> cst.CSTNode | None:
        return self._parents.get(node)

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while parent := self._parents.get(node):
            yield parent
            node = parent

    def enclosing(self, node: cst.CSTNode, *kinds: type[Node]) -> Node | None:
        return next((outer for outer in self.ancestors(node) if isinstance(outer, kinds)), None)

    def start(self, node: cst.CSTNode) -> tuple[int, int]:
        """The line in the file, and the column from 0."""
        start = self._ranges[node].start
        return start.line + self._offset, start.column

    def end(self, node: cst.CSTNode) -> tuple[int, int]:
        end = self._ranges[node].end
        return end.line + self._offset, end.column

    def line(self, node: cst.CSTNode) -> int:
        return self.start(node)[0]

    def head(self, statement: cst.CSTNode) -> list[cst.CSTNode]:
        """What the statement itself evaluates, without the blocks under it."""
        match statement:
            case cst.If(test=test) | cst.While(test=test) | cst.Match(subject=test):
                return [test]
            case cst.For():
                return [statement.iter]
            case cst.With():
                return list(statement.items)
            case cst.ExceptHandler() | cst.ExceptStarHandler():
                return [statement.type] if statement.type else []
        return [statement]

    def header_lines(self, statement: cst.CSTNode) -> tuple[int, int]:
        """The lines of a statement, without the block under it."""
        first = self.line(statement)
        return first, max((self.end(part)[0] for part in self.head(statement)), default=first)

    def header_code(self, node: cst.CSTNode) -> str:
        """For fingerprints. Neither formatting nor an edit in the block under a statement changes it."""
        return "".join(canonical(self._module.code_for_node(part)) for part in self.head(node))

    def siblings(self, node: cst.CSTNode) -> tuple[Sequence[cst.CSTNode], int]:
        """The block that holds the node's line or compound statement, and its index there."""
        line = next(outer for outer in (node, *self.ancestors(node)) if isinstance(outer, cst.BaseStatement))
        block = self.parent(line)
        statements = block.body if isinstance(block, cst.IndentedBlock) else self.body
        return statements, next(index for index, statement in enumerate(statements) if statement is line)

    def code(self, node: cst.CSTNode) -> str:
        """The node's text without spacing and comments, for comparing."""
        return "".join(without_comments(self._module.code_for_node(node)).split())

    def references(self, within: cst.CSTNode) -> set[str]:
        """The variables and the chains of attributes in the node."""
        variables = [name for name in self.find(cst.Name, within) if not self._is_label(name)]
        return {name.value for name in variables} | set(map(self.code, self.find(cst.Attribute, within)))

    def _is_label(self, name: cst.Name) -> bool:
        parent = self.parent(name)
        return name is getattr(parent, "attr", None) or name is getattr(parent, "keyword", None)


def canonical(code: str) -> str:
    """Drops what a formatter may change: comments, spacing, quotes, brackets for wrapping, and trailing commas."""
    return re.sub(r"""[\s\\'"(),]""", "", without_comments(code))


def _statement_kinds() -> tuple[type[cst.CSTNode], ...]:
    return cst.BaseSmallStatement, cst.BaseCompoundStatement, cst.ExceptHandler, cst.ExceptStarHandler


def _statements(holder: cst.CSTNode) -> Sequence[cst.CSTNode]:
    body = holder.body  # type: ignore[attr-defined]
    return body if isinstance(holder, cst.Module) else body.body  # type: ignore[no-any-return]


@cache
def _child_fields(kind: type[cst.CSTNode]) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if not _LAYOUT_FIELD.search(field.name)]


def _own_text(scope: Scope) -> tuple[str, int]:
    """The scope's lines with nested scopes and large tables blanked, and what to add to its line numbers."""
    first = scope.line
    lines = scope.source.lines[first - 1 : scope.last_line]
    for table in sorted(scope.tables, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        top, bottom = table.lineno - first, (table.end_lineno or table.lineno) - first
        before = lines[top].encode()[: table.col_offset].decode(errors="ignore")
        after = lines[bottom].encode()[table.end_col_offset :].decode(errors="ignore")
        lines[top : bottom + 1] = (before + "(..." + "\n" * (bottom - top) + ")" + after).split("\n")
    for child in scope.children:
        top = child.line - first
        for decorator in getattr(child.node, "decorator_list", ())[:1]:
            top = decorator.lineno - first
            while top and not lines[top].lstrip().startswith("@"):
                top -= 1
        indent = lines[top][: len(lines[top]) - len(lines[top].lstrip())]
        lines[top : child.last_line - first + 1] = [indent + "pass"] + [""] * (child.last_line - first - top)
    text = "\n".join(lines) + "\n"
    indented = getattr(scope.node, "col_offset", 0) > 0 and lines[0].lstrip("\f")[:1].isspace()
    return ("if 1:\n" + text, first - 2) if indented else (text, first - 1)
