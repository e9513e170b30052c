"""From the readers of a scan to the causes of its bad samples."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from loadaudit.auditor.report.model import BadSample, Cause, Scan
from loadaudit.auditor.system.paths import shown_data
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.scan import ScanEnded, Scanned, ScanStarted
from loadaudit.runtime.origins import Stack
from loadaudit.runtime.scan.reader import LISTED

_USUAL = 0.9
_SIGNALS = ("StopIteration", "GeneratorExit", "ImportError", "ModuleNotFoundError", "EOFError", "Empty")


class Found(NamedTuple):
    cause: Cause
    stack: Stack = ()
    error: str = ""


def samples_read(loader: LoaderRecord) -> int:
    if ended := loader.of(ScanEnded):
        return sum(each.read for each in ended)
    return sum(
        each.first + loader.recording.probed.batches - each.counted_before for each in loader.of(ScanStarted)[-1:]
    )


def scan_of(loader: LoaderRecord) -> Scan | None:
    if not (started := loader.of(ScanStarted)):
        return None
    return Scan(samples_read(loader), started[0].size, [each.cause for each in causes_of(loader)])


def causes_of(loader: LoaderRecord) -> list[Found]:
    groups: dict[object, list[Scanned]] = defaultdict(list)
    for event in loader.of(Scanned):
        groups[event.kind, (event.error, event.stack[:1]) if event.error else (event.what, *event.parts)].append(event)
    causes = [(_cause(events), events[0]) for events in groups.values()]
    causes.sort(key=lambda pair: [each.index for each in pair[0].samples[:1]])
    found = list(_odd_forms(causes, "structure", set()))
    found += _odd_forms(causes, "shape", {sample.index for each in found for sample in each.cause.samples})
    for cause, first in causes:
        if cause.kind == "swallowed":
            found += _swallowed(loader, cause, first)
        elif cause.kind not in ("structure", "shape"):
            found.append(Found(cause, first.stack, first.error))
    return sorted(found, key=lambda each: (each.cause.kind == "shape", [one.index for one in each.cause.samples[:1]]))


def _cause(events: list[Scanned]) -> Cause:
    samples = sorted(each for event in events for each in event.samples)[:LISTED]
    listed = [BadSample(each.position, shown_data(os.path.abspath(each.file)) if each.file else "") for each in samples]
    first = min(events, key=lambda event: min(event.samples, default=(float("inf"),)))
    return Cause(first.kind, first.what, sum(each.count for each in events), listed)


def _odd_forms(causes: list[tuple[Cause, Scanned]], kind: str, known: set[int]) -> Iterator[Found]:
    forms = [(cause, event) for cause, event in causes if cause.kind == kind]
    if not forms:
        return
    usual, usual_event = max(forms, key=lambda pair: pair[0].count)
    if not usual_event.parts or usual.count < _USUAL * sum(cause.count for cause, _ in forms):
        return
    for cause, event in forms:
        if cause is not usual and not all(each.index in known for each in cause.samples):
            yield Found(replace(cause, what=_difference(event.parts, usual_event.parts)))


def _swallowed(loader: LoaderRecord, cause: Cause, event: Scanned) -> Iterator[Found]:
    stack = event.stack
    handler = loader.recording.sources.swallowing_at(stack[0].path, event.handler_lines)
    if handler is None or handler.is_harmless or event.error in _SIGNALS:
        return
    if handler.is_broad or handler.skips_sample or handler.gives_blank:
        yield Found(cause, (stack[0]._replace(line=handler.line), *stack[1:]), event.error)


def _difference(own: list[str], usual: list[str]) -> str:
    has, lacks = [each for each in own if each not in usual], [each for each in usual if each not in own]
    return f"{', '.join(has[:4]) or 'less'}, where the rest have {', '.join(lacks[:4]) or 'no such part'}"
