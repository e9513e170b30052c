"""Enter a mount namespace of our own, with the same user and group."""

from __future__ import annotations

import contextlib
import errno
import os
import resource
from pathlib import Path

from loadaudit.auditor.verify.isolation import linux
from loadaudit.auditor.verify.launch import fork
from loadaudit.runtime.isolation.paths import link_target

_ALL_IDS = 2**32 - 1
_NO_MOUNTS = "mounts are not allowed, as where AppArmor or SELinux restricts them"


def unshare() -> bool:
    """Returns whether it took a user namespace too."""
    before = _mount_namespace()
    try:
        linux.call("unshare", linux.CLONE_NEWNS)
        needs_user = False
    except OSError:
        needs_user = True
        _lift_limit_on_locked_memory()
        _unshare_user()
    if _mount_namespace() == before:  # Older gVisor accepts the call and ignores it. Our mounts would be everyone's.
        raise OSError(errno.ENOTSUP, "this system has no mount namespaces")
    with linux.needed(_NO_MOUNTS):
        linux.mount(None, "/", flags=linux.MS_REC | linux.MS_PRIVATE)
    return needs_user


def _mount_namespace() -> str:
    """Empty where the system has none."""
    return link_target("/proc/self/ns/mnt")


def would_limit_locked_memory() -> bool:
    """A user namespace takes CAP_IPC_LOCK away, by which a pod locks the memory that it registers for RDMA."""
    needs_user = not linux.has_capability(linux.CAP_SYS_ADMIN)
    is_unlimited = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] == resource.RLIM_INFINITY
    can_be_lifted = is_unlimited or linux.has_capability(linux.CAP_SYS_RESOURCE)
    return linux.has_capability(linux.CAP_IPC_LOCK) and needs_user and not can_be_lifted and knows_every_owner()


def _lift_limit_on_locked_memory() -> None:
    """To make up for the capability, which is about to be lost."""
    if linux.has_capability(linux.CAP_IPC_LOCK):
        for limit in (resource.getrlimit(resource.RLIMIT_MEMLOCK)[1], resource.RLIM_INFINITY):
            with contextlib.suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit))


def knows_every_owner() -> bool:
    return all(Path("/proc/self", name).read_text().split()[2] == str(_ALL_IDS) for name in ("uid_map", "gid_map"))


def _unshare_user() -> None:
    """Only a process that stays outside can map more than our own ids, which root needs to reach everyone's files."""
    own = {"uid_map": os.geteuid(), "gid_map": os.getegid()}
    known = {name: [line.split() for line in Path("/proc/self", name).read_text().splitlines()] for name in own}
    entered, signal = os.pipe()

    def map_every_id() -> None:
        os.close(signal)
        for name in own if os.read(entered, 1) else ():
            with contextlib.suppress(OSError):
                ranges = "".join(f"{first} {first} {count}\n" for first, _, count in known[name])
                Path(f"/proc/{os.getppid()}", name).write_text(ranges)

    helper = fork(map_every_id) if own["uid_map"] == 0 else 0
    try:
        with linux.needed("user namespaces are not allowed"):
            linux.call("unshare", linux.CLONE_NEWUSER | linux.CLONE_NEWNS)
        os.write(signal, b"!")
    finally:
        os.close(entered)
        os.close(signal)
        if helper:
            os.waitpid(helper, 0)
    with linux.needed(_NO_MOUNTS):
        for name, number in own.items():
            if not (table := Path("/proc/self", name)).read_text():
                if name == "gid_map":
                    table.with_name("setgroups").write_text("deny")
                table.write_text(f"{number} {number} 1")
