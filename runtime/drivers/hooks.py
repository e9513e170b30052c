"""Where a command's batches pass by: torch's iterators, torchdata's nodes, and the functions named by `--source`.

The hooks go in before the snapshot of torch is taken, so they are never reported as the user's patches.
"""

from __future__ import annotations

import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from ..inspection.bytecode import definition_of
from ..inspection.description import describe, length_of
from ..origins import stack_of
from .command import Command
from .targets import module_name
from .track import Epoch


def install_hooks(command: Command) -> None:
    imports = command.session.imports
    imports.when_imported("torch.utils.data.dataloader", functools.partial(_hook_torch, command))
    imports.when_imported("torchdata.nodes.loader", functools.partial(_hook_nodes, command))
    for spec in command.session.plan.sources:
        _hook_source(command, spec)


def _before(cls: type, name: str, action: Callable[..., None]) -> None:
    original = getattr(cls, name)

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        action(*args, **kwargs)
        return original(*args, **kwargs)

    setattr(cls, name, hooked)


def _measure_next(command: Command, cls: Any, epochs: weakref.WeakKeyDictionary[Any, Epoch]) -> None:
    original = cls.__next__

    @functools.wraps(original)
    def __next__(iterator: Any) -> Any:
        if command.is_nested or (epoch := epochs.get(iterator)) is None:
            return original(iterator)
        return command.next(epoch, lambda: original(iterator))

    cls.__next__ = __next__


def _begin(command: Command, loader: Any) -> Epoch:
    made = command.suite.births.of(loader) or stack_of(sys._getframe())
    sampler = type(vars(loader).get("sampler")).__name__
    name = " ".join([*(f"{frame.path}:{frame.line}" for frame in made), sampler])

    batching = {
        "batches_samples": vars(loader).get("batch_sampler") is not None,
        "batch_size": vars(loader).get("batch_size"),
    }
    # DataLoader.__len__ would switch on a warning of torch's for iterable datasets.
    remembered = vars(loader).get("_IterableDataset_len_called", ...)
    length = length_of(loader)
    if remembered is not ...:
        vars(loader)["_IterableDataset_len_called"] = remembered
    return command.begin_epoch(name, {**describe(loader), **batching, "made": made}, length)


def _hook_torch(command: Command, module: Any) -> None:
    epochs: weakref.WeakKeyDictionary[Any, Epoch] = weakref.WeakKeyDictionary()

    def born(loader: Any, name: str, value: Any) -> None:
        # Not __init__, whose signature frameworks inspect, and which some subclasses never call.
        if name == "dataset":
            command.suite.births.note(loader, value, sys._getframe())

    def begin(iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        is_new = iterator not in epochs or epochs[iterator].phase
        if is_new and not command.is_nested:
            epochs[iterator] = _begin(command, loader)

    def reset(iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        begin(iterator, loader)
        if iterator in epochs:
            command.session.log.write("iterator", key=epochs[iterator].track.key, seed=iterator._base_seed)

    _before(module.DataLoader, "__setattr__", born)
    _before(module._BaseDataLoaderIter, "__init__", begin)
    _before(module._BaseDataLoaderIter, "_reset", reset)
    _measure_next(command, module._BaseDataLoaderIter, epochs)


def _hook_nodes(command: Command, module: Any) -> None:
    epochs: weakref.WeakKeyDictionary[Any, Epoch] = weakref.WeakKeyDictionary()

    def reset(iterator: Any, *args: Any, **kwargs: Any) -> None:
        if not command.is_nested:
            epochs[iterator] = _begin(command, iterator.loader)

    _before(
        module.Loader,
        "__init__",
        lambda loader, *args, **kwargs: command.suite.births.note(loader, None, sys._getframe()),
    )
    _before(module.LoaderIterator, "reset", reset)
    _measure_next(command, module.LoaderIterator, epochs)


def _hook_source(command: Command, spec: str) -> None:
    location, _, dotted = spec.rpartition(":")
    name = module_name(location, command.session.plan.root)[0]
    *owners, attribute = dotted.split(".")

    def wrap(module: Any) -> None:
        holder = functools.reduce(lambda owner, part: getattr(owner, part, None), owners, module)
        function = inspect.getattr_static(holder, attribute, None)
        if inspect.isfunction(function) and not hasattr(function, "_loadaudit_source"):
            setattr(holder, attribute, _measured(command, function))

    def called_in_script(frame: FrameType) -> None:
        # The script itself is never imported, so its function is wrapped when it is first called.
        if frame.f_globals.get("__name__") == "__main__":
            wrap(sys.modules["__main__"])

    command.session.imports.when_imported(name, wrap)
    file = "" if name == "__main__" else name.rpartition(".")[2] + ".py"
    command.suite.tracer.on_call(file, attribute, called_in_script)


def _measured(command: Command, function: Callable[..., Any]) -> Callable[..., Any]:
    epochs: dict[tuple[str, bool], Epoch] = {}

    def begin(label: str) -> Epoch:
        facts = {"kind": f"{function.__qualname__}({label})", "workers": None, "made": [definition_of(function)]}
        return command.begin_epoch(f"{function.__module__} {facts['kind']}", facts, None)

    def batches(epoch: Epoch, generator: Iterator[Any]) -> Iterator[Any]:
        try:
            while True:
                yield command.next(epoch, generator.__next__)
        except StopIteration:
            return

    @functools.wraps(function)
    def measured(*args: Any, **kwargs: Any) -> Any:
        if command.is_nested:
            return function(*args, **kwargs)
        # get_batch("train") and get_batch("val") are two loaders.
        label = next((repr(each) for each in (*args, *kwargs.values()) if isinstance(each, str) and each.isalpha()), "")
        if inspect.isgeneratorfunction(function):
            return batches(begin(label), function(*args, **kwargs))
        torch = sys.modules.get("torch")
        key = label, torch.is_grad_enabled() if torch else True
        if key not in epochs or epochs[key].ended:
            epochs[key] = begin(label)
        return command.next(epochs[key], lambda: function(*args, **kwargs))

    measured._loadaudit_source = True  # type: ignore[attr-defined]
    return measured
