"""What can be told of a loader without running it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .reach import attributes_of, is_a


def is_data_loader(value: object) -> bool:
    return is_a(value, "torch.utils.data.dataloader", "DataLoader")


def length_of(value: Any) -> int | None:
    try:
        return len(value)
    except Exception:  # Loaders refuse with TypeError, NotImplementedError and more.
        return None


def inner_data_loader(loader: object) -> Any:
    """The loader itself, or the DataLoader that a wrapper holds."""
    return next((each for each in (loader, *attributes_of(loader).values()) if is_data_loader(each)), None)


def describe(loader: Any) -> dict[str, Any]:
    inner = inner_data_loader(loader)
    facts = {"kind": type(loader).__name__, "is_data_loader": inner is loader, "workers": None}
    if inner is None:
        return facts
    return facts | {
        "workers": inner.num_workers,
        "persistent": inner.persistent_workers,
        "iterable": is_a(inner.dataset, "torch.utils.data.dataset", "IterableDataset"),
    }


def samples_in(batch: Any) -> int | None:
    """The leading size of the batch's first tensor or array."""
    if is_a(batch, "torch", "Tensor") or is_a(batch, "numpy", "ndarray"):
        return len(batch) if batch.ndim else None
    items = list(batch.values()) if isinstance(batch, Mapping) else batch if isinstance(batch, (list, tuple)) else ()
    return next(filter(None, map(samples_in, items[:8])), None)


def batch_size_of(loader: Any, batch: Any) -> int | None:
    """Only where a DataLoader does the batching is that size known to count samples."""
    inner = inner_data_loader(loader)
    if inner is None or inner.batch_sampler is None:
        return None
    return inner.batch_size or getattr(inner.batch_sampler, "batch_size", None) or samples_in(batch)
