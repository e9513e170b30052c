"""For `--show-samples`: one batch of each loader, as the model gets it."""

from __future__ import annotations

import functools
from types import FrameType
from typing import Any

from ..contents.arrays import as_numpy, numpy, shape_of
from ..contents.excerpts import excerpts_of
from ..contents.forms import form_of
from ..contents.targets import Targets, aligned
from ..contents.tokenizers import any_tokenizer
from ..events.contents import BatchShown, Form
from ..inspection.reach import is_array
from ..samples.walk import Rows, rows_of_batch
from .probe import Probe

_ROWS, _SIDE = 16, 160


class Previews(Probe):
    """The event is revised as the batch reaches the model and the loss."""

    def install(self) -> None:
        self.forked()
        self.context.model_calls.listeners.append(self._model_called)
        for function in ("cross_entropy", "nll_loss"):
            self.tracer.on_call("nn/functional.py", function, self._loss_called)

    def forked(self) -> None:
        self._shown: set[str] = set()
        self._event = BatchShown([])
        self._rows: Rows | None = None
        """Held only until the next batch."""

    @functools.cached_property
    def _tokenizer(self) -> Any:
        return any_tokenizer()

    def received(self, batch: Any, rows: Rows) -> None:
        key, self._rows = self.session.reader.loader, None
        if key not in self._shown and rows.size:
            self._shown.add(key)
            self._event, self._rows = BatchShown([]), rows
            self._show()

    def _show(self, is_target: Any = None) -> None:
        assert self._rows
        has_tokens = bool(_named(self._rows, Form.TOKENS))
        self._event.rows = excerpts_of(self._rows, _ROWS, _SIDE, self._tokenizer if has_tokens else None, is_target)
        self.log.revise(self._event)

    def _model_called(self, model: str, inputs: dict[str, Any]) -> None:
        if self._rows is None or self._event.is_models:
            return
        with self.session.own_work(type(self).__name__):
            given = rows_of_batch(inputs, self._rows.size)
            if given.size != self._rows.size:
                return
            columns = dict(self._rows.columns)
            for form in (Form.IMAGE, Form.TOKENS):
                for own, theirs in zip(_named(self._rows, form)[:1], _named(given, form), strict=False):
                    columns[own], self._event.is_models = given.columns[theirs], True
            if self._event.is_models:
                self._rows = Rows(given.size, columns)
                self._show()

    def _loss_called(self, frame: FrameType) -> None:
        """It knows best which tokens are targets, and has the mask that the step may have flipped with its image."""
        target = frame.f_locals["target"]
        if self._rows is None or not shape_of(target) or target.is_floating_point() or numpy() is None:
            return
        rows = self._rows
        for name in _named(rows, Form.TOKENS)[:1]:
            tokens = rows.columns[name]
            if is_array(tokens) and tokens.ndim == 2:
                values = as_numpy(target)
                if own := aligned(Targets(values, values != frame.f_locals["ignore_index"]), tuple(tokens.shape)):
                    self._show(_marks(own, as_numpy(tokens)))
        for name in _named(rows, Form.MASK)[:1] if target.ndim > 2 and len(target) == rows.size else ():
            self._rows = Rows(rows.size, rows.columns | {name: target})
            self._show()


def _named(rows: Rows, form: Form) -> list[str]:
    return [name for name, column in rows.columns.items() if form_of(column) is form]


def _marks(targets: Targets, tokens: Any) -> Any:
    """A target that is the next token is marked where that token stands."""
    values, is_kept = targets
    if (values[:, :-1] == tokens[:, 1:])[is_kept[:, :-1]].all():
        return numpy().pad(is_kept[:, :-1], ((0, 0), (1, 0)))
    return is_kept
