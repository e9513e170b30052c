"""Random generators of Python, NumPy and torch, behind one interface."""

from __future__ import annotations

import contextlib
import pickle
import random
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from .digests import digest, digest_sample
from .reach import is_a


def global_generators() -> dict[str, Any]:
    numpy = getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None)
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    found = {"random": random._inst, "numpy.random": numpy, "torch": torch}
    return {name: generator for name, generator in found.items() if generator is not None}


def is_generator(value: Any) -> bool:
    if issubclass(type(value), random.Random):
        return not issubclass(type(value), random.SystemRandom)
    is_numpy = is_a(value, "numpy.random", "RandomState") or is_a(value, "numpy.random", "Generator")
    return is_numpy or (is_a(value, "torch", "Generator") and value.device.type == "cpu")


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
    return digest_sample(state).whole if is_a(state, "torch", "Tensor") else digest(pickle.dumps(state))


def _seed(generator: Any, seed: int) -> None:
    if hasattr(generator, "bit_generator"):
        set_state(generator, type(generator.bit_generator)(seed).state)
    else:
        (generator.manual_seed if hasattr(generator, "manual_seed") else generator.seed)(seed)


@contextlib.contextmanager
def pinned(others: Iterable[Any] = (), seed: int = 0) -> Iterator[None]:
    """The same draws each time, and no trace afterwards. A sample fetched so is the same whatever came before it."""
    generators = [*global_generators().values(), *others]
    states = [get_state(each) for each in generators]
    for each in generators:
        _seed(each, seed)
    try:
        yield
    finally:
        for each, state in zip(generators, states, strict=True):
            set_state(each, state)


class PinnedDataset:
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __getitem__(self, index: Any) -> Any:
        with pinned():
            return self._dataset[index]


class PinnedStream:
    """The first sample is drawn freely, since a stream often shuffles its files then."""

    def __init__(self, iterator: Iterator[Any], has_begun: bool = False) -> None:
        self._iterator, self._has_begun = iterator, has_begun

    def __iter__(self) -> PinnedStream:
        return self

    def __next__(self) -> Any:
        with pinned() if self._has_begun else contextlib.nullcontext():
            self._has_begun = True
            return next(self._iterator)
