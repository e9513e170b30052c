"""`check --fix` and `--diff`."""

from __future__ import annotations

import difflib
import os
from collections.abc import Set
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path

from loadaudit.auditor.check.linting import lint_file
from loadaudit.auditor.check.selection import one_code_per_line
from loadaudit.auditor.config.settings import Settings
from loadaudit.auditor.report.escaping import plain
from loadaudit.auditor.system.paths import shown
from loadaudit.auditor.system.storage import write_atomically
from loadaudit.rules.engine.rewrite import NotRewritable, rewrite
from loadaudit.rules.model.files import Files
from loadaudit.rules.model.project import Options, Project
from loadaudit.rules.syntax.limits import on_deep_stack

_MAX_ROUNDS = 50


@dataclass(frozen=True)
class Fixed:
    path: str
    before: bytes
    after: bytes

    def diff(self) -> bytes:
        name = plain(shown(self.path)).encode()
        lines = difflib.diff_bytes(
            difflib.unified_diff, self.before.splitlines(True), self.after.splitlines(True), name, name
        )
        return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)

    def save(self) -> None:
        if not os.access(self.path, os.W_OK):
            raise NotRewritable("it is read-only")
        if Path(self.path).read_bytes() != self.before:
            raise NotRewritable("it changed while it was being checked")
        write_atomically(self.path, self.after)


def fix_file(path: str, settings: Settings, unsafe: bool, accepted: Set[str]) -> Fixed:
    """Fix in memory until nothing is left to fix. `accepted` are the fingerprints of a baseline, which stay."""
    before = Path(path).read_bytes()
    return Fixed(path, before, on_deep_stack(lambda: _fix_all(path, before, settings, unsafe, accepted)))


def _fix_all(path: str, data: bytes, settings: Settings, unsafe: bool, accepted: Set[str]) -> bytes:
    for _ in range(_MAX_ROUNDS):
        linted = lint_file(Project(Files({path: data})), path, Options(settings.guarded_packages, settings.openers))
        if any(each.finding.code == "LA001" for each in linted):
            raise NotRewritable("it cannot be analysed whole")
        linted = one_code_per_line(linted, attrgetter("finding"), partial(settings.reports, path=path))
        wanted = [each for each in linted if not each.suppressed and each.finding.fingerprint not in accepted]
        fixes = [each.diagnostic.fix for each in wanted if settings.reports(each.finding.code, path)]
        fixed = rewrite(data, [fix for fix in fixes if fix and (fix.safe or unsafe)])
        if fixed == data:
            return data
        data = fixed
    raise NotRewritable("its fixes do not settle")
