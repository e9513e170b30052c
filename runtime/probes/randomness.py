"""The state of every random generator at the start of a reader's epoch, and whether it is then drawn from or seeded."""

from __future__ import annotations

import weakref
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from ..events.state import Counter, Drawn, Draws, SamplerUsed, Seeded
from ..families.fetching import Reading
from ..inspection.bytecode import Line, lines_using, methods_of
from ..inspection.description import samplers_of
from ..inspection.reach import Held, attributes_of, is_generator, is_users
from ..inspection.syntax import UNKNOWN, called_name, calls_at, plain_inputs, value_of
from ..origins import OURS, USER, Frame, frame_at, locate, outward, stack_of
from ..state.generators import global_generators, state_digest
from .probe import Probe

_RESEEDING = {"seed", "manual_seed", "set_state", "setstate", "set_rng_state"}
_SEEDING = {*_RESEEDING, "Random", "RandomState", "default_rng"}
_WATCHED_FETCHES = 8
_COMPARED_EPOCHS = 3


@dataclass
class _Watch:
    """One reader's epoch."""

    generators: list[Held]
    numbers: dict[str, int]
    starts: list[str] = field(default_factory=list)
    reseeded: bool = False
    seeds: dict[Frame, tuple[list[object], Seeded]] = field(default_factory=dict)


class Randomness(Probe):
    def install(self) -> None:
        self._watches: weakref.WeakKeyDictionary[Reading, _Watch] = weakref.WeakKeyDictionary()
        self._fetching: weakref.ref[Reading] | None = None
        self._seeded_before: dict[Frame, None] = {}
        self._samplers: weakref.WeakKeyDictionary[Any, SamplerUsed] = weakref.WeakKeyDictionary()
        self.tracer.on_words(_SEEDING, self._may_seed)
        self.tracer.on_call("data/distributed.py", "__init__", self._sampler_made)
        self.tracer.on_call("data/distributed.py", "__iter__", self._sampler_used)
        self.tracer.on_call("data/distributed.py", "set_epoch", self._sampler_used)

    def forked(self) -> None:
        self._seeded_before, self._fetching = {}, None

    def _may_seed(self, frame: FrameType, line: Line) -> None:
        reading = self._fetching() if self._fetching else None
        watch = self._watches.get(reading) if reading else None
        is_users = locate(frame.f_code.co_filename)[1] == USER
        if not watch and not (is_users and len(self._seeded_before) < 8):
            return
        at = frame_at(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
        for call in calls_at(frame.f_code.co_filename, frame.f_lineno):
            if called_name(call) not in _SEEDING:
                continue
            if not watch:
                self._seeded_before[at] = None
                continue
            # A method of the user's that is only called `seed` shows what it does by its own lines.
            callee = getattr(value_of(call.func, frame), "__code__", None)
            if callee and locate(callee.co_filename)[1] == USER:
                continue
            watch.reseeded |= called_name(call) in _RESEEDING
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
            inputs = [value for argument in arguments for value in plain_inputs(argument, frame)] or [UNKNOWN]
            first, seeded = watch.seeds.setdefault(
                at, (inputs, Seeded(at, True, 0, list(frame.f_code.co_names), count=0))
            )
            seeded.count += 1
            seeded.constant &= UNKNOWN not in inputs and inputs == first

    def reading_starts(self, reading: Reading, held: list[Held]) -> None:
        if reading.reader.epoch <= _COMPARED_EPOCHS:
            shared = [Held(name, generator, None, "") for name, generator in global_generators().items()]
            own = [each for each in held if is_generator(each.value) and all(each.value is not g.value for g in shared)]
            numbers = {name: value for name, value in attributes_of(reading.dataset).items() if type(value) is int}
            watch = self._watches[reading] = _Watch([*shared, *own], numbers)
            watch.starts = [state_digest(each.value) for each in watch.generators]
            self._fetching = weakref.ref(reading) if reading.is_stream else None

    def fetch_starts(self, reading: Reading) -> None:
        self._fetching = weakref.ref(reading) if reading.fetches <= _WATCHED_FETCHES else None
        if reading.fetches == 1 and not reading.is_stream and (watch := self._watches.get(reading)):
            watch.starts = [state_digest(each.value) for each in watch.generators]  # The sampler may have drawn.

    def collated(self, reading: Reading, batch: Any) -> None:
        self._fetching = None
        if reading.fetches > _WATCHED_FETCHES or not (watch := self._watches.get(reading)):
            return
        for _, seeded in watch.seeds.values():
            seeded.samples = reading.samples
            self.log.revise(seeded)
        # Without workers, the step draws from the same generators between fetches.
        if reading.fetches == 1 or (reading.fetches == _WATCHED_FETCHES and reading.reader.worker is not None):
            drawn = [
                self._drawn(held, start, now)
                for held, start in zip(watch.generators, watch.starts, strict=True)
                if (now := state_digest(held.value)) != start
            ]
            counters = _changed_counters(reading.dataset, watch)
            self.log.write(Draws(reading.fetches, drawn, counters, watch.reseeded, reading.is_stream))

    def _drawn(self, held: Held, start: str, after: str) -> Drawn:
        is_global = held.owner is None
        lines = tuple(self._seeded_before) if is_global else held.lines(self.tracer.codes())
        return Drawn(held.path, start, after, is_global or is_users(held.owner), is_global, lines)

    def _sampler_made(self, frame: FrameType) -> None:
        self._samplers[frame.f_locals["self"]] = SamplerUsed(stack_of(frame))

    def _sampler_used(self, frame: FrameType) -> None:
        sampler = frame.f_locals["self"]
        if (used := self._samplers.get(sampler)) and sampler.shuffle:
            used.passes += frame.f_code.co_name == "__iter__"
            is_set = frame.f_code.co_name == "set_epoch"
            used.set_by_us |= is_set and any(
                each.function == "set_epoch" and each.origin == OURS for each in outward(frame)
            )
            used.epoch_set |= (is_set or sampler.epoch != 0) and not used.set_by_us
            if used.passes:
                self.log.revise(used)

    def iteration_starts(self, loader: Any) -> None:
        """The tracer may be off by the second epoch."""
        for sampler, used in list(self._samplers.items()):
            is_advanced = used.passes and sampler.epoch != 0 and not used.set_by_us
            if is_advanced and any(each is sampler for each in samplers_of(loader)):
                used.epoch_set = True
                self.log.revise(used)


def _changed_counters(dataset: Any, watch: _Watch) -> list[Counter]:
    current, feeding = attributes_of(dataset), {name for _, seeded in watch.seeds.values() for name in seeded.names}
    return [
        Counter(
            name,
            start,
            tuple(
                at
                for at, line in lines_using(methods_of(dataset), name)
                if name in line.stores and at.function != "__init__"
            ),
        )
        for name, start in watch.numbers.items()
        if name in feeding and type(current.get(name)) is int and current[name] != start
    ]
