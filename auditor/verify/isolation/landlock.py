"""Linux's fence: the process and its descendants may write only beneath the given paths."""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence

from loadaudit.auditor.verify.isolation import linux

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _REMOVE_FOLDER, _MAKE_AND_REMOVE, _REFER, _TRUNCATE = 0x2, 0x10, 0x1FF0, 0x2000, 0x4000
_DEVICES = ("/dev", "/proc")


def version() -> int:
    with linux.needed("Landlock is not available (it needs Linux 5.13, and the kernel's `lsm` setting must list it)"):
        return linux.call("syscall", _CREATE_RULESET, None, 0, 1)


def restrict(writable: Sequence[str], removable: Sequence[str] = ()) -> None:
    """Beneath `removable`, empty folders may be removed."""
    in_files = _WRITE_FILE | (_TRUNCATE if version() >= 3 else 0)
    in_folders = in_files | _MAKE_AND_REMOVE | (_REFER if version() >= 2 else 0)
    rules = [(path, in_folders if os.path.isdir(path) else in_files) for path in writable]
    rules += [(path, in_files) for path in _DEVICES] + [(path, _REMOVE_FOLDER) for path in removable]
    ruleset = linux.call("syscall", _CREATE_RULESET, struct.pack("Q", in_folders), 8, 0)
    for path, rights in rules:
        if os.path.exists(path):
            descriptor = os.open(path, os.O_PATH)
            linux.call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
            os.close(descriptor)
    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
    linux.call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
