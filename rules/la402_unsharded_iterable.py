from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from loadaudit.rules.analysis.callers import given
from loadaudit.rules.analysis.gate import Trigger
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.loaders import as_loader, item_readers
from loadaudit.rules.analysis.names import Names
from loadaudit.rules.analysis.scope import Scope, last_word
from loadaudit.rules.analysis.site import Place, Site
from loadaudit.rules.analysis.symbols import Made, Member, Parameter, Symbol, argument
from loadaudit.rules.rule import Hit, rule

_SPLITS = re.compile(r"worker|split_by|^shard(ing_filter)?$|^(get_nowait|recv|get_lock|[qQ]ueue)$")
_STREAMING_PACKAGES = ("datasets", "litdata", "multiprocessing", "ray", "streaming", "torchdata", "webdataset")
_DRAWS = re.compile(
    r"^(rand|randn|randint|randrange|random|uniform|normal|choices?|integers|multinomial|sample)(_like)?$"
)


@rule(
    "LA402",
    "unsharded-iterable",
    severity="error",
    trigger=Trigger.LOADER,
    confirmed_by="duplicate-samples",
    remedy="in `__iter__`, take only this worker's share, by `torch.utils.data.get_worker_info()`",
)
def unsharded_iterable(site: Site) -> Iterator[Hit]:
    """An `IterableDataset` that never shards is loaded by several workers.

    Each worker runs the whole of `__iter__`, so an epoch holds every sample once per worker.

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

    Quiet for purely random streams, with a `worker_init_fn`, and where the dataset reads from code that the rule cannot
    see, which may do the sharding.
    """
    for call in site.find(cst.Call):
        loader = as_loader(site.names, site.call_term(call), site.scope)
        if not loader or not loader.may_have_workers(2) or argument(loader.call, "worker_init_fn"):
            continue
        datasets = loader.datasets()
        if datasets and all(_repeats_itself(site.names, made) for made in datasets):
            cls = datasets[0].by
            assert isinstance(cls, Scope)
            related = [Place(cls.source.path, cls.line, f"`{cls.name}` never asks which worker it is in")]
            yield Hit(call, f"every worker yields all of `{cls.name}`, so each sample comes once per worker", related)


def _repeats_itself(names: Names, made: Made) -> bool:
    cls = made.by
    if not isinstance(cls, Scope) or not cls.is_class:
        return False
    outside = {
        base.rpartition(".")[2] if base.startswith(("torch.", "typing.", "abc.")) else base
        for base in names.ancestors(cls)
        if isinstance(base, str)
    }
    readers = item_readers(names, cls)
    if not readers or outside - {"Generic", "ABC"} != {"IterableDataset"}:
        return False
    words = {word for reader in readers for word in (*reader.called, *reader.attributes)}
    if any(map(_SPLITS.search, words)) or _reads_foreign_source(names, cls, made, readers):
        return False
    iterated = [loop.iter for reader in readers for loop in reader.loops if not isinstance(loop, ast.While)]
    iterated += [each.value for reader in readers for each in reader.yields if isinstance(each, ast.YieldFrom)]
    only_counts = all(isinstance(each, ast.Call) and last_word(each.func) in ("range", "count") for each in iterated)
    return not (only_counts and any(map(_DRAWS.match, words)))


def _reads_foreign_source(names: Names, cls: Scope, made: Made, readers: list[Scope]) -> bool:
    """Whether it iterates over another dataset or stream, which may shard itself."""
    sources = [(loop.iter, reader) for reader in readers for loop in reader.loops if not isinstance(loop, ast.While)]
    sources += [(each.value, reader) for reader in readers for each in reader.yields if isinstance(each, ast.YieldFrom)]
    sources += [
        (each, reader)
        for reader in readers
        for call in reader.calls
        if last_word(call.func) in ("iter", "enumerate")
        for each in call.args
    ]
    for symbol in (symbol for source, reader in sources for symbol in names.resolve(source, reader)):
        passed = (
            given(symbol, made.call)
            if isinstance(symbol, Parameter) and symbol.function.name == "__init__" and made.call
            else None
        )
        for origin in names.resolve(passed, made.scope) if passed else [symbol]:
            maker = _first_maker(origin)
            if isinstance(maker, str) and maker.partition(".")[0] in _STREAMING_PACKAGES:
                return True
            if (
                isinstance(maker, Scope)
                and maker is not cls
                and any(each.mentions("get_worker_info") for each in maker.walk())
            ):
                return True
    return False


def _first_maker(symbol: Symbol) -> Symbol | None:
    """What starts a chain such as `load_dataset(...).shuffle().map(...)`."""
    if not isinstance(symbol, Made):
        return None
    return _first_maker(symbol.by.owner) if isinstance(symbol.by, Member) else symbol.by
