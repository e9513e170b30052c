from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules.analysis.callers import passed_to
from loadaudit.rules.analysis.gate import Trigger
from loadaudit.rules.analysis.lazy import cst
from loadaudit.rules.analysis.loaders import (
    RNG_CLASSES,
    as_loader,
    dataset_being_built,
    fields_holding,
    item_readers,
    loaders_of,
)
from loadaudit.rules.analysis.scope import Scope
from loadaudit.rules.analysis.site import Place, Site, keyword_argument
from loadaudit.rules.analysis.symbols import Literal, Parameter
from loadaudit.rules.analysis.targets import GLOBAL_SEEDS
from loadaudit.rules.rule import Hit, rule

_RESEEDS = ("seed", "manual_seed", "set_state", "setstate", "get_worker_info", "advance", "jumped", "spawn")


@rule(
    "LA403",
    "repeated-draws",
    trigger=Trigger.RANDOMNESS,
    confirmed_by="repeated-randomness",
    remedy="use the global generators, which torch seeds anew for each worker and epoch",
)
def repeated_draws(site: Site) -> Iterator[Hit]:
    """A generator object made in `__init__`, or a constant worker seed, repeats random draws.

    Each worker gets a copy of the same generator, and gets it again each epoch, so augmentation is far less random
    than it looks.

    Example:
        import random
        from torch.utils.data import Dataset

        class Jittered(Dataset):
            def __init__(self):
                self.dice = random.Random()

            def __getitem__(self, index):
                return index + self.dice.random()

    Instead:
        import random
        from torch.utils.data import Dataset

        class Jittered(Dataset):
            def __getitem__(self, index):
                return index + random.random()

    Quiet for global generators, generators that are seeded again, datasets that this file loads without workers, and
    persistent workers that each get their own fixed seed.
    """
    yield from _copied_generators(site)
    yield from _fixed_seeds(site)


def _copied_generators(site: Site) -> Iterator[Hit]:
    made = [
        call
        for call in site.find(cst.Call)
        if site.spelled(call.func)[:1] in "RGd" and site.external(call.func) & RNG_CLASSES
    ]
    cls = dataset_being_built(site.names, site.scope) if made else None
    if cls is None:
        return
    readers = item_readers(site.names, cls)
    # Workers of a stream often share a seed on purpose, to agree on an order that a later stage shards.
    if not any(reader.name.startswith("__getitem") for reader in readers) and not loaders_of(site.names, cls):
        return
    for call in made:
        for field in fields_holding(site.names, cls, site.scope, site.line(call)):
            elsewhere = [*readers, *site.scope.module.users.get(field, ())]
            users = [
                scope
                for scope in elsewhere
                if scope is not site.scope
                and field in scope.attributes
                and scope.owner in (None, *site.names.ancestors(cls))
            ]
            reader = next((scope for scope in readers if scope in users), None)
            if (
                reader
                and not any(scope.mentions(*_RESEEDS) for scope in users)
                and not any(scope.mentions("get_worker_info") for scope in readers)
            ):
                message = f"every worker gets a copy of `{field}`, so all draw the same numbers, again each epoch"
                yield Hit(
                    call, message, [Place(reader.source.path, reader.line, f"`{reader.qualified_name}` draws from it")]
                )


def _fixed_seeds(site: Site) -> Iterator[Hit]:
    for call in site.calls("seed", "manual_seed"):
        if not call.args or not site.external(call.func) & GLOBAL_SEEDS:
            continue
        inline = site.enclosing(call, cst.Lambda)
        worker_id = [each.name.value for each in inline.params.params[:1]] if inline else site.scope.parameters[:1]
        operands = _operands(site, site.term(call.args[0].value), worker_id)
        if operands - {"constant", "worker id"}:
            continue
        for loader_call, scope in _used_as_init(site, inline):
            loader = as_loader(site.names, loader_call, scope)
            if (
                loader
                and loader.may_have_workers(1)
                and not ("worker id" in operands and loader.option("persistent_workers"))
            ):
                repeats = (
                    "each epoch repeats the last one's draws"
                    if "worker id" in operands
                    else "all workers and epochs draw the same numbers"
                )
                yield Hit(
                    call,
                    f"this worker seed never changes, so {repeats}",
                    remedy="seed from `torch.initial_seed()`, or not at all: torch does",
                )
                break


def _operands(site: Site, seed: ast.expr, worker_id: list[str], depth: int = 0) -> set[str]:
    if isinstance(seed, ast.Name) and seed.id in worker_id:
        return {"worker id"}
    found = set()
    for symbol in site.names.resolve(seed, site.scope):
        match symbol:
            case Literal(node=ast.BinOp(left=left, right=right)) if depth < 8 and symbol.scope is site.scope:
                found |= _operands(site, left, worker_id, depth + 1) | _operands(site, right, worker_id, depth + 1)
            case Literal(node=ast.Constant(value=int())):
                found.add("constant")
            case Parameter(name=name) if name in worker_id:
                found.add("worker id")
            case _:
                found.add("varies")
    return found or {"varies"}


def _used_as_init(site: Site, inline: cst.Lambda | None) -> Iterator[tuple[ast.Call, Scope]]:
    if inline is None:
        yield from (
            (call, scope)
            for call, scope, keyword in passed_to(site.names, site.scope, "worker_init_fn")
            if keyword == "worker_init_fn"
        )
    elif (call := site.enclosing(inline, cst.Call)) and keyword_argument(call, "worker_init_fn") is inline:
        yield site.call_term(call), site.scope
