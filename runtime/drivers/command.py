"""Measure the loaders of an unmodified command. Each goes through a checks, a log and a replay pass, in place."""

from __future__ import annotations

import atexit
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

from .. import board
from ..origins import describe_error
from ..probes.suite import Suite
from ..session import RANK_VARIABLE, Session, rank, worker_info
from ..timing.sampler import Sampler
from .track import Epoch, Track

# Beside another loader, one used without gradients ends the run only after this many passes' worth of batches in a row.
_VALIDATION_PATIENCE = 10
_EVALUATION = re.compile(r"(^|_)(eval|val|test|predict)_(data)?loader$")


class Command:
    def __init__(self, session: Session, suite: Suite, sampler: Sampler) -> None:
        self.session, self.suite, self._sampler = session, suite, sampler
        self._tracks: dict[str, Track] = {}
        self._last: Track | None = None
        self._inside = threading.local()
        self._recorded = 0.0
        self._previous: Track | None = None
        self._untrained = self._in_a_row = 0
        sampler.probed = lambda: suite.tracer.active
        session.on_fork.append(self._forked)
        atexit.register(self._exited)

    def _forked(self) -> None:
        self._tracks, self._last, self._inside = {}, None, threading.local()

    @property
    def is_nested(self) -> bool:
        """A loader inside another, or inside a worker, is part of the outer one."""
        return getattr(self._inside, "value", False) or (self.session.is_child and worker_info() is not None)

    def begin_epoch(self, name: str, facts: dict[str, Any], length: int | None) -> Epoch:
        """`name` tells loaders apart."""
        torch = sys.modules.get("torch")
        # Some frameworks switch gradients off only inside their evaluation step.
        evaluates = any(_EVALUATION.search(frame.function) for frame in facts["made"][:2] if frame)
        training = (torch.is_grad_enabled() if torch else True) and not evaluates
        key = f"{name} {training}"
        if key not in self._tracks:
            self._tracks[key] = Track(self.session, key, training, length, facts)
            own_rank, world = rank()
            os.environ[RANK_VARIABLE] = f"{own_rank} {world}"
            local = os.environ.get("LOCAL_WORLD_SIZE", "")
            ranks = {"rank": own_rank, "world": world, "local_world": int(local) if local.isdigit() else None}
            self.session.log.write("loader", key=key, length=length, training=training, **ranks, **facts)
            self.session.list_user_files()
        track = self._tracks[key]
        self._switch_to(track)
        if track.phase == "checks" and track.count:
            self.suite.census("epoch")
        return Epoch(track, length)

    def _switch_to(self, track: Track) -> None:
        # Validation is no part of a training step. Two loaders that are zipped take turns instead.
        if self._last is not track:
            self._previous, self._in_a_row = self._last, 0
        self._in_a_row += 1
        if self._previous and self._in_a_row == 1 and not track.training:
            self._previous.stopwatch.pause()
        elif self._previous and self._in_a_row > 2:
            self._previous.stopwatch.discard_step()
        self._last, self.session.loader = track, track.key
        probing = track.phase == "checks"
        if probing != self.suite.tracer.active:
            self.session.board[board.PROBING] = probing
            self.suite.start() if probing else self.suite.stop()

    def next(self, epoch: Epoch, fetch: Callable[[], Any]) -> Any:
        track = epoch.track
        leads = track.training or (len(self._tracks) == 1 and self.suite.births.count <= 1)
        self._untrained = 0 if track.training else self._untrained + 1
        if track.advance(may_replay=leads) and (
            leads or self._untrained > _VALIDATION_PATIENCE * self.session.plan.batches
        ):
            self._finish()
        self._switch_to(track)
        self._sampler.start()
        try:
            batch = track.next(epoch, lambda: self.pull(fetch))
        except StopIteration:
            self._record()
            raise
        except Exception as error:
            self.session.log.write("raised", in_step=False, **describe_error(error))
            self.suite.census("crash")
            raise
        self.session.board[board.BATCHES] += 1
        self.session.beat()
        if track.phase == "checks":
            self.suite.tick(track.count)
        return batch

    def pull(self, fetch: Callable[[], Any]) -> Any:
        """The sampler counts what runs below a function of this name."""
        self._inside.value = True
        self.session.enter_loader(threading.get_ident())
        try:
            return fetch()
        finally:
            self._inside.value = False
            self.session.leave_loader()

    def _record(self, force: bool = False) -> None:
        """Now and then, so that a crash leaves figures."""
        if force or time.monotonic() - self._recorded > 2:
            self._recorded = time.monotonic()
            for track in self._tracks.values():
                track.record()

    def _wrap_up(self, moment: str) -> None:
        self._record(force=True)
        self.session.board[board.MEASURING] = 0
        self.suite.compare(moment)
        self.session.list_user_files()
        self.session.flush()

    def _exited(self) -> None:
        if self._tracks:
            self._wrap_up("end")
            self.session.log.write("exited")

    def _finish(self) -> NoReturn:
        """Wait here to be killed. Any way of raising would run the script's `finally` blocks, which save checkpoints.

        Every rank waits at the same batch, so none is left alone in a collective call.
        """
        self._wrap_up("stop")
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except (OSError, ValueError, AttributeError):
                continue
        self.session.log.write("finished")
        try:
            while os.path.isdir(self.session.folder):
                time.sleep(0.2)
        finally:
            os._exit(0)
