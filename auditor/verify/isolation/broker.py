"""Answer, in the keeper, the system calls that seccomp has stopped."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import select
import struct
import threading
import time
import traceback

from loadaudit.auditor.verify.isolation import launchers, seccomp
from loadaudit.auditor.verify.isolation.confinement import Confinement
from loadaudit.runtime.isolation.state import Denied
from loadaudit.runtime.isolation.writes import DONE, OPEN, PROCEED, Answer, Write

_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_NOTICE, _REPLY = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_SAME_CORE_WAKE_UP = 1
_NOTICEABLE_SECONDS = 2.0


class Broker:
    def __init__(self, listener: int, confinement: Confinement) -> None:
        self._listener, self._confinement = listener, confinement
        self.refusal: str | None = None
        self._at_work: tuple[Write, float] | None = None
        with contextlib.suppress(OSError):  # From Linux 6.6.
            fcntl.ioctl(listener, _SET_FLAGS, _SAME_CORE_WAKE_UP)
        threading.Thread(target=self._serve, daemon=True).start()

    def held_up(self) -> str | None:
        """The path whose private copy a process has long been waiting for."""
        work = self._at_work
        return work[0].path if work and time.monotonic() - work[1] > _NOTICEABLE_SECONDS else None

    def _serve(self) -> None:
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        while waiting.poll()[0][1] & select.POLLIN:
            with contextlib.suppress(OSError):  # The process has died meanwhile.
                fcntl.ioctl(self._listener, _RECEIVE, notice := bytearray(_NOTICE.size))
                identity, process, _, number, _, _, *arguments = _NOTICE.unpack(notice)
                self._reply(identity, process, number, tuple(arguments))

    def _reply(self, identity: int, process: int, number: int, arguments: tuple[int, ...]) -> None:
        answer, value = self._confinement.answer_if_unknown, 0
        try:
            call = seccomp.decode(process, number, arguments)
            if isinstance(call, Write) and call.kind == OPEN and (stand_in := self._confinement.stand_in_for(call)):
                answer, value = self._hand_over(identity, stand_in, call.flags)
            else:
                answer = self._decide(call)
        except OSError:
            pass  # The process cannot be read, or its arguments are not valid.
        except Exception:
            self.refusal = self.refusal or f"isolation failed, which is a bug in loadaudit:\n{traceback.format_exc()}"
        fcntl.ioctl(self._listener, _SEND, _REPLY.pack(identity, value, -(answer or 0), answer is PROCEED))

    def _decide(self, call: Write | seccomp.Execution | None) -> Answer:
        try:
            if isinstance(call, Write):
                self._at_work = call, time.monotonic()
                return self._confinement.decide(call)
            if call and os.path.exists(self._confinement.outside(call.path)):
                launchers.require_local([call.path, *call.words[1:]], self._confinement.outside(call.cwd))
                self._confinement.before_execution(call.words, call.cwd)
        except Denied as denied:
            self.refusal = self.refusal or str(denied)
            return errno.EACCES
        except OSError as error:
            return error.errno or errno.EIO
        finally:
            self._at_work = None
        return PROCEED

    def _hand_over(self, identity: int, path: str, flags: int) -> tuple[Answer, int]:
        """Also returns the descriptor's number in the stopped process."""
        try:
            own = os.open(path, flags, 0o600)
        except OSError as error:
            return error.errno, 0
        try:
            request = bytearray(struct.pack("QIIII", identity, 0, own, 0, flags & os.O_CLOEXEC))
            return DONE, fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, request)
        finally:
            os.close(own)
