"""The one budget that all work on a file draws on.

It is counted in steps, so a file gets the same answer on every machine. Work that is kept from one file to the next
must cost the same steps whether or not it was kept, or a file's answer would depend on the files before it.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

# A step is about a microsecond. docs/benchmarks.md says how far ordinary files stay below these.
STEPS_FOR_ANY_FILE = 3_000_000
STEPS_PER_CHARACTER = 8
"""For work that only grows with the file, such as reporting thousands of findings."""


class BudgetExhausted(Exception):
    """The file's analysis has taken all the steps that it may."""


class Budget:
    """Files are analysed one at a time in each process. Between them, nothing is limited."""

    __slots__ = ("_left", "allowed", "spent")

    def __init__(self) -> None:
        self._left = self.allowed = sys.maxsize
        self.spent = 0
        """What the last file took."""

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise BudgetExhausted

    @contextlib.contextmanager
    def for_file(self, characters: int) -> Iterator[None]:
        """Limits the work inside the block to what a file of this size may take."""
        self._left = self.allowed = STEPS_FOR_ANY_FILE + STEPS_PER_CHARACTER * characters
        try:
            yield
        finally:
            self.spent = self.allowed - self._left
            self._left = sys.maxsize


BUDGET = Budget()
spend = BUDGET.spend
