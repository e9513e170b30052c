"""The trainers whose schedule of evaluation can be brought forward. One is found on the stack of a draw."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..events.restart import TrainerSeen
from ..inspection.reach import is_a

Undo = Callable[[], None]
_LIGHTNING_PACKAGES = ("lightning.pytorch", "pytorch_lightning")


class Trainer:
    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer

    def describe(self) -> TrainerSeen:
        raise NotImplementedError

    @property
    def evaluates(self) -> bool:
        raise NotImplementedError

    def evaluate_after_next_step(self) -> Undo | None:
        """None if it never evaluates, or will when the epoch is ended."""
        raise NotImplementedError

    def make_evaluation_loaders(self) -> list[Any]:
        """Those that it makes only when it comes to evaluate."""
        return []


class _Lightning(Trainer):
    def describe(self) -> TrainerSeen:
        trainer, left = self._trainer, None
        if math.isfinite(trainer.num_training_batches):
            left = int(trainer.num_training_batches) - trainer.fit_loop.epoch_loop.batch_progress.current.ready
        return TrainerSeen("Lightning", saves=bool(trainer.checkpoint_callbacks), batches_left=left)

    @property
    def evaluates(self) -> bool:
        return bool(self._trainer.enable_validation)

    def evaluate_after_next_step(self) -> Undo | None:
        """It skips validation after an epoch that is shorter than its loader, and `EarlyStopping` then raises."""
        if not self.evaluates:
            return None
        settings = {"val_check_batch": 1, "check_val_every_n_epoch": 1, "_val_check_time_interval": None}
        return _set_for_now(self._trainer, settings)


class _Transformers(Trainer):
    def describe(self) -> TrainerSeen:
        arguments = self._trainer.args
        return TrainerSeen("Trainer", arguments.save_strategy != "no", skips_no_data=bool(arguments.ignore_data_skip))

    @property
    def evaluates(self) -> bool:
        return bool(self._trainer.args.eval_strategy != "no")

    def evaluate_after_next_step(self) -> Undo | None:
        if self._trainer.args.eval_strategy != "steps":
            return None
        self._trainer.args.eval_delay = 0
        return _set_for_now(self._trainer.state, {"eval_steps": 1})

    def make_evaluation_loaders(self) -> list[Any]:
        datasets = self._trainer.eval_dataset
        with contextlib.suppress(Exception):  # It is then not read, and the report says so.
            names = [] if datasets is None else list(datasets) if isinstance(datasets, dict) else [None]
            return [self._trainer.get_eval_dataloader(name) for name in names]
        return []


def _set_for_now(holder: Any, settings: dict[str, Any]) -> Undo:
    before = {name: getattr(holder, name) for name in settings if hasattr(holder, name)}

    def assign(values: dict[str, Any]) -> None:
        for name in before:
            setattr(holder, name, values[name])

    assign(settings)
    return lambda: assign(before)


def trainer_at_work() -> Trainer | None:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if frame.f_code.co_filename.endswith("trainer.py") and frame.f_code.co_varnames[:1] == ("self",):
            owner = frame.f_locals.get("self")
            if is_a(owner, "transformers.trainer", "Trainer"):
                return _Transformers(owner)
            if any(is_a(owner, f"{package}.trainer.trainer", "Trainer") for package in _LIGHTNING_PACKAGES):
                return _Lightning(owner)
        frame = frame.f_back
    return None
