"""Keep what a file was before the run first changes it, and put it back afterwards.

The folder holds, for each path touched, NAME.json (the path and its first state), NAME (its content) and NAME.late (it
was written after replay began). It is complete at every moment, so it survives the death of any process.
"""

from __future__ import annotations

import contextlib
import filecmp
import hashlib
import json
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple


class Restored(NamedTuple):
    restored: list[str]
    removed: list[str]
    failed: list[str]


class Vault:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def _slot(self, path: str) -> str:
        return os.path.join(self.folder, hashlib.sha256(os.fsencode(path)).hexdigest()[:32])

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Another rank must not write while this one is still copying."""
        import fcntl

        descriptor = os.open(os.path.join(self.folder, "turn"), os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A process forked meanwhile shares the descriptor.
            os.close(descriptor)

    def preserve(self, path: str, in_place: bool, late: bool) -> None:
        """Call before `path` changes. `in_place` means that its content will, and not only its name."""
        slot = self._slot(path)
        with self._locked():
            try:
                status = os.lstat(path)
            except (FileNotFoundError, NotADirectoryError):
                status = None
            if status and in_place:
                self._unshare(status)
            if not os.path.exists(slot + ".json"):
                state = self._keep(path, slot, status, in_place)
                with open(slot + ".draft", "w", encoding="ascii") as file:
                    json.dump({"path": path, **state}, file)
                os.replace(slot + ".draft", slot + ".json")
            if late:
                os.close(os.open(slot + ".late", os.O_WRONLY | os.O_CREAT, 0o600))

    def _keep(self, path: str, slot: str, status: os.stat_result | None, in_place: bool) -> dict[str, Any]:
        if status is None:
            return {"was": "absent"}
        if stat.S_ISLNK(status.st_mode):
            return {"was": "link", "target": os.readlink(path)}
        if not stat.S_ISREG(status.st_mode):
            return {
                "was": "folder" if stat.S_ISDIR(status.st_mode) else "special",
                "mode": stat.S_IMODE(status.st_mode),
            }
        with contextlib.suppress(FileNotFoundError):
            os.unlink(slot)
        if in_place or not self._link(path, slot, status):
            shutil.copy2(path, slot)
        return {"was": "file", "inode": status.st_ino}

    def _link(self, path: str, slot: str, status: os.stat_result) -> bool:
        """A hard link keeps a deleted file at no cost in time or space."""
        try:
            os.symlink(os.path.basename(slot), self._link_note(status))
            os.link(path, slot)
        except OSError:
            return False
        return True

    def _link_note(self, status: os.stat_result) -> str:
        return os.path.join(self.folder, f"inode-{status.st_dev}-{status.st_ino}")

    def _unshare(self, status: os.stat_result) -> None:
        """A file that was renamed, and is now written to, is still the file that our link holds."""
        note = self._link_note(status)
        if status.st_nlink > 1 and os.path.exists(note):
            slot = os.path.realpath(note)
            os.replace(shutil.copy2(slot, slot + ".draft"), slot)
            os.unlink(note)

    def states(self) -> list[dict[str, Any]]:
        found = []
        for name in os.listdir(self.folder):
            if name.endswith(".json"):
                with open(os.path.join(self.folder, name), "rb") as file:
                    found.append(json.load(file))
        return sorted(found, key=lambda state: state["path"])

    def restore(self, unfinished: Collection[str] = (), newer_than: float | None = None) -> Restored:
        """`unfinished` were still being written. A file changed after `newer_than` is later work, and stays."""
        result = Restored([], [], [])
        states = self.states()
        created = [state for state in reversed(states) if state["was"] == "absent"]
        for state in (*created, *(state for state in states if state["was"] != "absent")):
            path, slot = state["path"], self._slot(state["path"])
            try:
                if newer_than and os.path.isfile(path) and os.stat(path).st_mtime > newer_than:
                    if state["was"] == "file":
                        result.failed.append(f"{path} has changed since; its original is {slot}")
                elif state["was"] != "absent":
                    result.restored.extend([path] if _put_back(path, slot, state) else [])
                elif os.path.exists(slot + ".late") or path in unfinished:
                    result.removed.extend([path] if _remove(path) else [])
            except OSError as error:
                result.failed.append(
                    f"{path}: {error.strerror}" + (f"; its original is {slot}" if state["was"] == "file" else "")
                )
        return result


def _remove(path: str) -> bool:
    if os.path.isdir(path) and not os.path.islink(path):
        if not os.listdir(path):
            os.rmdir(path)
        return False
    existed = os.path.lexists(path)
    if existed:
        os.unlink(path)
    return existed


def _put_back(path: str, slot: str, state: dict[str, Any]) -> bool:
    is_link = os.path.islink(path)
    if state["was"] == "special" or (state["was"] == "folder" and os.path.isdir(path) and not is_link):
        return False
    if state["was"] == "link" and is_link and os.readlink(path) == state["target"]:
        return False
    if state["was"] == "file" and os.path.isfile(path) and not is_link:
        filecmp.clear_cache()
        changed = not os.path.samefile(path, slot) and not filecmp.cmp(path, slot, shallow=False)
        if not changed or os.stat(path).st_ino == state["inode"]:
            # In place, so that the file's other hard links are mended too.
            if changed:
                shutil.copyfile(slot, path)
            if os.stat(path).st_mtime_ns != os.stat(slot).st_mtime_ns:
                shutil.copystat(slot, path)
            return changed
    _remove(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if state["was"] == "folder":
        os.mkdir(path, state["mode"])
    elif state["was"] == "link":
        os.symlink(state["target"], path)
    else:
        try:
            os.link(slot, path)
        except OSError:
            shutil.copy2(slot, path)
    return bool(state["was"] != "folder")
