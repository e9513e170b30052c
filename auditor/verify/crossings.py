"""State that both the loading and other code use. The run names it, and the linter's model finds the other code."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass

from loadaudit.auditor.system.paths import shown
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.auditor.verify.sources import on_deep_stack
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.project import Options, Project
from loadaudit.rules.tuning.accesses import Accesses, State, Write
from loadaudit.rules.tuning.program import Line, Program, Spot
from loadaudit.rules.tuning.timeline import Timeline, When
from loadaudit.runtime.events.code import LineRan
from loadaudit.runtime.events.state import Border, LoopEntered, Piece, PiecesChanged
from loadaudit.runtime.origins import Frame, users_of

_MUTABLE = ("container", "shared", "generator", "iterator")


class Way(enum.Enum):
    IN = enum.auto()
    """Other code writes what the loading reads."""
    OUT = enum.auto()
    """Other code reads what the loading writes."""
    ONWARD = enum.auto()
    """The loading carries it from one sample to the next."""


@dataclass(frozen=True)
class Crossing:
    piece: Piece
    way: Way
    when: When
    place: str = ""
    """Empty where the run saw a change that no line explains."""
    replaces: bool = False


@dataclass(frozen=True)
class Crossings:
    found: list[Crossing]
    set_at: dict[str, str]
    """Where each handle and generator is first assigned, by its path."""
    unreadable: list[str]
    """The files in which none could be looked for."""


def crossings_of(loader: LoaderRecord) -> Crossings:
    return loader.derived(_find)


def program_of(loader: LoaderRecord) -> Program:
    """Use it inside `on_deep_stack`."""
    recording = loader.recording
    has_run = {each.path for each in recording.of(LineRan)} | {each.path for each in users_of(loader.made)}
    paths = sorted({*recording.sources.user_files, *has_run})
    return Program(Model(Project(), Options()), paths, {*recording.sources.linted_files, *has_run})


def line_of(frame: Frame) -> Line:
    return Line(frame.path, frame.line, frame.function)


def _find(loader: LoaderRecord) -> Crossings:
    def find() -> Crossings:
        program = program_of(loader)
        finder = _Finder(loader, program)
        return Crossings(list(finder.crossings()), finder.first_assignments(), program.unreadable)

    return on_deep_stack(find)


class _Finder:
    def __init__(self, loader: LoaderRecord, program: Program) -> None:
        borders = loader.of(Border)
        self._pieces = [(_state_of(piece), piece) for border in borders for piece in border.pieces]
        self._changes = loader.of(PiecesChanged)
        self._is_stream, self._is_resumable = loader.facts.is_stream, loader.is_resumable
        starts = dict.fromkeys(tuple(map(line_of, each.stack)) for each in loader.of(LoopEntered))
        inside = {line_of(function) for border in borders for function in border.functions}
        self._timeline = Timeline(program, starts, inside, map(line_of, users_of(loader.made)))
        self._accesses = Accesses(program, list(dict.fromkeys(state for state, _ in self._pieces)))

    def crossings(self) -> Iterator[Crossing]:
        for state, piece in self._pieces:
            writes = [each for each in self._accesses.writes if each.state == state]
            own = [each for each in writes if self._timeline.is_loading(each.spot)]
            yield from self._coming_in(piece, writes)
            if piece.holds in ("generator", "handle"):
                continue
            if own or self._changes_in_loading(piece):
                yield from self._going_out(piece, state)
                yield from self._carried(piece, state, own)
            elif piece.holds == "iterator" and not piece.of_sampler:
                yield Crossing(piece, Way.ONWARD, When.WITHIN_AN_EPOCH)

    def first_assignments(self) -> dict[str, str]:
        found = {}
        for state, piece in self._pieces:
            if piece.holds in ("generator", "handle") and (line := self._accesses.first_assignment(state)):
                found[piece.path] = f"{shown(line.path)}:{line.line}"
        return found

    def _changes_in_loading(self, piece: Piece) -> bool:
        """A sampler runs between the fetches."""
        if piece.of_sampler:
            return any(piece.path in each.between_fetches for each in self._changes)
        return any(piece.path in each.in_fetches for each in self._changes)

    def _coming_in(self, piece: Piece, writes: list[Write]) -> Iterator[Crossing]:
        spots = [(each.spot, each.replaces) for each in writes]
        spots += [(spot, True) for name in piece.setters for spot in self._timeline.calls_of(name, piece.classes)]
        for spot, replaces in spots:
            if (when := self._timeline.when(spot)) > When.BEFORE:
                yield Crossing(piece, Way.IN, when, _place(spot), replaces)
        if piece.of_sampler or piece.holds == "generator":  # Other draws from a generator change no sample.
            return
        if any(piece.path in each.between_fetches for each in self._changes):
            yield Crossing(piece, Way.IN, When.WITHIN_AN_EPOCH, replaces=True)
        elif any(piece.path in each.between_epochs for each in self._changes) and not self._changes_in_loading(piece):
            yield Crossing(piece, Way.IN, When.BETWEEN_EPOCHS, replaces=True)

    def _going_out(self, piece: Piece, state: State) -> Iterator[Crossing]:
        spots = list(self._accesses.reads(state))
        spots += [spot for name in piece.getters for spot in self._timeline.calls_of(name, piece.classes)]
        for spot in spots:
            # A loader that can be resumed asks for the state itself, and allows for what it has fetched ahead.
            if self._is_resumable and spot.scope.name == "state_dict":
                continue
            if (when := self._timeline.when(spot)) > When.BEFORE:
                yield Crossing(piece, Way.OUT, when, _place(spot))

    def _carried(self, piece: Piece, state: State, own: list[Write]) -> Iterator[Crossing]:
        is_reset = any(each.spot.scope.name == "__iter__" and each.replaces and not each.builds_on_it for each in own)
        if piece.of_sampler or is_reset or piece.holds == "shared":
            return
        counting = [each for each in own if each.builds_on_it]
        if counting and any(map(self._timeline.is_loading, self._accesses.reads(state))):
            yield Crossing(piece, Way.ONWARD, When.WITHIN_AN_EPOCH, _place(counting[0].spot))
        elif not own and not self._is_stream and any(piece.path in each.counters for each in self._changes):
            yield Crossing(piece, Way.ONWARD, When.WITHIN_AN_EPOCH)


def _state_of(piece: Piece) -> State:
    return State(
        piece.path,
        piece.name,
        piece.holds in _MUTABLE,
        tuple(piece.classes),
        line_of(piece.seen_from) if piece.seen_from else None,
        tuple(piece.aliases),
        tuple(piece.keys),
    )


def _place(spot: Spot) -> str:
    return f"{shown(spot.scope.source.path)}:{spot.node.lineno}"
