"""What can be told of a loader or a batch without running it."""

from __future__ import annotations

import inspect
import operator
import re
import sys
from collections.abc import Iterator
from typing import Any

from .bytecode import lines_of, methods_of
from .reach import attributes_of, is_a, reachable

_MAX_NESTING = 6
_ORDER_SETTING = re.compile(r"(?!_|set_epoch$)(\w*epoch|on_epoch_\w+|set_\w*seed|reseed|reshuffle|reset)")


def is_data_loader(value: object) -> bool:
    return is_a(value, "torch.utils.data.dataloader", "DataLoader")


def is_stream(dataset: object) -> bool:
    return is_a(dataset, "torch.utils.data.dataset", "IterableDataset")


def gradients_are_on() -> bool:
    is_enabled = getattr(sys.modules.get("torch"), "is_grad_enabled", None)
    return is_enabled() if is_enabled else True


def length_of(value: Any) -> int | None:
    # DataLoader.__len__ would switch on a warning of torch's for iterable datasets.
    remembered = {name: each for name, each in attributes_of(value).items() if name == "_IterableDataset_len_called"}
    try:
        return len(value)
    except Exception:  # Loaders refuse with TypeError, NotImplementedError and more.
        return None
    finally:
        if remembered:
            vars(value).update(remembered)


def inner_data_loader(loader: object) -> Any:
    """The loader itself, or the DataLoader that a wrapper holds."""
    return next((each for each in (loader, *attributes_of(loader).values()) if is_data_loader(each)), None)


def has_fork_context(data_loader: Any) -> bool:
    context = data_loader.multiprocessing_context
    return bool(context) and context.get_start_method() == "fork"


def samplers_of(data_loader: Any) -> Iterator[Any]:
    """Outermost first."""
    sampler = data_loader.sampler if data_loader.batch_sampler is None else data_loader.batch_sampler
    for _ in range(_MAX_NESTING):
        yield sampler
        inner = attributes_of(sampler)
        sampler = next((inner[name] for name in ("batch_sampler", "sampler", "_sampler") if name in inner), None)
        if sampler is None:
            return


def epoch_keepers(loader: Any) -> list[Any]:
    """What a training loop may tell the epoch to: the loader, and the samplers and the dataset that it shows."""
    samplers = samplers_of(loader) if is_data_loader(loader) else [getattr(loader, "sampler", None)]
    found = [loader, *samplers, getattr(loader, "dataset", None)]
    return list({id(each): each for each in found if each is not None}.values())


def epoch_numbers(loader: Any) -> list[int]:
    """The numbers that the `set_epoch` methods of the loader, its samplers and its dataset would write."""
    found = []
    for keeper in epoch_keepers(loader):
        if code := getattr(getattr(type(keeper), "set_epoch", None), "__code__", None):
            stored = sorted({name for line in lines_of(code).values() for name in line.stores})
            numbers = (as_integer(attributes_of(keeper).get(name)) for name in stored)
            found += [number for number in numbers if number is not None]
    return found


def has_other_epoch_setting(loader: Any) -> bool:
    """Whether it has no `set_epoch`, and shows something else by which a training loop might give it a new order."""
    if any(has_methods(keeper, "set_epoch") for keeper in epoch_keepers(loader)):
        return False
    for keeper in epoch_keepers(loader):
        methods = methods_of(keeper)
        lines = [line for code in methods if code.co_name == "__iter__" for line in lines_of(code).values()]
        counted_by_itself = {name for line in lines for name in line.attribute_stores}
        if any(_ORDER_SETTING.fullmatch(name) for name in counted_by_itself):
            return False
        names = [*attributes_of(keeper), *(code.co_name for code in methods)]
        if any(_ORDER_SETTING.fullmatch(name) for name in names):
            return True
    return any(has_methods(type(held.value), "set_epoch") for held in reachable({"loader": loader}))


def has_methods(value: object, *names: str) -> bool:
    return all(callable(getattr(value, name, None)) for name in names)


def takes_one_argument(function: Any) -> bool:
    try:
        inspect.signature(function).bind(0)
    except (TypeError, ValueError):
        return False
    return True


def as_integer(value: Any) -> int | None:
    """A setting may be an integer of numpy's or torch's."""
    try:
        return operator.index(value)
    except TypeError:
        return None


def sample_at(dataset: Any, key: Any) -> Any:
    """As a DataLoader would fetch it, which prefers `__getitems__`."""
    fetch_many = getattr(dataset, "__getitems__", None)
    if fetch_many and not isinstance(key, (list, tuple)):
        samples = fetch_many([key])
        if isinstance(samples, list) and len(samples) == 1:
            return samples[0]
    return dataset[key]


def stream_beneath_ranks(dataset: Any) -> Any:
    """accelerate deals a stream out to the ranks from outside, so the stream itself is the whole."""
    return dataset.dataset if is_a(dataset, "accelerate.data_loader", "IterableDatasetShard") else dataset


def beneath_subsets(dataset: Any) -> tuple[Any, list[Any]]:
    """The dataset that holds the samples, and the index tables on the way to it."""
    tables = []
    while is_a(dataset, "torch.utils.data", "Subset") and "__getitem__" not in _own_members(dataset, "Subset"):
        tables.append(dataset.indices)
        dataset = dataset.dataset
    return dataset, tables


def _own_members(value: object, base: str) -> set[str]:
    classes = type(value).__mro__
    return {name for cls in classes[: [each.__name__ for each in classes].index(base)] for name in vars(cls)}
