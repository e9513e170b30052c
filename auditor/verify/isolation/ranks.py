"""The ranks of the run's job that lie outside the run: whether there are any, and whether they still need it."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from loadaudit.auditor.system.hosts import parse_address

_TASK_COUNTS = ("SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "WORLD_SIZE")
_SEVERAL_NODES = re.compile(r"(?:^|[\s.-])(?:nnodes|num[-_]nodes|num[-_]machines)[=\s](?!1(?::1)?(?:\s|$))\d")
_GIVEN_RANK = re.compile(r"\s--(?:node[-_]|machine[-_]|global[-_])?rank[=\s]\d")
_PORT_VARIABLES = ("MASTER_PORT", "PET_MASTER_PORT", "PET_RDZV_ENDPOINT")
_PORT_RANGE = Path("/proc/sys/net/ipv4/ip_local_port_range")
_USUAL_PORT_RANGE = (49152, 65535)


def is_one_of_several_ranks() -> bool:
    """Whether a launcher has started this loadaudit beside others."""
    return any(os.environ.get(name, "1") not in ("", "1") for name in _TASK_COUNTS)


def may_have_ranks_outside(pid: int) -> bool:
    """In the keeper. If not, a store that is listening on this machine belongs to another job."""
    if is_one_of_several_ranks() or "PMIX_RANK" in os.environ:  # Even a single rank of MPI talks to its launcher.
        return True
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if _tells_of_other_ranks(process.environ()):
            return True
        while process.pid != os.getpid():
            command = " ".join(process.cmdline())
            if _SEVERAL_NODES.search(command) or _GIVEN_RANK.search(command):
                return True
            process = psutil.Process(process.ppid())
    return False


def _tells_of_other_ranks(variables: Mapping[str, str]) -> bool:
    world = variables.get("WORLD_SIZE", "1")
    return world not in ("1", variables.get("LOCAL_WORLD_SIZE")) or variables.get("PET_NNODES", "1") not in ("1", "1:1")


def hosts_rendezvous_in_use(processes: Sequence[psutil.Process]) -> bool:
    """Whether ranks outside these processes are connected to the store at which the job met.

    That store listens on every address, at a port that was agreed beforehand. Ranks connect to each other too, but at
    ports that the kernel chose. Waiting for those would have each machine wait for the others.
    """
    stores, own_ends, accepted = set(), set(), []
    for process in processes:
        with contextlib.suppress(psutil.Error, OSError):
            for each in process.net_connections("tcp"):
                if each.status == psutil.CONN_ESTABLISHED and each.laddr and each.raddr:
                    own_ends.add((parse_address(each.laddr.ip), each.laddr.port))
                    accepted.append((each.laddr.port, (parse_address(each.raddr.ip), each.raddr.port)))
                elif each.status == psutil.CONN_LISTEN and each.laddr:
                    is_everywhere = parse_address(each.laddr.ip).is_unspecified
                    if is_everywhere and _was_agreed(each.laddr.port, process):
                        stores.add(each.laddr.port)
    return any(port in stores and far_end not in own_ends for port, far_end in accepted)


def _was_agreed(port: int, process: psutil.Process) -> bool:
    lowest, highest = _USUAL_PORT_RANGE
    with contextlib.suppress(OSError, ValueError):
        lowest, highest = map(int, _PORT_RANGE.read_text().split())
    if not lowest <= port <= highest:
        return True
    variables = process.environ()
    given = [*process.cmdline(), *(variables.get(name, "") for name in _PORT_VARIABLES)]
    return str(port) in re.findall(r"\d+", " ".join(given))
