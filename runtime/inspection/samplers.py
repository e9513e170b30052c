"""What a DataLoader's sampler, or its stream, says of its own design."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from types import CodeType
from typing import Any

from ..events.samples import SamplerFacts
from ..origins import USER
from .bytecode import definition_of, lines_of, methods_of
from .description import as_integer, is_stream, samplers_of
from .reach import attributes_of, is_a, is_array, is_generator, reachable

_REPEAT_SETTINGS = ("num_repeats", "repetitions")
_REPLACEMENT_SETTINGS = ("replacement", "with_replacement", "resampled")
_DRAWS = {
    "choice", "choices", "multinomial", "randint", "integers", "randrange", "sample", "random", "rand",
    "repeat", "repeat_interleave", "tile", "cycle",
}  # fmt: skip
_PICKS = {"randint", "integers", "randrange", "choice", "choices", "multinomial"}
_BUFFER_SETTINGS = ("buffer_size", "bufsize", "shuffle_buffer_size", "shuffle_buffer", "shuffle_size", "window_size")


def describe_sampler(data_loader: Any) -> SamplerFacts:
    dataset, samplers = data_loader.dataset, list(samplers_of(data_loader))
    measured = (data_loader, dataset) if is_stream(dataset) else (data_loader, *samplers)
    lengths = (definition_of(getattr(type(each), "__len__", len)) for each in measured)
    split = next((each for each in samplers if is_a(each, "torch.utils.data", "DistributedSampler")), None)
    if split is None:
        split = next((each for each in samplers if {"num_replicas", "rank"} <= attributes_of(each).keys()), None)
    designers = [held.value for held in reachable({"dataset": dataset})] if is_stream(dataset) else samplers
    return SamplerFacts(
        chain=[cls.__name__ for each in samplers for cls in type(each).__mro__[:-1]],
        length_at=next((each for each in lengths if each and each.origin == USER), None),
        replicas=_number(split, "num_replicas"),
        rank=_number(split, "rank"),
        seed=_number(split, "seed"),
        repeats_on_purpose=any((_number(each, name) or 0) > 1 for each in samplers for name in _REPEAT_SETTINGS),
        with_replacement=any(map(_draws_with_replacement, designers)),
        may_draw=any(_DRAWS.intersection(_names_in(code)) for each in samplers for code in methods_of(each)),
        covers_dataset=_is_torchs(split, "DistributedSampler"),
        shuffles=any(map(_shuffles, samplers)),
        starts_midway=any(_number(each, "skip_batches") for each in samplers),
        shuffle_buffer=shuffle_buffer_size(dataset) if is_stream(dataset) else 0,
    )


def _number(holder: object, name: str) -> int | None:
    return as_integer(attributes_of(holder).get(name))


def _is_torchs(sampler: object, name: str) -> bool:
    """Of that class, and with its `__iter__`."""
    written = getattr(getattr(type(sampler), "__iter__", None), "__qualname__", "")
    return is_a(sampler, "torch.utils.data", name) and written == f"{name}.__iter__"


def _shuffles(sampler: Any) -> bool:
    if is_a(sampler, "torch.utils.data", "DistributedSampler"):
        return bool(getattr(sampler, "shuffle", False))
    kinds = ("RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler")
    return any(is_a(sampler, "torch.utils.data", kind) for kind in kinds)


def _draws_with_replacement(value: object) -> bool:
    own = attributes_of(value)
    return any(own.get(name) is True for name in _REPLACEMENT_SETTINGS) or "Resampled" in type(value).__name__


def draws_at_random(code: CodeType) -> bool:
    """Whether the function picks what it returns by random numbers, and keeps no position of its own."""
    names = set(_names_in(code))
    stores = {name for line in lines_of(code).values() for name in line.stores} - {"[]"}
    rebound = {each.argval for each in dis.get_instructions(code) if each.opname == "STORE_DEREF"}
    keeps_position = stores or "next" in names or rebound.intersection(code.co_freevars)
    return not keeps_position and not names.isdisjoint(_PICKS)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def listed_indices(data_loader: Any) -> Any:
    """The indices that the sampler was given to choose from, if it is such a list or holds one."""
    for sampler in samplers_of(data_loader):
        if is_a(sampler, "torch.utils.data", "SubsetRandomSampler"):
            return sampler.indices
        if isinstance(sampler, (list, tuple, range)) or is_array(sampler):
            return None if sampler is data_loader.batch_sampler else sampler
    return None


def shuffle_buffer_size(loader: object) -> int:
    """How many samples wait in the loader's shuffle buffers: what has a size for its buffer, and draws from it."""
    total = 0
    for held in reachable({"loader": loader}):
        own = attributes_of(held.value)
        size = max((_number(held.value, name) or 0 for name in _BUFFER_SETTINGS if name in own), default=0)
        if size and (any(map(is_generator, own.values())) or _may_shuffle(held.value)):
            total += size
    return total


def _may_shuffle(value: object) -> bool:
    return any({"shuffle", *_DRAWS}.intersection(_names_in(code)) for code in methods_of(value))
