"""Test an edit before it is written: lint it, run it once, and see that the tuned loader alone has changed."""

from __future__ import annotations

import difflib
import os
from collections import Counter
from collections.abc import Sequence

from loadaudit.auditor.check.fixing import Fixed
from loadaudit.auditor.check.linting import lint_file
from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.system.paths import shown
from loadaudit.auditor.tune.subject import Settings
from loadaudit.auditor.verify.run import Run
from loadaudit.rules.engine.rewrite import NotRewritable
from loadaudit.rules.model.files import Files
from loadaudit.rules.model.project import Options, Project
from loadaudit.runtime.events.run import LoaderStarted
from loadaudit.runtime.events.state import LoaderConfigured
from loadaudit.runtime.origins import Stack, owners_of

Place = tuple[tuple[str, int], ...]


def require_unchanged(paths: Sequence[str], since: float) -> None:
    """`since` is by the wall clock. What was measured is the program as it was then."""
    for path in paths:
        if not os.path.exists(path) or os.stat(path).st_ctime > since:
            raise NotRewritable(f"{shown(path)} has changed since the first run began")


def require_no_new_finding(edits: Sequence[Fixed], paths: Sequence[str], settings: SettingsFinder) -> None:
    """Use it inside `on_deep_stack`. A finding may lie in another of the `paths` than the edit does."""
    drafts = {each.path: each.after for each in edits}
    projects = Project(), Project(Files(drafts))
    for path in dict.fromkeys([*drafts, *paths]):
        own = settings.for_file(path)
        before, after = (lint_file(each, path, Options(own.guarded_packages, own.openers)) for each in projects)
        known = Counter((each.finding.code, each.finding.message) for each in before)
        for linted in after:
            finding = linted.finding
            known[finding.code, finding.message] -= 1
            is_reported = not linted.suppressed and own.reports(finding.code, path)
            if known[finding.code, finding.message] < 0 and is_reported:
                raise Refusal(f"it would bring {finding.code} at {finding.path}:{finding.line}: {finding.message}")


def place_after(edits: Sequence[Fixed], made: Stack) -> Place:
    """Where the loader that those lines make is made once the edits have moved them."""
    by_path = {each.path: each for each in edits}
    return tuple((frame.path, _moved(by_path.get(frame.path), frame.line)) for frame in owners_of(made))


def _moved(edit: Fixed | None, line: int) -> int:
    if edit is None:
        return line
    matcher = difflib.SequenceMatcher(None, edit.before.splitlines(), edit.after.splitlines(), autojunk=False)
    for _, first, end, new_first, _ in matcher.get_opcodes():
        if first < line <= end:
            return new_first + line - first
    return line


def require_only_the_tuned_changed(
    before: Run, after: Run, edits: Sequence[Fixed], made: Stack, wanted: Settings
) -> None:
    """`wanted` are all four settings of the tuned loader."""
    tuned, known = place_after(edits, made), _configured(before)
    earlier: dict[Place, list[Settings]] = {}
    for each in known:
        earlier.setdefault(place_after(edits, each.made), []).append(each.settings)
    now = _configured(after)
    own = [each for each in now if place_after([], each.made) == tuned]
    if not own or any(each.settings != wanted for each in own):
        raise Refusal("the edited script does not give the loader these settings")
    for each in now:
        place = place_after([], each.made)
        if place != tuned and place in earlier and each.settings not in earlier[place]:
            raise Refusal(f"it would change the loader of {shown(place[0][0])}:{place[0][1]} too")
    first_read = min(each.time for each in after.of(LoaderStarted) if each.is_wanted)
    if len({each.dataset_id for each in own if each.time < first_read and each.pid == own[0].pid}) > 1:
        raise Refusal(f"{shown(tuned[0][0])}:{tuned[0][1]} makes other loaders too")


def _configured(run: Run) -> list[LoaderConfigured]:
    return [each for each in run.of(LoaderConfigured) if each.made]
