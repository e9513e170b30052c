"""Where each dataset was made, and what it says of its classes and its parts."""

from __future__ import annotations

import os
from types import CodeType, FrameType
from typing import Any

from ..contents.class_names import class_names_in
from ..contents.tokenizers import end_token_of, tokenizer_among
from ..events.contents import DatasetDescribed
from ..inspection.bytecode import definition_of
from ..inspection.description import beneath_subsets, is_stream, length_of
from ..inspection.reach import attributes_of, is_a, reachable
from ..origins import USER, Stack, stack_of
from .probe import Probe

_MAX_DATASETS, _MAX_PARTS = 4096, 64


def may_make_dataset(code: CodeType, origin: str) -> bool:
    return code.co_name == "__init__" and (origin == USER or "dataset" in code.co_filename)


class Datasets(Probe):
    def install(self) -> None:
        self._made: dict[tuple[int, type], Stack] = {}
        self._described: set[str] = set()
        self.tracer.on_any_call(may_make_dataset, self._constructing)
        self.tracer.on_call("utils/data/dataset.py", "__init__", self._constructing)

    def _constructing(self, frame: FrameType) -> None:
        made, caller = frame.f_locals.get("self"), frame.f_back
        is_dataset = hasattr(type(made), "__getitem__") or is_stream(made)
        is_outermost = caller is not None and not (
            caller.f_code.co_name == "__init__" and caller.f_locals.get("self") is made
        )
        if is_dataset and is_outermost and len(self._made) < _MAX_DATASETS and not self.context.is_loading:
            self._made[id(made), type(made)] = stack_of(caller)

    def iteration_starts(self, loader: Any) -> None:
        if (key := self.session.reader.loader) in self._described:
            return
        self._described.add(key)
        dataset, base = loader.dataset, beneath_subsets(loader.dataset)[0]
        held = list(reachable({"dataset": base, "collate_fn": loader.collate_fn}))
        described = DatasetDescribed(
            made=self._made.get((id(dataset), type(dataset)), ()),
            collator=definition_of(loader.collate_fn),
            parts=parts_of(base),
            class_names=class_names_in(held, None if is_stream(base) else length_of(base)),
            end_token=end_token_of(tokenizer_among(each.value for each in held)),
            kind=type(base).__qualname__,
            length=length_of(dataset),
        )
        self.log.write(described)


def parts_of(dataset: Any) -> list[tuple[str, int]]:
    if not is_a(dataset, "torch.utils.data", "ConcatDataset") or len(dataset.datasets) > _MAX_PARTS:
        return []
    return [(name_of_source(part, number), len(part)) for number, part in enumerate(dataset.datasets, start=1)]


def name_of_source(dataset: Any, number: int) -> str:
    """By a path that it holds, or else by its class and its place."""
    for value in attributes_of(beneath_subsets(dataset)[0]).values():
        if isinstance(value, (str, os.PathLike)) and len(os.fspath(value)) < 1024 and os.path.exists(value):
            return os.path.abspath(value)
    return f"{type(dataset).__name__} {number}"
