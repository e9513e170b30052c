"""Do for the run what an unprivileged overlay refuses: move a folder, and change what another user or group owns."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import shutil
import stat
from collections.abc import Callable
from pathlib import Path

from loadaudit.auditor.verify.isolation import linux
from loadaudit.auditor.verify.isolation.layers import Layers
from loadaudit.runtime.isolation.copying import copy_file, require_room, space_of
from loadaudit.runtime.isolation.state import cannot_be_private


class Repairs:
    def __init__(self, root: str, layers: Layers, room: Callable[[], int], knows_every_owner: bool) -> None:
        self._root, self._layers, self._room = root, layers, room
        self._strangers = None
        """The ids that a user namespace shows for all that it has no name for."""
        if not knows_every_owner:
            self._strangers = [int(Path(f"/proc/sys/kernel/overflow{each}id").read_text()) for each in "ug"]

    def is_real(self, path: str) -> bool:
        """Whether it is under an overlay that has no copy of it yet."""
        found = self._layers.upper_of(path)
        return bool(found and not os.path.lexists(found[1]))

    def _is_foreign(self, path: str) -> bool:
        status = os.lstat(self._root + path)
        return bool(self._strangers and (status.st_uid == self._strangers[0] or status.st_gid == self._strangers[1]))

    def adopt_ahead(self, top: str, most: int) -> None:
        """The first few folders beneath `top`, which the run may hold open by the time it writes in them."""
        if not self._strangers or not os.path.isdir(self._root + top) or not os.access(self._root + top, os.W_OK):
            return
        folders = [top]
        for folder in folders:
            with contextlib.suppress(OSError), os.scandir(self._root + folder) as listing:
                near = itertools.islice(listing, most if len(folders) < most else 0)
                folders += [os.path.join(folder, each.name) for each in near if each.is_dir(follow_symlinks=False)]
                folders[:] = [each for each in folders if each not in self._layers.hung_mounts][:most]
        with contextlib.suppress(OSError):
            self.adopt_folders(*folders)

    def adopt_folders(self, *folders: str) -> None:
        """The kernel cannot copy up a folder without knowing its owner, but it accepts one that is there already."""
        changed = set()
        for folder in folders if self._strangers else ():
            missing = list(itertools.takewhile(self.is_real, map(str, (Path(folder), *Path(folder).parents))))
            for path in reversed(missing) if any(map(self._is_foreign, missing)) else ():
                overlaid, upper = self._layers.upper_of(path) or ("", "")
                status = os.stat(self._root + path)
                os.mkdir(upper)
                os.chmod(upper, stat.S_IMODE(status.st_mode) & 0o1777 | 0o700)
                os.utime(upper, ns=(status.st_atime_ns, status.st_mtime_ns))
                changed.add(overlaid)
        for overlaid in changed:
            linux.mount(None, self._root + overlaid, flags=linux.MS_REMOUNT)  # Drops the names that it has cached.

    def open_folder(self, folder: str) -> None:
        """Afterwards entries can be made in it."""
        self.adopt_folders(folder)
        if self._strangers and self._layers.upper_of(folder) and self._is_foreign(folder):
            try:
                os.utime(self._root + folder)
            except OSError as error:
                if error.errno == errno.EOVERFLOW:
                    cause = "its folder belongs to another user or group, and the run already had a file open in it"
                    raise cannot_be_private(os.path.join(folder, "*"), cause) from None

    def adopt_file(self, path: str, *, empty: bool = False) -> None:
        """Makes sure that the kernel's copy will fit, or makes the copy where the kernel would not."""
        inside = self._root + path
        if not self.is_real(path) or not os.path.lexists(inside):
            return
        status = os.lstat(inside)
        require_room(path, 0 if empty else space_of(status), self._room())
        if self._is_foreign(path) and (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            draft = os.path.join(os.path.dirname(inside), f".loadaudit-{os.urandom(6).hex()}")
            if stat.S_ISLNK(status.st_mode):
                os.symlink(os.readlink(inside), draft)
            else:
                copy_file(inside, draft, empty=empty)
            os.replace(draft, inside)

    def is_bound(self, path: str) -> bool:
        """Whether it is an entry of a split folder, which is a mount in the view though it is none in reality."""
        return path in self._layers.bound and not self._layers.is_mount(path)

    def copy_bound(self, path: str, *, empty: bool = False) -> None:
        """A private copy takes the place of a bound file."""
        require_room(path, 0 if empty else space_of(os.stat(path)), self._room())
        draft = os.path.join(os.path.dirname(self._root + path), f".loadaudit-{os.urandom(6).hex()}")
        copy_file(path, draft, empty=empty)
        self._layers.unbind(path)
        os.replace(draft, self._root + path)

    def remove_bound(self, path: str, *, is_folder: bool) -> None:
        """Only the keeper can. The run's own mount there goes with the entry."""
        inside = self._root + path
        if is_folder != os.path.isdir(inside):
            raise _error(errno.ENOTDIR if is_folder else errno.EISDIR)
        if is_folder and os.listdir(inside):
            raise _error(errno.ENOTEMPTY)
        self._layers.unbind(path)
        (os.rmdir if is_folder else os.unlink)(inside)

    def rename(self, source: str, target: str) -> None:
        old, new = self._root + source, self._root + target
        is_folder = stat.S_ISDIR(os.lstat(old).st_mode)
        if self.is_bound(target) and source != target:
            self.remove_bound(target, is_folder=is_folder)
        if is_folder and self.is_bound(source):
            self._move_folder(source, target)
            return
        if is_folder:
            self.adopt_folders(source)
        else:
            self.adopt_file(source)
        try:
            os.rename(old, new)
            return
        except OSError as error:
            if error.errno not in (errno.EXDEV, errno.EBUSY):
                raise
            if error.errno == errno.EBUSY and not os.path.ismount(source):
                raise cannot_be_private(source, "the view has a mount on it, or on its new name") from None
            if error.errno == errno.EBUSY:
                raise
        if is_folder:
            self._move_folder(source, target)
            return
        draft = os.path.join(os.path.dirname(new), f".loadaudit-{os.urandom(6).hex()}")
        shutil.copy2(old, draft, follow_symlinks=False)
        os.replace(draft, new)
        os.unlink(old)

    def link(self, source: str, target: str) -> None:
        """From one overlay to another, a copy has to do."""
        old, new = self._root + source, self._root + target
        if self.is_real(source) and os.path.isfile(old):
            self.open_folder(os.path.dirname(source))
            self.adopt_file(source)
        try:
            os.link(old, new, follow_symlinks=False)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            copy_file(old, new)

    def _move_folder(self, source: str, target: str) -> None:
        old, new = self._root + source, self._root + target
        with contextlib.suppress(FileNotFoundError):
            os.rmdir(new)  # Fails as the rename would, unless it is an empty folder.
        status = os.stat(old)
        os.mkdir(new)
        for name in os.listdir(old):
            self.rename(f"{source}/{name}", f"{target}/{name}")
        os.chmod(new, stat.S_IMODE(status.st_mode) & 0o1777 | 0o700)
        os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
        if self.is_bound(source):
            self.remove_bound(source, is_folder=True)
        else:
            os.rmdir(old)


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))
