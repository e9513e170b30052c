"""Random generators of Python, NumPy and torch, behind one interface."""

from __future__ import annotations

import contextlib
import pickle
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any

from ..inspection.description import sample_at
from ..inspection.reach import is_a, is_generator, reachable
from ..origins import USER, locate
from ..samples.digests import short_digest


def global_generators() -> dict[str, Any]:
    numpy = getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None)
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    found = {"random": random._inst, "numpy.random": numpy, "torch": torch}
    return {name: generator for name, generator in found.items() if generator is not None}


def generators_in(*holders: object) -> list[Any]:
    """Those that the objects hold, a suspended stream's local ones too."""
    roots = {str(position): holder for position, holder in enumerate(holders)}
    return [held.value for held in reachable(roots) if is_generator(held.value)]


def get_state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    return generator.bit_generator.state if hasattr(generator, "bit_generator") else generator.get_state()


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif hasattr(generator, "bit_generator"):
        generator.bit_generator.state = state
    else:
        generator.set_state(state)


def state_digest(generator: Any) -> str:
    state = get_state(generator)
    # torch's state begins with the seed that it was given, and is a tensor.
    return short_digest(state if is_a(state, "torch", "Tensor") else pickle.dumps(state))


def seed(generator: Any, number: int) -> None:
    if hasattr(generator, "bit_generator"):
        set_state(generator, type(generator.bit_generator)(number).state)
    else:
        (generator.manual_seed if hasattr(generator, "manual_seed") else generator.seed)(number)


@contextlib.contextmanager
def fixed_seed(others: Iterable[Any] = (), number: int = 0) -> Iterator[None]:
    """The same draws each time, and no trace afterwards. A sample fetched so is the same whatever came before it."""
    generators = [*global_generators().values(), *others]
    states = [get_state(each) for each in generators]
    for each in generators:
        seed(each, number)
    try:
        yield
    finally:
        for each, state in zip(generators, states, strict=True):
            set_state(each, state)


def seeding_at_each_call(others: Iterable[Any] = ()) -> Callable[[FrameType, str, object], None]:
    """A profile function for samples that are made many to a batch: each function of the user's starts from one seed.

    A loop that draws until it is content never ends that way, so this belongs in a fork that can be killed.
    """
    generators = [*global_generators().values(), *others]

    def entered(frame: FrameType, event: str, argument: object) -> None:
        if event == "call" and locate(frame.f_code.co_filename)[1] == USER:
            for generator in generators:
                seed(generator, 0)

    return entered


class FixedSeedDataset:
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __getitem__(self, index: Any) -> Any:
        with fixed_seed():
            return sample_at(self._dataset, index)


class FixedSeedStream:
    """The first sample is drawn freely, since a stream often shuffles its files then."""

    def __init__(self, iterator: Iterator[Any], has_begun: bool = False) -> None:
        self._iterator, self._has_begun = iterator, has_begun

    def __iter__(self) -> FixedSeedStream:
        return self

    def __next__(self) -> Any:
        with fixed_seed() if self._has_begun else contextlib.nullcontext():
            self._has_begun = True
            return next(self._iterator)
