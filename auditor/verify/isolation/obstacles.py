"""What isolation kept from a run, without ending it, and how that is told to the user."""

from __future__ import annotations

import enum
import threading
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from loadaudit.auditor.verify.isolation.members import lineage

_MOST_KEPT = 5_000
_MOST_NAMED = 10
_UNREADABLE = "which hides its memory or runs as another user, so that its servers are not known"


class Kind(enum.Enum):
    SERVER = enum.auto()
    CLOSED_PORT = enum.auto()
    """Nobody was seen to listen there. A firewall's rule may still lead from it to a server, as in a container."""
    UNREADABLE = enum.auto()
    """A program whose memory is closed to the keeper, which therefore cannot tell where it connects to."""
    SIGNAL = enum.auto()
    TRACKER = enum.auto()
    """It was switched off or made local."""
    TRACKER_READ = enum.auto()
    """The code then asked it for something that only its server has."""


class Obstacle(NamedTuple):
    kind: Kind
    target: str
    """A server as `--allow-host` takes it, or a process."""
    detail: str
    """The request, or the name of the process or the tracker."""
    lineage: tuple[int, ...]
    """The process that met it, and then its ancestors. Empty if that is not known."""
    on_main_thread: bool
    """Whether that is known of it. Telemetry is mostly sent from another."""
    first: float
    last: float
    """By `time.monotonic`, as the run's events are."""

    @property
    def shown(self) -> str:
        return f"{self.target} ({self.detail})" if self.detail else self.target


class Obstacles:
    """The keeper's record. Its threads all add to it."""

    def __init__(self) -> None:
        self._met: dict[tuple[Kind, str, str, int, bool], Obstacle] = {}
        self._lock = threading.Lock()
        self.refusal: str | None = None
        """Set by the first one that ends the run."""

    def add(self, kind: Kind, target: str, detail: str, pid: int, on_main_thread: bool = False) -> None:
        """`pid` is the process that met it, or 0."""
        key, now = (kind, target, detail, pid, on_main_thread), time.monotonic()
        with self._lock:
            if key in self._met:
                self._met[key] = self._met[key]._replace(last=now)
                return
            if len(self._met) == _MOST_KEPT:
                del self._met[next(iter(self._met))]  # The latest are the ones that explain a failure.
            processes = lineage(pid) if pid else ()
            self._met[key] = Obstacle(kind, target, detail, processes, on_main_thread, first=now, last=now)

    def end_run(self, target: str, attempt: str) -> None:
        self.refusal = self.refusal or (
            f"the run tried to change a server outside it, {target}, by {attempt}. Nothing was sent. Have it use a "
            f"local folder for the audit or, where real changes do no harm, use `--allow-host {target}`"
        )

    def forget_closed_port(self, port: int) -> None:
        """The run has reached it after all, so it was only waiting for a server of its own to start."""
        with self._lock:
            for key in list(self._met):
                if key[0] is Kind.CLOSED_PORT and key[1].endswith(f":{port}"):
                    del self._met[key]

    def all(self) -> list[Obstacle]:
        with self._lock:
            return list(self._met.values())


def listed(obstacles: Sequence[Obstacle]) -> list[str]:
    """For the report of runs that went on."""
    messages = []
    if servers := _of_kind(obstacles, Kind.SERVER, Kind.CLOSED_PORT):
        messages.append(
            f"Refused what the run tried to send to {_named(servers)}, and it went on. "
            "`--allow-host HOST:PORT` lets it do anything there."
        )
    if programs := _of_kind(obstacles, Kind.UNREADABLE):
        messages.append(f"Refused every connection of {_named(programs)}, {_UNREADABLE}.")
    if trackers := _of_kind(obstacles, Kind.TRACKER_READ):
        messages.append(f"The run asked a tracker for what only its server has, and got nothing: {_named(trackers)}.")
    if processes := _of_kind(obstacles, Kind.SIGNAL):
        messages.append(f"Refused the run's signals to {_named(processes)}, outside it.")
    return messages


def explained(obstacles: Sequence[Obstacle]) -> str:
    """For a run that failed after them."""
    causes, sentences = [], []
    servers = _of_kind(obstacles, Kind.SERVER)
    trackers = _of_kind(obstacles, Kind.TRACKER, Kind.TRACKER_READ)
    if servers:
        causes.append(f"refused what it tried to send to {_named(servers)}")
    if closed_ports := _of_kind(obstacles, Kind.CLOSED_PORT):
        causes.append(f"refused its connection to {_named(closed_ports)}, where no server was seen to listen")
    if programs := _of_kind(obstacles, Kind.UNREADABLE):
        causes.append(f"refused every connection of {_named(programs)}, {_UNREADABLE}")
        sentences.append("Start that program outside the run")
    if trackers:
        causes.append(f"kept its tracker from {_named(trackers)}, so that it finds no earlier run or artifact")
    if processes := _of_kind(obstacles, Kind.SIGNAL):
        causes.append(f"refused its signal to {_named(processes)}")
        sentences.append("Leave the signal out for the audit")
    if targets := list(dict.fromkeys(each.target for each in (*servers, *closed_ports, *trackers))):
        options = " ".join(f"--allow-host {target}" for target in targets[:_MOST_NAMED])
        sentences.append(f"If it needs that, and may do anything there, real changes too, use `{options}`")
    return ". ".join([f"loadaudit {', and '.join(causes)}", "Nothing outside the run was changed", *sentences])


def _of_kind(obstacles: Iterable[Obstacle], *kinds: Kind) -> list[Obstacle]:
    return [each for each in obstacles if each.kind in kinds]


def _named(obstacles: Iterable[Obstacle]) -> str:
    names = list(dict.fromkeys(each.shown for each in obstacles))
    rest = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + rest
