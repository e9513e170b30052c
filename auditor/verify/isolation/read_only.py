"""The fence for a kernel without Landlock: in a mount namespace, all but the given paths is read-only."""

from __future__ import annotations

import os
from collections.abc import Sequence

from loadaudit.auditor.system import mounts
from loadaudit.auditor.verify.isolation import linux, namespaces
from loadaudit.runtime.isolation.paths import is_within

_LEFT_AS_THEY_ARE = ("/proc", "/dev/pts", "/dev/mqueue", "/dev/hugepages")


def restrict(writable: Sequence[str]) -> None:
    """For this process and its descendants. Its working directory must be entered again afterwards."""
    in_user_namespace = namespaces.unshare()
    existing = [path for path in writable if os.path.exists(path)]
    with linux.needed("mounts cannot be made read-only"):
        for path in existing:
            linux.bind(path, path, read_only=False)
        for mount in mounts.table().values():
            if not is_within(mount.point, *existing, *_LEFT_AS_THEY_ARE):
                linux.remount_read_only(mount)
    if in_user_namespace and os.geteuid():
        linux.drop_capabilities()
