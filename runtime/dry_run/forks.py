"""Throwaway forks, which share nothing with the run that they could move."""

from __future__ import annotations

import contextlib
import os
import random
import signal
import stat
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from ..inspection.descriptors import descriptors
from ..session import DRY_RUN, Session


def fork(session: Session, main: Callable[[], object]) -> int:
    state, was_throwaway, session.is_throwaway = random.getstate(), session.is_throwaway, True
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            pid = os.fork()
    except OSError:
        session.is_throwaway = was_throwaway
        raise
    if pid == 0:
        try:
            random.setstate(state)  # Python reseeds it in every fork.
            _detach_descriptors(session.log.descriptor)
            main()
        except Exception as error:
            session.fail(DRY_RUN, error)
        finally:
            os._exit(0)
    session.is_throwaway = was_throwaway
    return pid


def _detach_descriptors(log: int) -> None:
    """Each file gets an offset of its own. Pipes, sockets and files that are being written lead nowhere."""
    import fcntl

    nowhere = os.open(os.devnull, os.O_RDWR)
    for number, status in list(descriptors()):
        if number in (log, nowhere) or stat.S_ISDIR(status.st_mode) or stat.S_ISCHR(status.st_mode):
            continue
        with contextlib.suppress(OSError):
            is_read = stat.S_ISREG(status.st_mode) and not fcntl.fcntl(number, fcntl.F_GETFL) & os.O_WRONLY
            offset = os.lseek(number, 0, os.SEEK_CUR) if is_read else 0
            # Without /proc, a file cannot be opened again by its number.
            own = os.open(f"/proc/self/fd/{number}", os.O_RDONLY) if is_read and sys.platform == "linux" else None
            if own is not None:
                os.lseek(own, offset, os.SEEK_SET)
            os.dup2(nowhere if own is None else own, number)
            if own is not None:
                os.close(own)
    os.close(nowhere)


def wait_for(session: Session, pids: Iterable[int], seconds: float) -> bool:
    """Returns whether all ended in time. The others are killed."""
    deadline, running = time.monotonic() + seconds, set(pids)
    while (running := set(filter(_is_running, running))) and time.monotonic() < deadline:
        session.beat()
        time.sleep(0.004)
    for pid in running:
        os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, 0)
    return not running


def _is_running(pid: int) -> bool:
    try:
        return os.waitpid(pid, os.WNOHANG)[0] == 0
    except ChildProcessError:
        return False


def become_worker(loader: Any, worker: int, workers: int) -> None:
    """As torch starts one."""
    torch, module = sys.modules["torch"], sys.modules["torch.utils.data._utils.worker"]
    base = int(torch.empty((), dtype=torch.int64).random_(generator=loader.generator).item())
    random.seed(base + worker)
    torch.default_generator.manual_seed(base + worker)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(module._generate_state(base, worker))
    info = module.WorkerInfo(id=worker, num_workers=workers, seed=base + worker, dataset=loader.dataset)
    vars(module)["_worker_info"] = info  # loadaudit: ignore[LA101] this process is thrown away
    if loader.worker_init_fn:
        loader.worker_init_fn(worker)
