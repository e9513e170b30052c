"""Enter a mount namespace of our own, with the same user and group."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from loadaudit.auditor.verify.isolation import linux
from loadaudit.auditor.verify.launch import fork

_ALL_IDS = 2**32 - 1


def unshare() -> bool:
    """Returns whether it took a user namespace too."""
    try:
        linux.call("unshare", linux.CLONE_NEWNS)
        needs_user = False
    except OSError:
        needs_user = True
        _unshare_user()
    linux.mount(None, "/", flags=linux.MS_REC | linux.MS_PRIVATE)
    return needs_user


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
        linux.call("unshare", linux.CLONE_NEWUSER | linux.CLONE_NEWNS)
        os.write(signal, b"!")
    except OSError as error:
        raise OSError(error.errno, f"user namespaces are not allowed ({os.strerror(error.errno or 0)})") from None
    finally:
        os.close(entered)
        os.close(signal)
        if helper:
            os.waitpid(helper, 0)
    for name, number in own.items():
        if not (table := Path("/proc/self", name)).read_text():
            if name == "gid_map":
                table.with_name("setgroups").write_text("deny")
            table.write_text(f"{number} {number} 1")
