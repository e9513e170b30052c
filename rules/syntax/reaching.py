"""Which of a name's bindings a use of it can see."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules.syntax.budget import spend
from loadaudit.rules.syntax.scope import Binding, Block, Position


def reaching(bindings: list[Binding], use: Position) -> list[Binding]:
    """Those above the use, back to where every path to it has one, and later ones that a loop brings round."""
    if len(bindings) == 1:
        return bindings
    found, barrier = _above(bindings, use, (ast.Return, ast.Raise))
    later = (each for each in bindings if each.start > use)
    return found + [each for each in later if any(barrier < loop.first <= use[0] for loop in _loops(each.block))]


def lasting(bindings: list[Binding]) -> list[Binding]:
    """The bindings that can still hold when their scope has run."""
    if len(bindings) < 2:
        return bindings
    return _above(bindings, (max(each.block.last for each in bindings) + 1, 0), (ast.Raise,))[0]


def _above(bindings: list[Binding], use: Position, dead_ends: tuple[type, ...]) -> tuple[list[Binding], int]:
    """Also gives the line of the binding that hides all earlier ones, or 0."""
    spend(len(bindings))
    found: list[Binding] = []
    bound: set[Block] = set()
    for binding in reversed(bindings):
        if binding.start > use:
            continue
        left = list(_blocks_left(binding.block, use[0]))
        if any(block in bound or block.ending in dead_ends or _is_in(block.other_branch, use[0]) for block in left):
            continue
        found.append(binding)
        if binding.adds:
            continue
        for block in left:
            bound.add(block)
            if not (block.other_branch and (block.other_branch in bound or block.other_branch.ending)):
                break
        else:
            return found[::-1], binding.start[0]
    return found[::-1], 0


def _blocks_left(block: Block, line: int) -> Iterator[Block]:
    while block.parent and block.last < line:
        yield block
        block = block.parent


def _is_in(block: Block | None, line: int) -> bool:
    return block is not None and block.first <= line <= block.last


def _loops(block: Block | None) -> Iterator[Block]:
    while block:
        if block.is_loop:
            yield block
        block = block.parent
