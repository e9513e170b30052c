"""One process's part in a run."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable
from typing import Any

from . import board
from .events import EventLog
from .imports import ImportWatcher
from .origins import USER, locate
from .plan import Plan

RANK_VARIABLE = "LOADAUDIT_RANK"
"""Tells spawned workers their rank, where no launcher has."""


class Session:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.plan = Plan.load(folder)
        self.board = board.open_board(folder)
        self.log = EventLog(folder)
        self.imports = ImportWatcher(self.beat)
        self.is_child = "--multiprocessing-fork" in sys.orig_argv
        """Whether multiprocessing or a fork made this process."""
        self.consumer: int | None = None
        """The thread that is inside its loader now."""
        self.loader = ""
        self.has_consumed = False
        self.on_fork: list[Callable[[], None]] = []
        self.on_flush: list[Callable[[], None]] = []
        self._audited: dict[str, list[Callable[..., None]]] = {}
        self._slot = board.WAITING
        self._install()

    def _install(self) -> None:
        audited = self._audited

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in audited:
                for callback in audited[event]:
                    callback(*arguments)

        sys.addaudithook(hook)
        os.register_at_fork(after_in_child=self._forked)
        atexit.register(self.flush)
        self.imports.when_imported("multiprocessing.util", self._flush_when_workers_end)
        self.log.write("process", parent=os.getppid())

    def _flush_when_workers_end(self, util: Any) -> None:
        # A forked worker runs no atexit handler, and drops the finalizers made before this point.
        util.register_after_fork(self, lambda session: util.Finalize(None, session.flush, exitpriority=100))

    def _forked(self) -> None:
        self.is_child, self.consumer, self.has_consumed = True, None, False
        self.log.forked()
        self.log.write("process", parent=os.getppid())
        for callback in self.on_fork:
            callback()

    def on_audit(self, event: str, callback: Callable[..., None]) -> None:
        self._audited.setdefault(event, []).append(callback)

    def beat(self) -> None:
        self.board[board.PROGRESS] += 1

    def enter_loader(self, thread: int) -> None:
        if not self.has_consumed:
            self.has_consumed, self._slot = True, board.WAITING + rank()[0] % board.RANK_SLOTS
        self.consumer = thread
        self.board[self._slot] = 1

    def leave_loader(self) -> None:
        self.consumer = None
        self.board[self._slot] = 0
        self.board[board.PROGRESS] += 1

    def flush(self) -> None:
        for callback in self.on_flush:
            callback()

    def list_user_files(self) -> None:
        files = (
            getattr(module, "__dict__", {}).get("__file__")
            for module in list(sys.modules.values())
            if type(module) is type(sys)
        )
        located = (locate(file) for file in files if isinstance(file, str) and "site-packages" not in file)
        self.log.write("files", paths=[path for path, origin in located if origin == USER])


def rank() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and hasattr(distributed, "is_initialized") and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    if worker_info() and RANK_VARIABLE in os.environ:
        own, world = os.environ[RANK_VARIABLE].split()
        return int(own), int(world)
    numbers = os.environ.get("RANK", os.environ.get("LOCAL_RANK", "")), os.environ.get("WORLD_SIZE", "")
    return int(numbers[0]) if numbers[0].isdigit() else 0, int(numbers[1]) if numbers[1].isdigit() else 1


def worker_info() -> Any:
    return getattr(sys.modules.get("torch.utils.data._utils.worker"), "_worker_info", None)


def worker_label() -> dict[str, Any]:
    """Which worker this is. Its iterator's base seed ties it to its loader under every start method."""
    info = worker_info()
    if not isinstance(getattr(info, "seed", None), int):
        return {}
    return {"worker": info.id, "workers": info.num_workers, "seed": info.seed - info.id}
