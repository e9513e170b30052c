"""One scope as a libcst tree. Only the scopes that a rule asks for are ever parsed."""

from __future__ import annotations

import ast
import dataclasses
import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple, TypeVar

from loadaudit.rules.analysis.flow import Flow
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.limits import NotAnalysable, without_comments
from loadaudit.rules.analysis.names import Names
from loadaudit.rules.analysis.scope import Scope
from loadaudit.rules.analysis.symbols import Symbol
from loadaudit.rules.analysis.terms import identifier, term

Node = TypeVar("Node", bound="cst.CSTNode")
_LAYOUT_FIELD = re.compile(
    r"whitespace|^[lr](par|bracket|brace)$|^(comma|semicolon|colon|dot|equal|header|footer)$|lines"
)


class Place(NamedTuple):
    path: str
    line: int
    message: str


def site_of(names: Names, scope: Scope) -> Site:
    key = ("site", scope)
    if key not in names.project.memo:
        names.project.memo[key] = Site(names, scope)
    site: Site = names.project.memo[key]
    return site


def release_sites(names: Names) -> None:
    """Free the libcst trees now: the cycle collector is off during a run."""
    for site in [each for each in names.project.memo.values() if isinstance(each, Site)]:
        vars(site).clear()
    names.project.memo.clear()


class Site:
    """The scope's own statements. Nested definitions are cut out: each is a site of its own."""

    def __init__(self, names: Names, scope: Scope) -> None:
        from libcst.metadata import MetadataWrapper, PositionProvider

        self.names, self.scope = names, scope
        text, self._offset = _own_text(scope)
        try:
            self.tree = cst.parse_module(text)
        except (cst.ParserSyntaxError, cst.CSTLogicError) as error:
            line = min(max(getattr(error, "raw_line", 1) + self._offset, scope.line), scope.last_line)
            raise NotAnalysable(f"libcst cannot parse a statement near here in {scope.name}", line) from error
        self._ranges = MetadataWrapper(self.tree, unsafe_skip_copy=True).resolve(PositionProvider)
        holder: cst.CSTNode = self.tree
        while scope.parent and not isinstance(holder, (cst.FunctionDef, cst.ClassDef)):
            holder = _statements(holder)[0]
        self.body = _statements(holder)
        self._nodes: list[cst.CSTNode] = []
        self._spans: dict[cst.CSTNode, tuple[int, int]] = {}
        self._parents: dict[cst.CSTNode, cst.CSTNode] = {}
        self._codes: dict[cst.CSTNode, str] = {}
        self._terms: dict[cst.CSTNode, ast.expr] = {}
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

    @cached_property
    def flow(self) -> Flow:
        return Flow(self)

    def of(self, scope: Scope) -> Site:
        return site_of(self.names, scope)

    def find(self, kind: type[Node], within: cst.CSTNode | None = None) -> list[Node]:
        first, last = self._spans[within] if within else (0, len(self._nodes))
        return [node for node in self._nodes[first:last] if type(node) is kind]

    def has(self, within: cst.CSTNode, *kinds: type[cst.CSTNode]) -> bool:
        first, last = self._spans[within]
        return any(type(node) in kinds for node in self._nodes[first:last])

    def holds(self, outer: cst.CSTNode, inner: cst.CSTNode) -> bool:
        return self._spans[outer][0] <= self._spans[inner][0] < self._spans[outer][1]

    def parent(self, node: cst.CSTNode) -> cst.CSTNode | None:
        return self._parents.get(node)

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while parent := self._parents.get(node):
            yield parent
            node = parent

    def enclosing(self, node: cst.CSTNode, *kinds: type[Node]) -> Node | None:
        return next((outer for outer in self.ancestors(node) if isinstance(outer, kinds)), None)

    def conditions(self, node: cst.CSTNode) -> list[cst.If]:
        """The `if`s whose true branch holds the node, innermost first."""
        return [outer for outer in self.ancestors(node) if isinstance(outer, cst.If) and self.holds(outer.body, node)]

    def start(self, node: cst.CSTNode) -> tuple[int, int]:
        """The line in the file, and the column from 0."""
        start = self._ranges[node].start
        return start.line + self._offset, start.column

    def end(self, node: cst.CSTNode) -> tuple[int, int]:
        end = self._ranges[node].end
        return end.line + self._offset, end.column

    def line(self, node: cst.CSTNode) -> int:
        return self.start(node)[0]

    def place(self, node: cst.CSTNode, message: str) -> Place:
        return Place(self.scope.source.path, self.line(node), message)

    def header_lines(self, statement: cst.CSTNode) -> tuple[int, int]:
        """The lines of a statement, without the block under it."""
        first = self.line(statement)
        return first, max((self.end(part)[0] for part in self.flow.head(statement)), default=first)

    def header_code(self, node: cst.CSTNode) -> str:
        """Like `code`, but an edit in the block under a compound statement does not change it."""
        return "".join(self.code(part) for part in self.flow.head(node))

    def siblings(self, node: cst.CSTNode) -> tuple[Sequence[cst.CSTNode], int]:
        """The block that holds the node's line or compound statement, and its index there."""
        line = next(outer for outer in (node, *self.ancestors(node)) if isinstance(outer, cst.BaseStatement))
        block = self.parent(line)
        statements = block.body if isinstance(block, cst.IndentedBlock) else self.body
        return statements, next(index for index, statement in enumerate(statements) if statement is line)

    def identifiers(self, within: cst.CSTNode) -> set[str]:
        return {identifier(name) for name in self.variables(within)}

    def words(self, within: cst.CSTNode) -> set[str]:
        """The last word of each function called."""
        return {self.spelled(call.func) for call in self.find(cst.Call, within)}

    def code(self, node: cst.CSTNode) -> str:
        """The node's text with all formatting taken out, for comparing."""
        if node not in self._codes:
            self._codes[node] = canonical(self.tree.code_for_node(node))
        return self._codes[node]

    def label(self, node: cst.CSTNode) -> str:
        """The node's text, short enough for a message."""
        text = " ".join(without_comments(self.tree.code_for_node(node)).split())
        return text if len(text) <= 60 else text[:57] + "..."

    def term(self, node: cst.CSTNode) -> ast.expr:
        if node not in self._terms:
            self._terms[node] = term(node, self.start)
        return self._terms[node]

    def call_term(self, call: cst.Call) -> ast.Call:
        converted = self.term(call)
        assert isinstance(converted, ast.Call)
        return converted

    def resolve(self, node: cst.CSTNode) -> list[Symbol]:
        return self.names.resolve(self.term(node), self.scope)

    def external(self, node: cst.CSTNode) -> set[str]:
        return self.names.external(self.term(node), self.scope)

    def functions(self, node: cst.CSTNode) -> list[Scope]:
        return self.names.functions(self.term(node), self.scope)

    def spelled(self, node: cst.CSTNode) -> str:
        return identifier(node.attr) if isinstance(node, cst.Attribute) else self.scope.spelled(self.term(node))

    def calls(self, *words: str, within: cst.CSTNode | None = None) -> list[cst.Call]:
        return [call for call in self.find(cst.Call, within) if self.spelled(call.func) in words]

    def variables(self, within: cst.CSTNode | None = None) -> list[cst.Name]:
        """The names that are variables: not attributes, and not the keywords of a call."""
        return [name for name in self.find(cst.Name, within) if not self._is_label(name)]

    def references(self, within: cst.CSTNode | None = None) -> list[cst.Name | cst.Attribute]:
        return [*self.variables(within), *self.find(cst.Attribute, within)]

    def _is_label(self, name: cst.Name) -> bool:
        parent = self.parent(name)
        return name is getattr(parent, "attr", None) or name is getattr(parent, "keyword", None)

    def assignments(self, within: cst.CSTNode | None = None) -> Iterator[tuple[cst.BaseExpression, cst.BaseExpression]]:
        """Each target and the value it gets. Tuples are paired up where both sides are written out."""
        for assign in self.find(cst.Assign, within):
            for target in assign.targets:
                yield from _paired(target.target, assign.value)
        for single in (*self.find(cst.AnnAssign, within), *self.find(cst.NamedExpr, within)):
            if single.value:  # type: ignore[attr-defined]
                yield single.target, single.value  # type: ignore[attr-defined]


def canonical(code: str) -> str:
    """Drops what a formatter may change: comments, spacing, quotes, brackets for wrapping, and trailing commas."""
    return re.sub(r"""[\s\\'"(),]""", "", without_comments(code))


def operands_of(call: cst.Call) -> list[cst.BaseExpression]:
    """A method's receiver, then the arguments."""
    receiver = [call.func.value] if isinstance(call.func, cst.Attribute) else []
    return [*receiver, *(given.value for given in call.args)]


def keyword_argument(call: cst.Call, keyword: str, position: int | None = None) -> cst.BaseExpression | None:
    for index, given in enumerate(call.args):
        if given.keyword.value == keyword if given.keyword else index == position and not given.star:
            return given.value
    return None


def _paired(
    target: cst.BaseExpression, value: cst.BaseExpression
) -> Iterator[tuple[cst.BaseExpression, cst.BaseExpression]]:
    if not isinstance(target, (cst.Tuple, cst.List)):
        yield target, value
        return
    written_out = isinstance(value, (cst.Tuple, cst.List)) and len(value.elements) == len(target.elements)
    for index, element in enumerate(target.elements):
        yield from _paired(element.value, value.elements[index].value if written_out else value)  # type: ignore[attr-defined]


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
