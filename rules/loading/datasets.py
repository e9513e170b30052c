"""Datasets: what runs when a sample is fetched, and which loader gets which dataset."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.loading.loaders import Loader, loaders_run_by
from loadaudit.rules.model.base import remembered
from loadaudit.rules.model.containers import ANY_KEY, is_container
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import Reach, reach
from loadaudit.rules.model.surroundings import surroundings
from loadaudit.rules.model.usage import MAX_MAKERS, family, instances
from loadaudit.rules.model.values import Call, Instance, Value, source_of
from loadaudit.rules.syntax.scope import Scope, operands


@remembered
def fetching(model: Model, dataset: Instance) -> Reach:
    """The frames that run when a sample is fetched, or when a collator is called."""
    hooks = [hook for name in knowledge.ITEM_HOOKS if (hook := model.method(dataset.cls, name))]
    hooks = hooks or [hook for hook in [model.method(dataset.cls, "__call__")] if hook]
    return reach(model, [model.frame(hook, dataset) for hook in hooks])


def contents(model: Model, values: Iterable[Value], depth: int = 3) -> Iterator[Value]:
    """The values, and what the containers and the library's wrappers among them hold."""
    for value in values:
        yield value
        made = source_of(value)
        if depth and is_container(value):
            yield from contents(model, model.items(value, ANY_KEY), depth - 1)
        elif depth and isinstance(made, Call) and made.name in knowledge.KEEPS_ARGUMENTS:
            yield from contents(model, model.each(operands(made.node), made.frame), depth - 1)


def objects_within(model: Model, values: Iterable[Value], depth: int = 2) -> Iterator[Instance]:
    for value in contents(model, values):
        if isinstance(value, Instance):
            yield value
            if depth and value.call:
                yield from objects_within(model, model.each(operands(value.call.node), value.call.frame), depth - 1)


@remembered
def loaders_of(model: Model, cls: Scope) -> list[Loader]:
    """The project's loaders that send an object of the class to their workers."""
    makers = dict.fromkeys(each.call.frame.scope for each in instances(model, cls) if each.call)
    frames = dict.fromkeys(frame for scope in list(makers)[:MAX_MAKERS] for frame in surroundings(model, scope))
    found = []
    for loader in (loader for frame in frames for loader in loaders_run_by(model, frame)):
        sent = objects_within(model, [*loader.values("dataset"), *loader.values("collate_fn")])
        if any(cls in model.ancestors(each.cls) for each in sent):
            found.append(loader)
    return found


def is_sent_to_workers(model: Model, cls: Scope) -> bool:
    """Where the project shows no loader for it, a torch dataset is taken to get workers."""
    if loaders := loaders_of(model, cls):
        return any(loader.may_have_workers for loader in loaders)
    return model.inherits(cls, knowledge.DATASETS)


def datasets_served_by(model: Model, method: Scope) -> list[Instance]:
    """One object of each torch dataset class that uses the method."""
    classes = family(model, method.parent) if method.parent else []
    served = (each for each in classes if model.method(each, method.name) is method)
    return [Instance(each) for each in served if model.inherits(each, knowledge.DATASETS)]
