"""A factory's ranks: processes in a gloo group on loopback, each of which looks like a machine of its own.

They share this machine's GPUs, however few. gloo allows several ranks on one card, which NCCL does not.
"""

from __future__ import annotations

import datetime
import functools
import importlib
import os
import random
import socket
import subprocess
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from ..session import Session
from ..state.generators import global_generators

LAUNCHED_VARIABLE = "LOADAUDIT_IS_RANK"


def variables_for(rank: int, world: int, port: int) -> dict[str, str]:
    numbers = {"RANK": rank, "GROUP_RANK": rank, "NODE_RANK": rank, "WORLD_SIZE": world, "MASTER_PORT": port}
    found = {name: str(number) for name, number in numbers.items()}
    found |= {"LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", LAUNCHED_VARIABLE: "1"}
    found["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    # Without its variable, accelerate ignores a group on CPUs.
    among_others = {"ACCELERATE_USE_CPU": "true", "OMP_NUM_THREADS": "1"}
    return found | (among_others if world > 1 else {})


def prepare(session: Session, run_in_fork: Callable[[], NoReturn] | None) -> None:
    """Returns in a process that is a rank. The one that launches several never returns."""
    world = session.plan.world
    if world > 1:
        session.imports.hook("torch.distributed", functools.partial(_redirect_group, session))
        session.imports.hook("torch.cuda", _share_cards)
    if not world or LAUNCHED_VARIABLE in os.environ:
        return
    os.environ.pop("GLOBAL_RANK", None)  # litdata prefers it to the group.
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    if world == 1:
        os.environ.update(variables_for(0, 1, port))
        return
    for rank in range(world):
        if run_in_fork is None:
            # Not a fork, which would share the seed of `hash` and so the order of every set.
            subprocess.Popen(
                sys.orig_argv, executable=sys.executable, env=os.environ | variables_for(rank, world, port)
            )
        elif os.fork() == 0:
            os.environ.update(variables_for(rank, world, port))
            for generator in global_generators().values():
                (getattr(generator, "manual_seed", None) or generator.seed)(random.SystemRandom().getrandbits(32))
            run_in_fork()
    # A rank waits to be ended, so one that ends has died.
    os._exit(os.waitstatus_to_exitcode(os.wait()[1]) % 256 or 1)


def _redirect_group(session: Session, distributed: Any) -> None:
    """A target may make the group itself, with any backend, and a factory is called more than once."""
    if not distributed.is_available():
        return
    make_group = distributed.distributed_c10d.init_process_group

    @functools.wraps(make_group)
    def init_process_group(*args: Any, **kwargs: Any) -> None:
        if not distributed.is_initialized():
            store = f"file://{os.path.join(session.folder, 'group')}"
            timeout = datetime.timedelta(seconds=20 * session.plan.timeout)
            make_group("gloo", store, timeout, session.plan.world, int(os.environ["RANK"]))

    # loadaudit: ignore[LA101] this process is a rank for as long as it lives
    vars(distributed)["init_process_group"] = init_process_group


def _share_cards(cuda: Any) -> None:
    """A script for one machine may pick its card by its rank, and there may be fewer cards than ranks."""
    set_device = cuda.set_device

    @functools.wraps(set_device)
    def set_shared_device(device: Any) -> None:
        number, cards = cuda._get_device_index(device), cuda.device_count()
        set_device(number % cards if 0 < cards <= number else device)

    vars(cuda)["set_device"] = set_shared_device


def join_group(session: Session) -> None:
    """After the target's import, as in a training script."""
    if not session.plan.world:
        return
    distributed = importlib.import_module("torch.distributed")
    if session.plan.world == 1:
        _redirect_group(session, distributed)
    distributed.init_process_group()
    session.beat()
