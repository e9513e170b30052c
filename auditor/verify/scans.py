"""From the readers of a scan to the causes of its bad samples."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from loadaudit.auditor.report.model import BadSample, Cause
from loadaudit.auditor.system.paths import shown_data
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.scan import Scanned
from loadaudit.runtime.origins import Stack
from loadaudit.runtime.scan.scanner import LISTED

_USUAL = 0.9
_SIGNALS = ("StopIteration", "GeneratorExit", "ImportError", "ModuleNotFoundError", "EOFError", "Empty")


def causes_of(loader: LoaderRecord) -> list[tuple[Cause, Stack]]:
    return list(_causes(loader))


def _causes(loader: LoaderRecord) -> Iterator[tuple[Cause, Stack]]:
    groups: dict[tuple[str, object], list[Scanned]] = defaultdict(list)
    for event in loader.of(Scanned):
        groups[event.kind, (event.what.partition(":")[0], event.stack[:1]) if event.stack else event.what].append(event)
    causes = [(_cause(events), events[0]) for events in groups.values()]
    odd_structure: set[int] = set()
    for cause, first in sorted(causes, key=lambda pair: (pair[0].kind == "shape", pair[0].samples[0].index)):
        stack = first.stack
        if cause.kind in ("structure", "shape"):
            forms = [each for each, _ in causes if each.kind == cause.kind]
            usual = max(forms, key=lambda each: each.count)
            is_known = all(each.index in odd_structure for each in cause.samples)
            if cause is usual or not usual.what or usual.count < _USUAL * sum(e.count for e in forms) or is_known:
                continue
            odd_structure.update(each.index for each in cause.samples)
            cause = Cause(cause.kind, _difference(cause.what, usual.what), cause.count, cause.samples)  # noqa: PLW2901
        elif cause.kind == "swallowed":
            handler = loader.recording.sources.swallowing_at(stack[0].path, first.handler_lines)
            loses = handler and (handler.is_broad or handler.skips_sample or handler.gives_blank)
            if not handler or not loses or handler.is_harmless or cause.what.startswith(_SIGNALS):
                continue
            stack = (stack[0]._replace(line=handler.line), *stack[1:])
        yield cause, stack


def _cause(events: list[Scanned]) -> Cause:
    samples = sorted(each for event in events for each in event.samples)[:LISTED]
    listed = [BadSample(each.position, shown_data(each.file) if each.file else "") for each in samples]
    first = min(events, key=lambda event: min(event.samples, default=(float("inf"),)))
    return Cause(first.kind, first.what, sum(each.count for each in events), listed)


def _difference(own: str, usual: str) -> str:
    ours, theirs = (each.replace(", sample", "\0sample").split("\0") for each in (own, usual))
    has, lacks = [each for each in ours if each not in theirs], [each for each in theirs if each not in ours]
    return f"{', '.join(has[:4]) or 'less'}, where the rest have {', '.join(lacks[:4]) or 'no such part'}"
