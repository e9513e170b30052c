"""Whether what `get_worker_info()` tells a stream can decide which samples it yields."""

from __future__ import annotations

import ast

from loadaudit.rules import knowledge
from loadaudit.rules.errors.samples import variable
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Call, Frame, made_by
from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.scope import walk

_PASSES_IT_ON = (
    ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Subscript, ast.Slice, ast.Attribute, ast.JoinedStr,
    ast.FormattedValue, ast.Tuple, ast.List, ast.Dict, ast.keyword, ast.Starred,
)  # fmt: skip
_SPLITS_NOTHING = knowledge.REPORTS | knowledge.GLOBAL_SEEDS | knowledge.GENERATORS | knowledge.RESEEDS


def can_split(model: Model, asking: Call, fetch: list[Frame]) -> bool:
    """False only where all uses of the answer are in sight, and each is a log, a seed or a tag on a sample."""
    return _Uses(model, fetch).matter(asking.node, asking.frame)


class _Uses:
    """Follows a value forwards, through variables, fields, arguments and results."""

    def __init__(self, model: Model, fetch: list[Frame]) -> None:
        self._model, self._fetch = model, fetch
        self._seen: set[tuple[ast.AST, Frame]] = set()

    def matter(self, node: ast.AST, frame: Frame) -> bool:
        """Whether the node's value goes anywhere that may choose samples."""
        if (node, frame) in self._seen:
            return False
        spend(4)
        self._seen.add((node, frame))
        parent = frame.scope.parents.get(node)
        match parent:
            case ast.Expr():
                return False
            case ast.If(test) | ast.IfExp(test) if node is test and self._asks_only_whether_in_worker(test, frame):
                # All workers take the same branch, which counts only if it refuses them.
                branches = walk(parent) if isinstance(parent, ast.If) else ()
                return any(isinstance(each, (ast.Raise, ast.Assert)) for each in branches)
            case ast.If():
                return not self._only_logs([*parent.body, *parent.orelse], frame)
            case ast.Assign() | ast.AnnAssign() | ast.AugAssign() | ast.NamedExpr():
                is_read_on = isinstance(parent, ast.NamedExpr) and self.matter(parent, frame)
                return node is not parent.value or is_read_on or self._stored(parent, frame)
            case ast.Return():
                call = frame.call
                return call is None or call.handover is not None or self.matter(call.node, call.frame)
            case ast.Call():
                return self._passed(node, parent, frame)
            case ast.Tuple() | ast.Dict() if isinstance(frame.scope.parents.get(parent), ast.Yield):
                return not self._is_plain_number(node, frame)
        return not isinstance(parent, _PASSES_IT_ON) or self.matter(parent, frame)

    def _asks_only_whether_in_worker(self, test: ast.expr, frame: Frame) -> bool:
        match test:
            case ast.UnaryOp(ast.Not(), inner) | ast.Compare(inner, [_], [ast.Constant(None)]):
                return self._asks_only_whether_in_worker(inner, frame)
        return any(made_by(each) in knowledge.WORKER_INFO for each in self._model.values(test, frame))

    def _is_plain_number(self, node: ast.AST, frame: Frame) -> bool:
        """Whether it is the worker's id itself, and nothing that was looked up or worked out with it."""
        values = self._model.values(node, frame) if isinstance(node, ast.expr) else ()
        return any(made_by(getattr(each, "owner", "")) in knowledge.WORKER_INFO for each in values)

    def _only_logs(self, statements: list[ast.stmt], frame: Frame) -> bool:
        calls = [each.value for each in statements if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call)]
        logs = [each for each in calls if self._model.is_call_to(each, frame, knowledge.REPORTS)]
        return len(logs) == len(statements)

    def _stored(self, assignment: ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr, frame: Frame) -> bool:
        scope = frame.scope
        for target, _ in scope.assignments_in([assignment]):
            if isinstance(target, ast.Name) and target.id not in scope.outer_names:
                matters = self._variable_matters(target.id, frame)
            elif isinstance(target, ast.Attribute) and variable(target, scope) == f".{target.attr}":
                matters = self._field_matters(target.attr)
            else:
                matters = True
            if matters:
                return True
        return False

    def _variable_matters(self, name: str, frame: Frame) -> bool:
        scope = frame.scope
        if any(name in inner.reads for inner in scope.scopes[1:]):
            return True
        reads = (each for each in scope.find(ast.Name) if each.id == name and isinstance(each.ctx, ast.Load))
        return any(self.matter(each, frame) for each in reads)

    def _field_matters(self, name: str) -> bool:
        for frame in (each for each in self._fetch if name in each.scope.attributes):
            for node in frame.scope.find(ast.Attribute):
                if node.attr == name and isinstance(node.ctx, ast.Load) and self.matter(node, frame):
                    return True
        return False

    def _passed(self, given: ast.AST, node: ast.Call, frame: Frame) -> bool:
        model = self._model
        if given is not node.func and model.is_call_to(node, frame, _SPLITS_NOTHING):
            return False
        helpers = model.callees(node, frame)
        if not helpers or given is node.func:
            is_statement = node in frame.scope.expressions
            return is_statement or self.matter(node, frame)
        written = given.value if isinstance(given, ast.keyword) else given
        for helper in helpers:
            parameters = (name for name, bindings in helper.scope.bindings.items() if bindings[0].value is None)
            names = [name for name in parameters if any(each.node is written for each in model.passed(helper, name))]
            if not names or helper.scope.name == "__init__" or self._variable_matters(names[0], helper):
                return True
        return False
