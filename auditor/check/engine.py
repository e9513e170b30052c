"""Lint many files: from the cache where it can, on every core where that pays."""

from __future__ import annotations

import gc
import os
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from loadaudit.auditor.check.cache import Cache
from loadaudit.auditor.check.causes import Entry, Share, by_cause, joined
from loadaudit.auditor.check.selection import one_code_per_line
from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.report.model import Finding, NotChecked, Related, Report
from loadaudit.auditor.system.machine import core_count
from loadaudit.auditor.system.paths import fingerprint, shown

if TYPE_CHECKING:
    from loadaudit.rules.model.project import Project

Job = tuple[str, tuple[tuple[str, ...], tuple[str, ...]]]
"""A file, with its guarded packages and extra openers."""
Outcome = tuple[Job, dict[str, str] | None, list[Any]]
"""A job, the answers that its result rests on, and its findings as data."""

# Each process reads again what its files import, so a small share is not worth one.
_BYTES_PER_PROCESS = 2_500_000
_MAX_BATCH = 1000


def check_files(paths: Sequence[str], settings: SettingsFinder, use_cache: bool) -> Report:
    store = Cache() if use_cache else None
    jobs = [(path, (settings.for_file(path).guarded_packages, settings.for_file(path).openers)) for path in paths]
    results: dict[Job, Any] = {job: store.get(*job) if store else None for job in jobs}
    for job, answers, result in _run([job for job in jobs if results[job] is None]):
        results[job] = result
        if store and answers is not None:
            store.put(*job, answers, result)
    report = Report(command="check", files_checked=len(paths))
    reported: list[Entry] = []
    for (path, _), result in results.items():
        is_selected = partial(settings.for_file(path).reports, path=path)
        found = [_from_data(*each) for each in result]
        for entry in one_code_per_line(found, attrgetter("finding"), is_selected) if found else ():
            finding = entry.finding
            if finding.code == "LA001" and (entry.suppressed or not is_selected(finding.code)):
                report.not_checked.append(NotChecked("lint", f"{finding.path}: {finding.message}"))
            elif is_selected(finding.code):
                reported.append(entry)
            else:
                report.suppressed += entry.suppressed
    for positions in by_cause(reported):
        group = [reported[position] for position in positions]
        if group[0].suppressed:
            report.suppressed += 1
        else:
            report.findings.append(joined(group))
    return report


def _run(jobs: list[Job]) -> Iterator[Outcome]:
    size = sum(os.path.getsize(path) for path, _ in jobs if os.path.exists(path))
    processes = min(core_count(), len(jobs), size // _BYTES_PER_PROCESS, 60)
    _project.cache_clear()
    if processes > 1:
        yield from _in_pool(jobs, processes)
    else:
        for start in range(0, len(jobs), _MAX_BATCH):
            yield from _lint_batch(jobs[start : start + _MAX_BATCH])


def _in_pool(jobs: list[Job], processes: int) -> Iterator[Outcome]:
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    import loadaudit.auditor.check.linting  # noqa: F401 - once, before the fork

    # Neighbours go together, because they read the same other files.
    step = min(-(-len(jobs) // (processes * 2)), _MAX_BATCH)
    batches = [jobs[start : start + step] for start in range(0, len(jobs), step)]
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    unfinished: list[list[Job]] = []
    pool = ProcessPoolExecutor(processes, context)
    try:
        pending = deque((batch, pool.submit(_lint_batch, batch)) for batch in batches)
        while pending:
            batch, future = pending.popleft()  # A future that is kept would keep its results.
            try:
                yield from future.result()
            except BrokenProcessPool:
                unfinished.append(batch)
    finally:
        pool.shutdown(cancel_futures=True)
    for batch in unfinished:
        if len(jobs) > 1:
            yield from _in_pool(batch, 1)
        else:
            yield jobs[0], None, [_failed(jobs[0][0], "the process that analysed it died")]


@cache
def _project() -> Project:
    from loadaudit.rules.model.project import Project

    return Project()


def _lint_batch(jobs: list[Job]) -> list[Outcome]:
    from loadaudit.rules.syntax.limits import on_deep_stack

    # Syntax trees are millions of small objects. Scanning them for cycles took half of a run's time.
    gc.disable()
    try:
        return on_deep_stack(lambda: [_lint_one(job) for job in jobs])
    finally:
        gc.freeze()
        gc.enable()


def _lint_one(job: Job) -> Outcome:
    from loadaudit.auditor.check.linting import lint_file
    from loadaudit.rules.model.project import Options

    project = _project()
    try:
        linted = lint_file(project, job[0], Options(*job[1]))
    except Exception as error:
        return job, None, [_failed(job[0], f"loadaudit failed on it ({error!r})")]
    answers = {question: project.files.answer(question) for question in project.files.asked}
    cacheable = not any(each.finding.code == "LA001" for each in linted)
    return job, answers if cacheable else None, [_as_data(each) for each in linted]


def _failed(path: str, reason: str) -> list[Any]:
    finding = Finding("LA001", "not-analysed", "error", shown(path), 1, 1, f"not analysed: {reason}")
    finding.fingerprint, finding.remedy = fingerprint("LA001", path, ""), "please report this, and exclude the file"
    return _as_data(Entry(finding, suppressed=False, share=None))


def _as_data(entry: Entry) -> list[Any]:
    fields = dict(vars(entry.finding), related=[vars(each) for each in entry.finding.related])
    del fields["from_check"]
    return [fields, entry.suppressed, entry.share]


def _from_data(data: dict[str, Any], suppressed: bool, share: Sequence[str] | None) -> Entry:
    fields: dict[str, Any] = dict(data, related=[Related(**each) for each in data["related"]])
    return Entry(Finding(**fields, from_check=True), suppressed, Share(*share) if share else None)
