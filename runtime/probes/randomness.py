"""The state of every random generator at the start of a worker's epoch, and whether it is then drawn from."""

from __future__ import annotations

import random
import sys
import weakref
from types import FrameType
from typing import Any

from ..inspection.bytecode import Line, lines_using, methods_of
from ..inspection.description import length_of
from ..inspection.digests import digest
from ..inspection.reach import Held, attributes_of, is_a, is_users
from ..origins import USER, Frame, locate, stack_of
from .probe import Fetch, Probe

_SEEDING = ("seed", "manual_seed", "Random", "RandomState", "default_rng", "set_state", "setstate", "set_rng_state")
_WATCHED_FETCHES = 8


def _state(generator: Any) -> str | None:
    if issubclass(type(generator), random.Random) and not issubclass(type(generator), random.SystemRandom):
        state: object = generator.getstate()
    elif is_a(generator, "numpy.random", "RandomState"):
        state = [each.tobytes() if hasattr(each, "tobytes") else each for each in generator.get_state()]
    elif is_a(generator, "numpy.random", "Generator"):
        state = generator.bit_generator.state
    elif is_a(generator, "torch", "Generator") and generator.device.type == "cpu":
        state = generator.get_state().tolist()
    else:
        return None
    return digest(repr(state).encode())


def _global_generators() -> dict[str, Any]:
    numpy = getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None)
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    return {"random": random._inst, "numpy.random": numpy, "torch": torch}


class Randomness(Probe):
    checks = ("repeated-randomness",)

    def install(self) -> None:
        self._generators: list[tuple[Held, str]] = []
        self._dataset: Any = None
        self._numbers: dict[str, int] = {}
        self._seeded_before: dict[Frame, None] = {}
        self._seeded_with: set[str] = set()
        self._samplers: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()
        self._sampler_count = 0
        self.tracer.on_words(_SEEDING, self._may_seed)
        self.tracer.on_call("data/distributed.py", "__init__", self._sampler_made)
        self.tracer.on_call("data/distributed.py", "__iter__", self._sampler_used)
        self.tracer.on_call("data/distributed.py", "set_epoch", self._sampler_used)

    def forked(self) -> None:
        self._seeded_before = {}

    def _may_seed(self, frame: FrameType, line: Line) -> None:
        if self._dataset is not None:
            self._seeded_with |= line.names
        elif locate(frame.f_code.co_filename)[1] == USER and len(self._seeded_before) < 8:
            self._seeded_before[stack_of(frame)[0]] = None

    def worker_starts(self, dataset: Any, held: list[Held]) -> None:
        shared = [Held(name, generator, None, "") for name, generator in _global_generators().items()]
        own = [each for each in held if all(each.value is not other.value for other in shared)]
        self._generators = [(each, state) for each in (*shared, *own) if (state := _state(each.value))]
        self._dataset, self._seeded_with = dataset, set()
        self._numbers = {name: value for name, value in attributes_of(dataset).items() if type(value) is int}

    def fetched(self, fetch: Fetch) -> None:
        if self._dataset is None or fetch.number not in (1, _WATCHED_FETCHES):
            return
        drawn = [
            {
                "path": held.path,
                "start": start,
                "after": now,
                "users": held.owner is None or is_users(held.owner),
                "lines": list(self._seeded_before) if held.owner is None else held.lines(self.tracer.codes),
            }
            for held, start in self._generators
            if (now := _state(held.value)) != start
        ]
        current = attributes_of(self._dataset)
        counters = [
            {
                "name": name,
                "start": start,
                "lines": [
                    at
                    for at, line in lines_using(methods_of(self._dataset), name)
                    if name in line.stores and at.function != "__init__"
                ],
            }
            for name, start in self._numbers.items()
            if name in self._seeded_with and current.get(name) is not start and type(current.get(name)) is int
        ]
        dataset = type(self._dataset).__name__, None if fetch.iterable else length_of(self._dataset)
        facts = {
            "fetch": fetch.number,
            "iterable": fetch.iterable,
            "dataset": repr(dataset),
            "reseeded": bool(self._seeded_with),
        }
        self.log.write("draws", generators=drawn, counters=counters, **facts, **self.suite.label())

    def _sampler_made(self, frame: FrameType) -> None:
        self._sampler_count += 1
        self._samplers[frame.f_locals["self"]] = {
            "tally": self._sampler_count,
            "stack": stack_of(frame),
            "passes": 0,
            "set": False,
        }

    def _sampler_used(self, frame: FrameType) -> None:
        sampler = frame.f_locals["self"]
        if (record := self._samplers.get(sampler)) and sampler.shuffle:
            record["passes"] += frame.f_code.co_name == "__iter__"
            record["set"] |= frame.f_code.co_name == "set_epoch" or sampler.epoch != 0
            self.log.write("sampler", **record)
