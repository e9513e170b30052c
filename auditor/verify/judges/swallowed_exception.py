from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.system.paths import shown_data
from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import (
    live_tracer,
    over_checked_batches,
    watched,
)
from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import Recording
from loadaudit.auditor.verify.sources import Swallowing
from loadaudit.runtime.events.code import ErrorHandled, FutureDropped
from loadaudit.runtime.origins import USER, users_of

_SIGNALS = {
    "StopIteration", "StopAsyncIteration", "GeneratorExit", "ImportError", "EOFError", "Empty", "Full", "TimeoutError",
    "BlockingIOError", "InterruptedError", "FileExistsError", "CancelledError", "KeyboardInterrupt", "SystemExit",
}  # fmt: skip
_ENDLESS = 512


@check("swallowed-exception", uses=["Errors", "Futures"], needs=[watched, live_tracer], concludes=over_checked_batches)
def swallowed_exception(recording: Recording) -> Iterator[Observation]:
    yield from _failed_futures(recording)
    groups: dict[tuple[str, tuple[int, ...], str], list[ErrorHandled]] = defaultdict(list)
    for event in recording.of(ErrorHandled):
        groups[event.path, tuple(event.lines), event.bases[0]].append(event)
    for (path, lines, kind), events in groups.items():
        first, count = events[0], sum(each.count for each in events)
        stack, raised = first.stack, first.raised
        if not stack or (kind == "StopIteration" and count < _ENDLESS):
            continue
        is_users, from_user = stack[0].origin == USER, any(frame.origin == USER for frame in raised)
        is_signal = bool(_SIGNALS.intersection(first.bases))
        loading = any(each.loading for each in events)
        if not is_users and (
            is_signal or not loading or not (from_user or first.inert_callback or _continues(recording, path, lines))
        ):
            continue
        handler = recording.sources.swallowing_at(path, list(lines))
        handler_lines = [handler.line] if handler else []
        evidence = f"{kind} swallowed {counted(count, 'time')} in {recording.where(each.pid for each in events)}"
        yield Observation(
            "errors here are swallowed, so samples are dropped or replaced without a word",
            [*(stack[0]._replace(line=line) for line in (handler_lines or lines)), *stack[1:]],
            [evidence + (f'; first: "{first.message}"' if first.message else "") + _sample(first)],
            only_confirms=is_signal
            or not loading
            or not (handler and _loses_samples(handler, first, is_users or from_user)),
            related=[(frame, "the error is raised here") for frame in users_first(raised)[:1]],
            loader=first.reader.loader,
            measure=kind,
        )


def _sample(event: ErrorHandled) -> str:
    index = [] if event.index is None else [f"index {event.index}"]
    names = [*index, *([shown_data(event.file)] if event.file else [])]
    return f" ({', '.join(names)})" if names else ""


def _failed_futures(recording: Recording) -> Iterator[Observation]:
    for event in recording.of(FutureDropped):
        if event.error.type not in _SIGNALS and users_of((*event.passed_over[:1], *event.error.stack)):
            yield Observation(
                "futures that failed are passed over, so samples are dropped without a word",
                users_first([*event.passed_over, *event.error.stack]),
                [f"{counted(event.count, 'future')} failed; first: {event.error.last_line}"],
                remedy="call `result()` on every future, or log and count those that failed",
                related=[(frame, "the error is raised here") for frame in users_first(event.error.stack)[:1]],
                loader=event.reader.loader,
            )


def _continues(recording: Recording, path: str, lines: tuple[int, ...]) -> bool:
    return any(recording.sources.line(path, line).strip().startswith("continue") for line in lines)


def _loses_samples(handler: Swallowing, event: ErrorHandled, involves_user: bool) -> bool:
    if event.inert_callback and handler.forwards and not handler.reports:
        return handler.skips_sample or involves_user
    if not handler.is_silent or handler.is_harmless:
        return False
    if handler.is_broad:
        return involves_user or handler.skips_sample
    return event.stack[0].origin == USER and (handler.skips_sample or handler.gives_blank)
