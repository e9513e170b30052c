"""One file of the user's, and the edits that wait to be made in it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import libcst as cst
import libcst.matchers as m
from libcst.metadata import MetadataWrapper, ParentNodeProvider, PositionProvider

from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.system.paths import shown

_TIGHT = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
_LOADER_WORDS = {"batch_size", "num_workers", "batch_sampler", "sampler", "shuffle", "collate_fn", "dataset"}


def code_of(node: cst.CSTNode) -> str:
    return cst.Module([]).code_for_node(node)


def _name_of(call: cst.Call) -> str:
    return call.func.attr.value if isinstance(call.func, cst.Attribute) else getattr(call.func, "value", "")


def argument_for(call: cst.Call, keyword: str, position: int | None) -> cst.Arg | None:
    named = next((each for each in call.args if each.keyword and each.keyword.value == keyword), None)
    placed = [each for each in call.args if not each.keyword and each.star != "**"]
    is_placed = position is not None and position < len(placed) and not any(each.star for each in placed)
    return named or (placed[position] if is_placed and position is not None else None)


def with_keyword(call: cst.Call, keyword: str, position: int | None, text: str) -> cst.Call:
    """A new argument is laid out as its neighbours are."""
    value, arguments = cst.parse_expression(text), list(call.args)
    if old := argument_for(call, keyword, position):
        return call.with_changes(args=[each.with_changes(value=value) if each is old else each for each in arguments])
    new = cst.Arg(value, cst.Name(keyword), _TIGHT)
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


class SourceFile:
    def __init__(self, path: str) -> None:
        self.path, self.before = path, Path(path).read_bytes()
        try:
            wrapper = MetadataWrapper(cst.parse_module(self.before))
        except (cst.ParserSyntaxError, SyntaxError, ValueError) as error:
            raise Refusal(f"cannot edit {shown(path)}: {error}") from error
        self._module = wrapper.module
        self._positions, self._parents = wrapper.resolve(PositionProvider), wrapper.resolve(ParentNodeProvider)
        self._calls = [each for each in self._positions if isinstance(each, cst.Call)]
        self._edits: dict[cst.CSTNode, list[Callable[[Any], cst.CSTNode]]] = defaultdict(list)

    def edit(self, node: cst.CSTNode, change: Callable[[Any], cst.CSTNode]) -> None:
        self._edits[node].append(change)

    def after(self) -> bytes:
        edits = self._edits

        class Edits(cst.CSTTransformer):
            def on_leave(self, original_node: Any, updated_node: Any) -> Any:
                for change in edits.get(original_node, ()):
                    updated_node = change(updated_node)
                return updated_node

        if edits and self._module.bytes != self.before:
            raise Refusal(f"cannot edit {shown(self.path)} without changing other bytes of it")
        return self._module.visit(Edits()).bytes if edits else self.before

    def call_at(self, line: int, callee: str | None) -> cst.Call | None:
        """The call of a helper, or, with no `callee`, of the loader's class."""
        own = [
            each
            for each in self._calls
            if line in (self._positions[each].start.line, self._positions[each.func].end.line)
        ]
        if callee == "__init__":
            found = [each for each in own if _name_of(each)[:1].isupper()][-1:] if len(own) == 1 else []
        elif callee:
            found = [each for each in own if _name_of(each) == callee] or (own if len(own) == 1 else [])
        else:
            found = [each for each in own if _name_of(each).endswith("Loader")] or [
                each for each in own if any(argument_for(each, word, None) for word in _LOADER_WORDS)
            ]
        return found[0] if len(found) == 1 else None

    def function_of(self, node: cst.CSTNode) -> cst.FunctionDef | None:
        while node in self._parents and not isinstance(node, cst.FunctionDef):
            node = self._parents[node]
        return node if isinstance(node, cst.FunctionDef) else None

    def count_calls(self, name: str) -> int:
        return sum(_name_of(each) == name for each in self._calls) if name != "__init__" else 0

    def count_uses(self, name: str, within: cst.CSTNode | None = None) -> int:
        return len(m.findall(within or self._module, m.Name(name)))

    def is_keywords_parameter(self, function: cst.FunctionDef, value: cst.BaseExpression) -> bool:
        rest = function.params.star_kwarg
        return rest is not None and value.deep_equals(rest.name) and self.count_uses(rest.name.value, function) == 2

    def parameter_of(self, function: cst.FunctionDef, name: str) -> tuple[str, int | None] | None:
        """Its keyword and its position for a caller, if the function only passes it on."""
        placed = [each.name.value for each in (*function.params.posonly_params, *function.params.params)]
        placed = placed[1:] if placed[:1] in (["self"], ["cls"]) else placed
        is_parameter = name in placed or any(each.name.value == name for each in function.params.kwonly_params)
        if not is_parameter or self._assigned(name, function):
            return None
        return name, placed.index(name) if name in placed else None

    def default_of(self, function: cst.FunctionDef, name: str) -> cst.BaseExpression | None:
        parameters = (*function.params.posonly_params, *function.params.params, *function.params.kwonly_params)
        return next(each.default for each in parameters if each.name.value == name)

    def add_parameter(self, function: cst.FunctionDef, name: str, default: str) -> None:
        parameter = cst.Param(cst.Name(name), default=cst.parse_expression(default), equal=_TIGHT)

        def added(parameters: cst.Parameters) -> cst.Parameters:
            group = "params" if parameters.star_arg is cst.MaybeSentinel.DEFAULT else "kwonly_params"
            return parameters.with_changes(**{group: [*getattr(parameters, group), parameter]})

        self.edit(function.params, added)

    def _assigned(self, name: str, function: cst.FunctionDef | None) -> list[cst.BaseExpression]:
        plain, annotated = m.Assign([m.AssignTarget(m.Name(name))]), m.AnnAssign(m.Name(name), value=m.BaseExpression())
        found: Any = m.findall(function or self._module, plain | annotated | m.AugAssign(m.Name(name)))
        return [each.value for each in found if self.function_of(each) is function]

    def resolve(self, value: cst.BaseExpression, function: cst.FunctionDef | None) -> cst.BaseExpression:
        """Through names that are assigned once."""
        for _ in range(4):
            own = (
                (self._assigned(value.value, function) or self._assigned(value.value, None))
                if isinstance(value, cst.Name)
                else []
            )
            value = own[0] if len(own) == 1 else value
        return value

    def entry_of(self, options: cst.BaseExpression, key: str) -> cst.BaseExpression | None:
        if isinstance(options, cst.Call):
            return next((each.value for each in filter(None, [argument_for(options, key, None)])), None)
        entries: Any = m.findall(options, m.DictElement(m.SimpleString(m.MatchIfTrue(lambda text: text[1:-1] == key))))
        return entries[-1].value if entries else None

    def has_string(self, text: str) -> bool:
        return bool(m.findall(self._module, m.SimpleString(m.MatchIfTrue(lambda own: own[1:-1] == text))))

    def counts_cores(self, value: cst.BaseExpression) -> bool:
        """Such a formula is the code's own choice, like a number."""
        names = {code_of(each) for each in m.findall(value, m.Name())}
        return "cpu_count" in names and names <= {"os", "multiprocessing", "mp", "cpu_count", "min", "max"}

    def flag_for(self, value: cst.BaseExpression) -> str | None:
        """The argparse option that an attribute comes from."""
        name = value.attr.value if isinstance(value, cst.Attribute) else None
        for call in (each for each in self._calls if _name_of(each) == "add_argument"):
            flags = [
                each.value.raw_value
                for each in call.args
                if not each.keyword and isinstance(each.value, cst.SimpleString)
            ]
            flag, dest = next((each for each in flags if each.startswith("--")), ""), argument_for(call, "dest", None)
            if flag and name == (code_of(dest.value)[1:-1] if dest else flag[2:].replace("-", "_")):
                return flag
        return None
