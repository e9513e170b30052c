"""Make a write land in the working copy, or say why it cannot."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable

from .copying import LARGE_DATABASE, copy_file, is_sqlite, space_of
from .paths import is_within, resolve
from .state import cannot_be_private
from .working_copy import LARGE_FOLDER, WorkingCopy, make_placeholder, original_of
from .writes import (
    ALTER,
    CREATE,
    DONE,
    ENTER,
    LINK,
    OPEN,
    OPEN_FLAGS,
    PROCEED,
    REMOVE,
    RENAME,
    Answer,
    Write,
    is_optional,
    is_system,
    natural_error,
)

_LARGEST_COPIED_TO_READ = 2**26
_CAUSE = "this run has a working copy and no overlay, and the path leads outside it"


class Fence:
    def __init__(self, copy: WorkingCopy, is_open: Callable[[str, str, int], bool]) -> None:
        """`is_open` tells, from its kind, place and flags, a write that may happen outside the working copy."""
        self._copy, self._is_open = copy, is_open
        self._moves: list[tuple[str, str]] = []
        self.removed: set[str] = set()
        """The real paths whose mirrors the run has removed."""

    def decide(self, write: Write) -> Answer:
        """Raises `Denied`, or the `OSError` that the process is to get."""
        if write.kind == ENTER:
            if os.path.isdir(write.path):
                self._copy.make_private(write.path, True, write.process, most_entries=LARGE_FOLDER)
            return PROCEED
        if write.kind == OPEN and not write.flags & OPEN_FLAGS:
            self._before_reading(resolve(write.path, False, write.process))
            return PROCEED
        if write.kind == RENAME:
            return self._rename(write)
        if write.kind == LINK:
            return self._link(write)
        if write.kind == REMOVE:
            return self._remove(write)
        self._admit(write)
        return PROCEED

    def _is_private(self, place: str) -> bool:
        return is_within(place, self._copy.root)

    def _before_reading(self, place: str) -> None:
        """With `O_NOFOLLOW`, which a placeholder would fail."""
        if self._is_private(place) and original_of(place) and os.path.getsize(place) <= _LARGEST_COPIED_TO_READ:
            self._copy.materialize(place, most_entries=LARGE_FOLDER)

    def _admit(self, write: Write) -> str:
        """Returns where the write will land."""
        place = resolve(write.path, write.follow, write.process)
        follow = write.follow or (write.kind in (OPEN, ALTER) and bool(original_of(place)))
        place = place if follow == write.follow else resolve(place, True)
        if (
            self._is_private(place)
            or self._is_open(write.kind, place, write.flags)
            or (write.kind == OPEN and _is_no_file(place))
        ):
            return place
        if code := natural_error(write.kind, place, write.flags) or (errno.EACCES if is_optional(place) else None):
            raise OSError(code, os.strerror(code))
        updates = write.kind == OPEN and not write.flags & os.O_TRUNC
        # SQLite asks for write access even to read, and makes do without.
        can_do_without = updates and write.flags & os.O_RDWR and is_sqlite(place)
        if not can_do_without or space_of(os.stat(place)) <= LARGE_DATABASE:
            empty = write.kind == OPEN and not updates
            if self._is_private(private := self._copy.make_private(write.path, follow, write.process, empty=empty)):
                if write.kind in (OPEN, ALTER):
                    self._copy.materialize(private, empty=empty)  # Even for a writer that follows no link.
                return private
        if can_do_without:
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        raise cannot_be_private(place, _CAUSE)

    def _remove(self, write: Write) -> Answer:
        # `rm -r` opens a folder through its placeholder, and then holds the real one.
        redirected = write.by_descriptor and not (self._is_private(write.path) or self._is_open(ALTER, write.path, 0))
        place = self._admit(write._replace(path=self._mirror_of(write.path)) if redirected else write)
        if self._is_private(place):
            if write.flags:
                self._copy.materialize(place)
            if os.path.lexists(real := place.removeprefix(self._copy.root)):
                self.removed.add(real)
        if not redirected:
            return PROCEED
        (os.rmdir if write.flags else os.unlink)(place)
        return DONE

    def _mirror_of(self, real: str) -> str:
        place = self._copy.root + real
        for old, new in self._moves:
            place = new + place[len(old) :] if is_within(place, old) else place
        return place

    def _rename(self, write: Write) -> Answer:
        source = self._admit(write._replace(kind=REMOVE))
        target = self._admit_new_name(write)
        if self._is_private(source) and not self._is_private(target):
            if os.path.isdir(source):
                return errno.EXDEV  # It may hold placeholders, which must not get into a real folder.
            self._copy.materialize(source)
        if os.path.isdir(source):
            self._moves.append((source, target))
            self._copy.materialize(source, most_entries=LARGE_FOLDER)
            if os.path.isdir(target):
                self._copy.materialize(target)
        if write.flags:
            return PROCEED
        try:
            os.rename(source, target)  # Before Linux 5.19, Landlock forbids the process to move between folders.
        except OSError as error:
            if error.errno != errno.EXDEV or not os.path.isfile(source):
                raise
            copy_file(source, draft := f"{target}.{os.urandom(6).hex()}")
            os.replace(draft, target)
            os.unlink(source)
        return DONE

    def _admit_new_name(self, write: Write) -> str:
        exists = os.path.lexists(resolve(write.target, False, write.process))
        return self._admit(Write(REMOVE if exists else CREATE, write.target, process=write.process))

    def _link(self, write: Write) -> Answer:
        target = self._admit(Write(CREATE, write.target, process=write.process))
        source = resolve(write.path, write.follow, write.process)
        original = original_of(source) or (
            "" if self._is_private(source) or self._is_open(ALTER, source, 0) else source
        )
        if not original or not os.path.exists(original):
            return PROCEED
        if not self._is_private(target):
            return errno.EXDEV
        make_placeholder(original, target)  # A real hard link would be a way to write to the real file.
        return DONE


def _is_no_file(place: str) -> bool:
    return is_system(place) or place.endswith(" (deleted)")
