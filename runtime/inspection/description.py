"""What can be told of a loader or a batch without running it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..events.samples import SamplerFacts
from ..origins import USER
from .bytecode import definition_of
from .reach import attributes_of, is_a, is_array

_MAX_NESTING = 6


def is_data_loader(value: object) -> bool:
    return is_a(value, "torch.utils.data.dataloader", "DataLoader")


def is_stream(dataset: object) -> bool:
    return is_a(dataset, "torch.utils.data.dataset", "IterableDataset")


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


def describe_sampler(data_loader: Any) -> SamplerFacts:
    samplers = list(samplers_of(data_loader))
    measured = (data_loader, data_loader.dataset) if is_stream(data_loader.dataset) else (data_loader, *samplers)
    lengths = (definition_of(getattr(type(each), "__len__", len)) for each in measured)
    split = next((each for each in samplers if is_a(each, "torch.utils.data", "DistributedSampler")), None)
    numbers = (getattr(split, name, None) for name in ("num_replicas", "rank", "seed"))
    replicas, rank, seed = (each if type(each) is int else None for each in numbers)
    # Repeated augmentation, as timm and torchvision's recipes do it, gives one sample to several ranks.
    repeats = (attributes_of(each).get(name) for each in samplers for name in ("num_repeats", "repetitions"))
    return SamplerFacts(
        chain=[cls.__name__ for each in samplers for cls in type(each).__mro__[:-1]],
        length_at=next((each for each in lengths if each and each.origin == USER), None),
        replicas=replicas,
        rank=rank,
        seed=seed,
        repeats_on_purpose=any(type(each) is int and each > 1 for each in repeats)
        or any(attributes_of(each).get("replacement") is True for each in samplers),
    )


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


def samples_in(batch: Any) -> int | None:
    """The leading size of the batch's first tensor or array."""
    if is_array(batch):
        return len(batch) if batch.ndim else None
    items = list(batch.values()) if isinstance(batch, Mapping) else batch if isinstance(batch, (list, tuple)) else ()
    return next(filter(None, map(samples_in, items[:8])), None)
