"""What every event has."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


class Reader(NamedTuple):
    """Whose work a process was doing."""

    loader: str = ""
    """The key of the audited loader. A factory has only one, whose key is empty."""
    rank: int = 0
    data_loader: str = ""
    """The key of the DataLoader at work, which may lie inside the audited loader."""
    epoch: int = 0
    """Of that DataLoader, from 1."""
    worker: int | None = None
    workers: int = 0
    iteration: int = 0
    """Counts that DataLoader's iterators, also those that were dropped unread and so are no epoch."""

    @property
    def inner(self) -> tuple[str, int, str]:
        """Names the DataLoader on its rank."""
        return self.loader, self.rank, self.data_loader

    @property
    def iterator(self) -> tuple[str, int, str, int]:
        return self.loader, self.rank, self.data_loader, self.iteration


@dataclass(kw_only=True)
class Event:
    """The log fills in the process, the time and the reader."""

    pid: int = 0
    time: float = 0.0
    reader: Reader = Reader()  # noqa: RUF009
    revises: int | None = None
    """Events of one kind and process that share this number are one record, whose last form stands."""
    count: int = 1

    def __init_subclass__(cls) -> None:
        KINDS[cls.__name__] = cls


KINDS: dict[str, type[Event]] = {}
