"""Which static findings an observation confirms."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loadaudit.auditor.catalogue.entries import static_entries
from loadaudit.auditor.check.linting import Linted
from loadaudit.auditor.verify.judges.check import Check, Observation
from loadaudit.auditor.verify.recording import Recording
from loadaudit.rules.lint import Diagnostic
from loadaudit.runtime.origins import USER

# A setter pair is an LA102 too, and a handle that spawned workers cannot get is LA303's other half.
ALSO_CONFIRMS = {"global-state": "LA102", "unpicklable": "LA303"}
# For these, the library's own line is the one to blame, so its file is linted too.
_BLAME_LIBRARIES = ("patch-leak", "swallowed-exception", "worker-info-race")


def foreseen(recording: Recording, check: Check, observation: Observation) -> Iterator[Linted]:
    paths = [frame.path for frame in observation.places if frame.origin == USER]
    paths += [frame.path for frame in observation.places[:1] if check.name in _BLAME_LIBRARIES]
    paths += recording.sources.linted_files if check.name == "stream-leak" else []
    for path in dict.fromkeys(paths):
        for linted in recording.sources.findings_in(path):
            code = linted.finding.code
            confirms = static_entries()[code].check == check.name or code == ALSO_CONFIRMS.get(check.name)
            places = (linted.diagnostic, *linted.others)
            if confirms and any(_is_about(recording, linted, each, observation) for each in places):
                yield linted


def _is_about(recording: Recording, linted: Linted, diagnostic: Diagnostic, observation: Observation) -> bool:
    first, last = diagnostic.statement_lines
    match diagnostic.code:
        case "LA202" | "LA203":
            # Only the handler that took the error, not one that happens to be further up the stack.
            handling = [frame for frame in observation.places if frame.function == observation.places[0].function]
            return any(frame.path == linted.path and first <= frame.line <= last for frame in handling)
        case "LA204":
            return observation.subject == "dead thread" and _names(
                observation, linted.path, first, diagnostic.block_end
            )
        case "LA206":
            # A loop that spins is caught at any of its lines.
            return _names(observation, linted.path, first, diagnostic.block_end)
        case "LA401":
            return re.split(r"\W", observation.subject)[0] == diagnostic.subject and _names(
                observation, linted.path, first, last
            )
        case "LA301" | "LA302" if diagnostic.subject:
            return _drops_the_stream(recording, linted, observation)
    return _names(observation, linted.path, first, last)


def _names(observation: Observation, path: str, first: int, last: int) -> bool:
    return any(frame.path == path and first <= frame.line <= last for frame in observation.places)


def _drops_the_stream(recording: Recording, linted: Linted, observation: Observation) -> bool:
    """The observation names a stream's open, and these findings stand where it is dropped."""
    diagnostic = linted.diagnostic
    # A close that is skipped need never have run; the `yield` before it must have.
    witness = (diagnostic.related[0].line,) * 2 if diagnostic.code == "LA301" else diagnostic.statement_lines
    if not recording.times_run(linted.path, *witness):
        return False
    if diagnostic.subject == "upstream":
        # The open is in the same function, or in one that its loop drives.
        own = recording.sources.scope_at(linted.path, diagnostic.start[0])
        return own is not None and _names(observation, linted.path, own.line, own.last_line)
    # A filter or an eviction is not on the stack of the open. It is blamed unless the open has a finding of its own.
    opened = observation.places[0]
    others = recording.sources.findings_in(opened.path) if opened.origin == USER else []
    return not any(
        each is not linted and _names(observation, opened.path, *each.diagnostic.statement_lines) for each in others
    )
