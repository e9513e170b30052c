"""The targets that a loss is given, against the tokens that the model has embedded.

A step may shift or mask its targets itself, so the batch alone says too little. Only where no loss can be seen does the
convention count that `labels` stand beside `input_ids`, with -100 for what is ignored.
"""

from __future__ import annotations

import functools
import weakref
from collections import Counter
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any, NamedTuple

from ..contents import targets as counting
from ..contents.arrays import MAX_TOKENS, as_numpy, numpy, shape_of
from ..contents.causality import is_causal
from ..contents.forms import IGNORED
from ..contents.padding import attention_mask_among
from ..contents.targets import Targets
from ..events.contents import LossHidden, TargetsSeen
from ..inspection.description import gradients_are_on
from ..inspection.reach import is_a, is_array
from ..origins import Stack, stack_of
from ..samples.spans import is_text
from ..samples.walk import Rows, fields_of
from ..tracing.tracer import OnReturn
from .probe import Probe

_MAX_CALLS = 256
_MAX_EMBEDDED = 4
_ROWS_TRIED = 8


class _Embedded(NamedTuple):
    tokens: Any
    output: Callable[[], Any] = lambda: None


class Losses(Probe):
    def install(self) -> None:
        self.forked()
        for function in ("cross_entropy", "nll_loss"):
            self.tracer.on_call("nn/functional.py", function, self._loss_called)
        self.tracer.on_call("nn/functional.py", "embedding", self._embedding_called)
        self.context.model_calls.listeners.append(self._model_called)

    def forked(self) -> None:
        self._calls: Counter[tuple[str, bool]] = Counter()
        self._integers: dict[str, Any] = {}
        """The fields of the latest batch that may be targets, tokens or their mask."""
        self._embedded: list[_Embedded] = []
        self._given: list[_Embedded] = []
        """The model's own arguments, which stand in where it is compiled and so no embedding is seen."""
        self._for_causality: list[Any] = []
        self._is_causal: dict[Stack, bool | None] = {}
        self._wants_causality = False

    def received(self, batch: Any, rows: Rows) -> None:
        self._embedded, self._given, self._for_causality = [], [], []
        self._integers = _integers_among(rows.columns.items())
        plan = self.session.plan
        if not (plan.is_command or plan.step):
            self._follow_convention(self._integers)

    def _model_called(self, model: str, inputs: dict[str, Any]) -> None:
        if not self._is_wanted():
            return
        with self.session.own_work(type(self).__name__):
            integers = _integers_among(fields_of(inputs))
            tokens = [each for name, each in integers.items() if "labels" not in name and _are_tokens(each)]
            self._given = list(map(_Embedded, tokens))
            self._follow_convention(integers)

    def _is_wanted(self) -> bool:
        is_step = gradients_are_on() and self.session.has_consumed and not self.context.is_loading
        return is_step and numpy() is not None and self._calls[self.session.reader.loader, True] < _MAX_CALLS

    def _follow_convention(self, fields: dict[str, Any]) -> None:
        name = next((name for name in fields if name.endswith(("['labels']", ".labels"))), None)
        tokens = next((value for other, value in fields.items() if other != name and _are_tokens(value)), None)
        key = self.session.reader.loader, False
        if name is None or tokens is None or fields[name].ndim != 2 or self._calls[key] >= _MAX_CALLS:
            return
        self._calls[key] += 1
        labels = Targets(fields[name], fields[name] != IGNORED)
        if labels.values.shape == tokens.shape:
            counts = counting.count_aligned(labels, tokens, attention_mask_among(fields.items(), tokens.shape))
        else:
            counts = counting.count_sequences(labels)
        self.log.write(TargetsSeen(counts, are_tokens=True, field=name))

    def _embedding_called(self, frame: FrameType) -> OnReturn | None:
        shape = shape_of(frame.f_locals["input"])
        if not (shape and len(shape) == 2 and shape[0] * shape[1] <= MAX_TOKENS and self._is_wanted()):
            return None
        tokens = as_numpy(frame.f_locals["input"]).copy()
        return functools.partial(self._has_embedded, tokens) if _are_tokens(tokens) else None

    def _has_embedded(self, tokens: Any, frame: FrameType, output: Any) -> None:
        if output is not None:
            self._embedded = [*self._embedded[1 - _MAX_EMBEDDED :], _Embedded(tokens, weakref.ref(output))]
            # It is kept alive, until the next batch, only where its gradient will be asked for.
            self._for_causality += [output] if self._wants_causality else []

    def _loss_called(self, frame: FrameType) -> OnReturn | None:
        own = frame.f_locals
        if not is_a(own["target"], "torch", "Tensor"):
            return None
        shape = shape_of(own["target"])
        if not self._is_wanted() or own["target"].is_floating_point():
            return None
        self._calls[self.session.reader.loader, True] += 1
        if shape is None:
            self.log.write(LossHidden())
        if not shape or 0 in shape:
            return None
        values = as_numpy(own["target"][: max(MAX_TOKENS * shape[0] // own["target"].numel(), 1)]).copy()
        is_kept = values != own["ignore_index"]
        if own["weight"] is not None:
            is_kept &= as_numpy(own["weight"])[values.clip(0, len(own["weight"]) - 1)] != 0
        event = _counted(Targets(values, is_kept), self._embedded or self._given, self._integers)
        event.stack = stack_of(frame)
        self._test_causality(event, own["input"])
        if own["reduction"] == "none" or own["reduce"] is False:
            return functools.partial(self._await_gradient, Targets(values, is_kept), event)
        self.log.write(event)
        return None

    def _await_gradient(self, targets: Targets, unmasked: TargetsSeen, frame: FrameType, losses: Any) -> None:
        """The step may mask the losses of single targets afterwards. Those then get no gradient."""
        embedded, integers = self._embedded or self._given, self._integers

        def has_gradient(gradient: Any) -> None:
            with self.session.own_work(type(self).__name__):
                is_kept = targets.is_kept & as_numpy(gradient[: len(targets.values)] != 0)
                event = _counted(Targets(targets.values, is_kept), embedded, integers)
                event.stack, event.is_causal, event.reader = unmasked.stack, unmasked.is_causal, unmasked.reader
                self.log.write(event)

        if losses is not None and losses.requires_grad:
            self.log.stamp(unmasked)
            losses.register_hook(has_gradient)

    def _test_causality(self, event: TargetsSeen, scores: Any) -> None:
        """Once for each loss, in the batch after the first whose targets equal its inputs."""
        counts = event.counts
        if not counts.matches[0] >= counting.AGREEING * counts.compared[0] > 0:
            return
        if event.stack not in self._is_causal:
            outputs = [each.output() for each in self._embedded if len(each.tokens) == counts.rows]
            alive = [each for each in outputs if each is not None]
            self._wants_causality = not alive
            if alive:
                answers = {is_causal(scores, each) for each in alive}
                self._is_causal[event.stack] = False if False in answers else True if True in answers else None
        event.is_causal = self._is_causal.get(event.stack)


def _integers_among(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for name, value in fields if numpy() else ():
        shape = shape_of(value) if is_array(value) else None
        is_small = (
            shape and 0 not in shape and len(shape) <= 2 and shape[0] * shape[-1] ** (len(shape) - 1) <= MAX_TOKENS
        )
        if is_small and ("int" in str(value.dtype) or "bool" in str(value.dtype)):
            found[name] = as_numpy(value).copy()
    return found


def _are_tokens(array: Any) -> bool:
    return array.ndim == 2 and array.dtype.itemsize > 1 and array.min() >= 0 and any(map(is_text, array[:_ROWS_TRIED]))


def _counted(targets: Targets, embedded: list[_Embedded], batch: dict[str, Any]) -> TargetsSeen:
    values = targets.values
    field = next((name for name, own in batch.items() if numpy().array_equal(own.ravel(), values.ravel())), "")
    candidates = []
    for each in embedded if values.ndim <= 2 else ():
        if own := counting.aligned(targets, each.tokens.shape):
            candidates.append(counting.count_aligned(own, each.tokens, _mask_of(each.tokens, batch)))
    if candidates:
        # A decoder's own tokens, moved on by one, go before those that its encoder was given.
        best = max(candidates, key=lambda counts: (counts.matches[1], counts.matches[0]))
        return TargetsSeen(best, are_tokens=True, field=field)
    # A loss over chosen positions has lost its rows, unless the batch still shows them.
    shape = batch[field].shape if field else values.shape
    if embedded and len(shape) == 2 and shape[1] > 1:
        counts = counting.count_sequences(Targets(*(each.reshape(shape) for each in targets)))
        return TargetsSeen(counts, are_tokens=True, field=field)
    return TargetsSeen(counting.count_plain(targets), field=field)


def _mask_of(tokens: Any, batch: dict[str, Any]) -> Any:
    """The batch's own, where the model was given its tokens, or all but their last."""
    rows, width = tokens.shape
    for own in batch.values():
        if own.ndim == 2 and len(own) == rows and numpy().array_equal(own[:, :width], tokens):
            mask = attention_mask_among(batch.items(), own.shape)
            return None if mask is None else mask[:, :width]
    return None
