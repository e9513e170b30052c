"""SQLite and LMDB open their files for writing even to read them. A large one is not copied, and stays read-only."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any

from .copying import LARGE_DATABASE, space_of
from .paths import is_within, real_path
from .state import Denied, ViewState, cannot_be_private, too_large


class Databases:
    def __init__(self, state: ViewState, working_copy: str) -> None:
        self._state, self._working_copy = state, working_copy
        self._if_written: dict[str, Denied] = {}
        """By library, what to tell the user if it fails to write."""

    def before_sqlite_connects(self, database: Any) -> None:
        name = os.fsdecode(database)
        if name.startswith("file:"):
            from urllib.parse import unquote, urlsplit

            if "mode=ro" in name:
                return
            name = unquote(urlsplit(name).path)
        if not os.path.isfile(name) or self._is_writable(name):
            return
        if denied := self._why_read_only(name, name):
            self._if_written["sqlite3"] = denied
        elif self._working_copy:
            # SQLite follows links by itself, and so would arrive at the real file.
            for path in (name, f"{name}-wal", f"{name}-shm", f"{name}-journal"):
                with contextlib.suppress(OSError):
                    os.close(os.open(path, os.O_WRONLY))

    def watch_sqlite(self, sqlite3: Any) -> None:
        self._report_failures("sqlite3", sqlite3.OperationalError, "readonly database")

    def watch_lmdb(self, lmdb: Any) -> None:
        original = lmdb.open

        @functools.wraps(original, updated=())
        def open_(path: Any, *rest: Any, **options: Any) -> Any:
            data = os.path.join(os.fsdecode(path), "data.mdb") if os.path.isdir(path) else os.fsdecode(path)
            if (
                not rest
                and os.path.isfile(data)
                and not self._is_writable(data)
                and (denied := self._why_read_only(data, os.fsdecode(path)))
            ):
                self._if_written["lmdb"] = denied
                options |= {"readonly": True, "writemap": False, "lock": False}
            return original(path, *rest, **options)

        lmdb.open = open_
        self._report_failures("lmdb", lmdb.ReadonlyError, "")

    def _report_failures(self, library: str, error_class: Any, words: str) -> None:
        """No system call fails, so only the making of the error shows that the run meant to write."""

        def __init__(error: Exception, *arguments: Any) -> None:
            Exception.__init__(error, *arguments)
            if library in self._if_written and words in str(error):
                self._state.report(self._if_written[library])

        error_class.__init__ = __init__

    def _is_writable(self, path: str) -> bool:
        return is_within(os.path.realpath(path), *self._state.writable)

    def _why_read_only(self, file: str, database: str) -> Denied | None:
        status = os.stat(file)
        if space_of(status) > LARGE_DATABASE and not self._state.began_before(status):
            return too_large(real_path(database), space_of(status), "which is too much to copy for a database")
        if self._working_copy and not is_within(os.path.realpath(file), self._working_copy):
            return cannot_be_private(real_path(file), "it lies outside the working copy")
        return None
