"""Notice that a command writes a checkpoint, in any of its threads or processes, and that its restart reads one.

A checkpoint is a file that is written anew after the trained weights have been taken out of the model. This only says
when the first run can be ended. Which step a restart has loaded is shown by its weights.
"""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections.abc import Callable
from typing import Any

from .. import shared_flags
from ..events.restart import CheckpointRead, CheckpointWritten
from ..families.family import call_before
from ..isolation.paths import source_file
from ..plan import CHECKPOINTS, Pass
from ..session import Session, worker_info
from . import writers

_NO_CHECKPOINT = re.compile(
    r"^/(dev|proc|sys)/|/(__pycache__|wandb|\.cache|\.nv)/|tfevents"
    r"|\.(log|txt|out|csv|tsv|jsonl?|ya?ml|md|html|lock|pyc?|png|jpe?g|gif|svg|pdf|wav|mp[34])$"
)
_WRITES = os.O_WRONLY | os.O_RDWR
_MOST_EVENTS = 64


class CheckpointWatch:
    def __init__(self, session: Session, steps_taken: Callable[[], int]) -> None:
        self._session, self._steps_taken = session, steps_taken
        self._events = 0
        self._last_opened = 0, ""
        self._is_restart = Pass.RESTARTED in session.plan.passes
        session.on_audit("open", self._opened)
        session.imports.hook("torch.nn.modules.module", self._hook_modules)
        session.imports.hook("torch.nn.parameter", self._hook_parameters)
        session.imports.hook("torch.serialization", self._hook_torch_files)
        session.imports.hook("safetensors.torch", self._hook_safetensors)

    def _hook_modules(self, module: Any) -> None:
        call_before(module.Module, "state_dict", self._weights_taken, self._session)

    def _hook_parameters(self, module: Any) -> None:
        def pickled(*args: Any) -> None:
            # A whole model is pickled into a file that is open already.
            self._weights_taken()
            step, path = self._last_opened
            if path and step == self._steps_taken():
                self._written(path)
                self._last_opened = 0, ""

        call_before(module.Parameter, "__reduce_ex__", pickled, self._session)

    def _hook_torch_files(self, module: Any) -> None:
        """torch and safetensors open their files in native code, which raises no audit event."""

        def opened(target: Any) -> None:
            if isinstance(target, (str, os.PathLike)):
                self._written(os.fspath(target))

        call_before(module, "_open_zipfile_writer", opened, self._session)

    def _hook_safetensors(self, module: Any) -> None:
        def serialized(tensors: Any, filename: Any, *args: Any, **kwargs: Any) -> None:
            self._written(os.fspath(filename))

        call_before(module, "serialize_file", serialized, self._session)

    def _weights_taken(self, *args: Any, **kwargs: Any) -> None:
        if self._session.has_consumed and not self._is_loading and (step := self._steps_taken()):
            self._session.flags[shared_flags.SAVED_STEP] = step

    @property
    def _is_loading(self) -> bool:
        session = self._session
        is_worker = session.serves_loader or (session.is_child and worker_info() is not None)
        return is_worker or session.is_throwaway or session.consumer == threading.get_ident()

    def _opened(self, path: Any, mode: Any, flags: Any) -> None:
        if not isinstance(path, (str, os.PathLike)) or not isinstance(flags, int):
            return
        if flags & _WRITES:
            if flags & os.O_CREAT and not flags & os.O_APPEND:
                self._guarded(self._written, str(path))
        elif self._is_restart and not self._steps_taken():
            self._guarded(self._read, str(path))

    def _guarded(self, note: Callable[[str], None], path: str) -> None:
        if not path.startswith(self._session.folder):
            with self._session.own_work(CHECKPOINTS):
                note(path)

    def _written(self, path: str) -> None:
        session = self._session
        if self._is_restart or self._is_loading or not (real := _as_checkpoint(path)):
            return
        self._last_opened = self._steps_taken(), path
        if not (step := session.flags[shared_flags.SAVED_STEP]):
            return
        self._log(CheckpointWritten(step, real))
        if Pass.CHECKPOINT in session.plan.passes:
            if not session.has_consumed or threading.current_thread() is not threading.main_thread():
                writers.follow_this_thread(session)
                session.flags[shared_flags.SAVES_IN_BACKGROUND] = 1
            session.flags[shared_flags.HAS_SAVED] = 1

    def _read(self, path: str) -> None:
        if not self._is_loading and not _NO_CHECKPOINT.search(path):
            with contextlib.suppress(OSError, ValueError):
                if os.stat(path).st_mtime >= self._session.plan.trained_since and (real := _as_checkpoint(path)):
                    self._log(CheckpointRead(real))

    def _log(self, event: CheckpointWritten | CheckpointRead) -> None:
        self._events += 1
        if self._events <= _MOST_EVENTS:
            self._session.log.write(event)


def _as_checkpoint(path: str) -> str | None:
    """Its real path, unless it is a log, a picture or a cache."""
    real, is_generated = source_file(os.path.abspath(path))
    return None if is_generated or _NO_CHECKPOINT.search(real) else real
