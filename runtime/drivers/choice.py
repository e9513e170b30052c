"""Which of a command's loaders are audited."""

from __future__ import annotations

from ..inspection.syntax import statements_at
from ..origins import Stack
from ..overrides import is_tuned
from ..plan import Plan


def is_wanted(plan: Plan, made: Stack) -> bool:
    if plan.tuned:
        return is_tuned(plan, made)
    if not plan.loader:
        return True
    path, line = plan.loader
    own = statements_at(path, line)[-1:]
    return any(each.path == path and statements_at(path, each.line)[-1:] == own for each in made)
