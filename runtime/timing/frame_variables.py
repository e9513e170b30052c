"""Read the variables of a frame that another thread is running."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any

from ..tracing.tracer import address

_OUR_REFERENCES = 2
"""The table's, and the argument of `getrefcount`."""


class FrameVariables:
    """Before Python 3.13, `f_locals` refreshes a dictionary, and so frees the values that an earlier read left in it.

    Freeing a tensor lets go of the GIL. The frame can then end in the middle of the refresh, which crashes the
    interpreter. So the earlier values are kept alive until the refresh is over.
    """

    def __init__(self) -> None:
        self._dictionaries: dict[int, dict[str, Any]] = {}

    def of(self, frame: FrameType) -> Mapping[str, Any]:
        earlier = [list(each.values()) for each in self._dictionaries.values()]
        variables = frame.f_locals
        if type(variables) is dict:
            self._dictionaries[address(variables)] = variables
        del earlier
        return variables

    def forget_ended(self) -> None:
        for key in list(self._dictionaries):
            if sys.getrefcount(self._dictionaries[key]) <= _OUR_REFERENCES:
                del self._dictionaries[key]
