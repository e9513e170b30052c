"""Every family, the most particular first."""

from __future__ import annotations

from ..events.run import LoaderFacts
from .accelerate import Accelerate
from .data_loader import DataLoaders, Wrappers
from .family import Family
from .nodes import Nodes

FAMILIES = (Accelerate(), DataLoaders(), Nodes(), Wrappers(), Family())


def describe(loader: object) -> LoaderFacts:
    return next(family for family in FAMILIES if family.owns(loader)).describe(loader)
