from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.engine.site import place
from loadaudit.rules.loading.loaders import Loader, loaders_in
from loadaudit.rules.loading.sharding import is_own_stream, may_shard_at_start, repeats_in_each_worker
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import Instance, constant_of
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.scope import Scope


@rule(
    "LA402",
    "unsharded-iterable",
    severity="error",
    confirmed_by="duplicate-samples",
    remedy="in `__iter__`, take only this worker's share, by `torch.utils.data.get_worker_info()`",
)
def unsharded_iterable(model: Model, module: Scope) -> Iterator[Hit]:
    """An `IterableDataset` that never shards is loaded by several workers.

    Each worker runs the whole of `__iter__`, so an epoch holds every sample once per worker. To ask for the worker's
    id is not enough, if that goes only into a log or a seed.

    Example:
        from torch.utils.data import DataLoader, IterableDataset

        class Rows(IterableDataset):
            def __iter__(self):
                yield from range(100)

        loader = DataLoader(Rows(), num_workers=4)

    Instead:
        from torch.utils.data import DataLoader, IterableDataset, get_worker_info

        class Rows(IterableDataset):
            def __iter__(self):
                me = get_worker_info()
                yield from range(me.id, 100, me.num_workers) if me else range(100)

        loader = DataLoader(Rows(), num_workers=4)

    Quiet for purely random streams, for sharding by a wrapped iterable, a helper or a `worker_init_fn`, for an object
    that is handed in and has a subclass that shards, and where the dataset reads from code that the rule cannot see.
    """
    # A subclass's own call of the constructor is judged where the subclass is used.
    for written in (each for each in loaders_in(model, module) if not each.builds_base):
        for loader in written.in_contexts("dataset", "num_workers"):
            streams = _streams_of(model, loader)
            if not streams or not _has_several_workers(loader) or may_shard_at_start(model, loader):
                continue
            if all(repeats_in_each_worker(model, each) for each in streams):
                cls = streams[0].cls
                message = f"every worker yields all of `{cls.name}`, so each sample comes once per worker"
                related = [place(cls, cls.node, f"`{cls.name}` never splits its samples by worker")]
                yield Hit(loader.scope, loader.call.node, message, related)


def _streams_of(model: Model, loader: Loader) -> list[Instance]:
    given = [each for each in loader.values("dataset") if constant_of(each) is not None]
    streams = [each for each in given if isinstance(each, Instance) and is_own_stream(model, each.cls)]
    # Code that serves both kinds of dataset, and asks which it has, may send streams down another path.
    is_sorted_out = len(streams) < len(given) and loader.scope.mentions("isinstance")
    return [] if is_sorted_out or (streams and loader.has("batch_sampler")) else streams


def _has_several_workers(loader: Loader) -> bool:
    """One path with a single worker, as in `if workers > 1: workers = 1`, may be the one that streams take."""
    return all(count is ... or (isinstance(count, int) and count > 1) for count in loader.worker_counts)
