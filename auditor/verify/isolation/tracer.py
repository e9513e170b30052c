"""Bring stopped system calls to the broker through ptrace, where seccomp's listener is taken or missing."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import socket
import struct
import threading
from typing import NamedTuple

from loadaudit.auditor.verify.isolation import calls, linux, seccomp, sockets
from loadaudit.auditor.verify.isolation.broker import Broker
from loadaudit.auditor.verify.isolation.calls import ConnectInstead, OpenInstead, Stop
from loadaudit.runtime.isolation.writes import PROCEED

_POKE, _CONTINUE, _GET_REGISTERS, _SET_REGISTERS, _SEIZE, _LISTEN = 5, 7, 0x4204, 0x4205, 0x4206, 0x4208
# Follow fork, vfork and clone, stop where seccomp says so, and kill the run if the keeper dies.
_OPTIONS = 0x2 | 0x4 | 0x8 | 0x80 | 0x100000
_SECCOMP_EVENT, _STOP_EVENT = 7, 128
_GENERAL_REGISTERS, _ARM_CALL_NUMBER = 1, 0x404
_THREADS_TOO = 0x40000000
_BELOW_RED_ZONE = 256
_STOPPING_SIGNALS = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


class _Layout(NamedTuple):
    """Places among a thread's registers."""

    size: int
    number: int
    arguments: tuple[int, ...]
    result: int
    stack_pointer: int


_LAYOUTS = {
    "x86_64": _Layout(size=27, number=15, arguments=(14, 13, 12, 7, 9, 8), result=10, stack_pointer=19),
    "aarch64": _Layout(size=34, number=8, arguments=(0, 1, 2, 3, 4, 5), result=0, stack_pointer=31),
}


def enter(watched: seccomp.Watched, keeper: socket.socket, why: str) -> None:
    """In the run's first process. `why` says what is wrong with the listener."""
    keeper.sendall(b"!")
    error = int.from_bytes(keeper.recv(1), "little")
    if error:
        raise OSError(error, f"{why}, and ptrace is not allowed in its place")
    seccomp.install_for_tracer(watched)


class Tracer:
    """Waiting for a stop also finds the processes that have ended, so no other thread of the keeper may wait."""

    def __init__(self, first_process: socket.socket, pid: int, broker: Broker) -> None:
        """In the keeper. Returns once the run's first process is traced, or cannot be."""
        self._pid, self._broker = pid, broker
        self.exit_code: int | None = None
        """Of the first process."""
        is_ready = bool(first_process.recv(1))
        self._thread = threading.Thread(target=self._serve, args=(first_process.dup(), is_ready), daemon=True)
        self._thread.start()

    @property
    def has_processes(self) -> bool:
        return self._thread.is_alive()

    def _serve(self, first_process: socket.socket, is_ready: bool) -> None:
        with first_process, contextlib.suppress(OSError):
            if is_ready:
                first_process.sendall(bytes([self._seize()]))
        with contextlib.suppress(ChildProcessError):
            while True:
                thread, status = os.waitpid(-1, _THREADS_TOO)
                if os.WIFSTOPPED(status):
                    with contextlib.suppress(OSError):  # It has been killed meanwhile.
                        self._resume(thread, os.WSTOPSIG(status), event=status >> 16)
                elif thread == self._pid:
                    self.exit_code = os.waitstatus_to_exitcode(status)

    def _seize(self) -> int:
        """Returns the error's number, or 0."""
        try:
            linux.call("ptrace", _SEIZE, self._pid, 0, _OPTIONS)
        except OSError as error:
            return error.errno or 1
        return 0

    def _resume(self, thread: int, number: int, event: int) -> None:
        if event == _STOP_EVENT and number in _STOPPING_SIGNALS:
            linux.call("ptrace", _LISTEN, thread, 0, 0)  # It stays stopped, as it would untraced.
            return
        if event == _SECCOMP_EVENT:
            self._reply(thread)
        linux.call("ptrace", _CONTINUE, thread, 0, 0 if event else number)

    def _reply(self, thread: int) -> None:
        layout = _LAYOUTS[calls.MACHINE]
        registers = (ctypes.c_uint64 * layout.size)()
        _transfer(_GET_REGISTERS, thread, _GENERAL_REGISTERS, registers)
        stop = Stop(thread, registers[layout.number], tuple(registers[each] for each in layout.arguments))
        if stop.number not in calls.NAMES:
            return  # A filter of the run's own has stopped it.
        stack_pointer = registers[layout.stack_pointer]
        reply = self._broker.reply_to(stop, lambda: stack_pointer)
        if reply is PROCEED:
            return
        if isinstance(reply, OpenInstead):
            position = stop.call.signature.index("p")
            registers[layout.arguments[position]] = _push(thread, stack_pointer, os.fsencode(reply.path) + b"\0")
        elif isinstance(reply, ConnectInstead):
            address = calls.pack_address(reply.host, reply.port, sockets.family_of(thread, reply.descriptor))
            registers[layout.arguments[1]] = _push(thread, stack_pointer, address)
            registers[layout.arguments[2]] = len(address)
        else:  # The kernel skips a call whose number is -1.
            registers[layout.result] = -(reply or 0)
            if calls.MACHINE == "aarch64":
                _transfer(_SET_REGISTERS, thread, _ARM_CALL_NUMBER, (ctypes.c_int * 1)(-1))
            else:
                registers[layout.number] = -1
        _transfer(_SET_REGISTERS, thread, _GENERAL_REGISTERS, registers)


def _transfer(
    request: int, thread: int, kind: int, values: ctypes.Array[ctypes.c_uint64] | ctypes.Array[ctypes.c_int]
) -> None:
    span = ctypes.create_string_buffer(struct.pack("PN", ctypes.addressof(values), ctypes.sizeof(values)))
    linux.call("ptrace", request, thread, kind, span)


def _push(thread: int, stack_pointer: int, data: bytes) -> int:
    """Puts `data` on the unused part of the thread's stack, and returns its address."""
    data += bytes(-len(data) % 8)
    start = stack_pointer - _BELOW_RED_ZONE - len(data)
    for index, (word,) in enumerate(struct.iter_unpack("q", data)):
        linux.call("ptrace", _POKE, thread, start + 8 * index, word)
    return start
