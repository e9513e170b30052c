"""A mechanical fix, as a rule proposes it."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Fix(NamedTuple):
    """The lines are those on which sibling statements start.

    finally: the statements from `first` go into `try`, those from `split` to `last` into its `finally`.
    with:    the assignment at `first` becomes a `with` around those up to `last`; the close at `split`, if any, goes.
    raise:   the expression at `first` is raised.
    """

    kind: Literal["finally", "with", "raise"]
    first: int
    last: int
    split: int = 0
    safe: bool = True
