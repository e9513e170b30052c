"""Find the cgroups whose limits hold for this process."""

from __future__ import annotations

from pathlib import Path

from loadaudit.auditor.system import mounts

_MEMBERSHIPS = Path("/proc/self/cgroup")


def folders(controller: str) -> list[Path]:
    """The process's own cgroup and each above it, as far as they are mounted. A limit may stand on any of them."""
    try:
        memberships = _MEMBERSHIPS.read_text().splitlines()
    except OSError:
        return []
    found = []
    for line in memberships:
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        for mount in mounts.table().values():
            is_unified = mount.kind == "cgroup2" and not controllers
            if is_unified or (mount.kind == "cgroup" and controllers and controller in mount.kind_options):
                found += _lineage(Path(group), mount)
    return found


def _lineage(group: Path, mount: mounts.Mount) -> list[Path]:
    """A container has only its own part of the tree mounted, and may know its cgroup by the host's path."""
    if not group.is_relative_to(mount.root) or ".." in group.parts:
        return [Path(mount.point)]
    inside = group.relative_to(mount.root)
    return [Path(mount.point, each) for each in (inside, *inside.parents)]
