from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.analysis.callers import reached_from
from loadaudit.rules.analysis.gate import Trigger
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.loaders import as_loader
from loadaudit.rules.analysis.site import Site
from loadaudit.rules.analysis.streams import Stream
from loadaudit.rules.analysis.symbols import argument
from loadaudit.rules.rule import Hit, rule


@rule(
    "LA404",
    "sampler-epoch-not-set",
    trigger=Trigger.SAMPLER,
    confirmed_by="repeated-randomness",
    remedy="call `sampler.set_epoch(epoch)` at the start of each epoch",
)
def sampler_epoch_not_set(site: Site) -> Iterator[Hit]:
    """A shuffling `DistributedSampler` never gets `set_epoch`.

    Every epoch has the same order, and each rank sees the same share of the data.

    Example:
        from torch.utils.data import DataLoader, DistributedSampler

        def train(dataset, step):
            loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
            for epoch in range(10):
                for batch in loader:
                    step(batch)

    Instead:
        from torch.utils.data import DataLoader, DistributedSampler

        def train(dataset, step):
            loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
            for epoch in range(10):
                loader.sampler.set_epoch(epoch)
                for batch in loader:
                    step(batch)

    Quiet with `shuffle=False`, with no epoch loop in sight, and for samplers that go to a caller or a framework.
    """
    for call in site.calls("DistributedSampler"):
        term = site.call_term(call)
        shuffle, seed = argument(term, "shuffle", 3), argument(term, "seed", 4)
        if not any(name.startswith("torch.") for name in site.external(call.func)):
            continue
        if (shuffle and site.names.value(shuffle, site.scope) is not True) or any(
            each.arg is None for each in term.keywords
        ):
            continue
        if seed and site.enclosing(call, cst.For, cst.While):
            continue
        holder = Stream(site, call, _holders(site, call))
        epochs = next(_epoch_loops(holder), None)
        if epochs and not _is_set_or_handed_on(holder):
            message = "this sampler never gets `set_epoch`, so every epoch has the same order"
            yield Hit(call, message, [site.place(epochs, "the epochs run here")])


def _holders(site: Site, sampler: cst.Call) -> set[str]:
    return {site.code(target) for target, value in site.assignments() if site.holds(value, sampler)}


def _epoch_loops(holder: Stream) -> Iterator[cst.CSTNode]:
    site = holder.site
    passes: list[cst.CSTNode] = [loop for loop in site.find(cst.For) if holder.is_in(loop.iter)]
    passes += [
        call
        for call in site.find(cst.Call)
        if site.functions(call.func) and any(holder.is_in(each.value) for each in call.args)
    ]
    yield from filter(None, (site.enclosing(each, cst.For, cst.While) for each in passes))


def _is_set_or_handed_on(holder: Stream) -> bool:
    site = holder.site
    scopes = [*reached_from(site.names, site.scope), *(site.scope.owner.walk() if site.scope.owner else ())]
    if any(scope.mentions("set_epoch") for scope in scopes):
        return True
    for call in site.find(cst.Call):
        is_known = site.functions(call.func) or as_loader(site.names, site.call_term(call), site.scope)
        is_plain = site.spelled(call.func) in ("len", "enumerate", "iter", "tqdm", "zip", "print", "BatchSampler")
        if not (is_known or is_plain) and any(site.code(each.value) in holder.aliases for each in call.args):
            return True
    return False
