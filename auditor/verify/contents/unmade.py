"""Loaders that a command would have made later, as in a function that evaluates every 500 steps."""

from __future__ import annotations

from loadaudit.auditor.system.paths import shown
from loadaudit.auditor.verify.crossings import line_of, program_of
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.rules.tuning.ahead import loaders_ahead
from loadaudit.runtime.events.run import Finished, LoaderMade, LoaderStarted
from loadaudit.runtime.events.state import LoopEntered


def unmade_loaders(training: LoaderRecord) -> list[str]:
    """The places of their calls."""
    return training.derived(_find)


def _find(training: LoaderRecord) -> list[str]:
    recording = training.recording
    if not (recording.is_command and recording.of(Finished)) or recording.probed.plan.loader:
        return []
    stacks = [each.made for each in recording.of(LoaderMade)] + [each.made for each in recording.of(LoaderStarted)]
    made = {line_of(frame) for stack in stacks for frame in stack}
    running = {line_of(frame) for each in training.of(LoopEntered) for frame in each.stack}
    return [f"{shown(path)}:{line}" for path, line in loaders_ahead(program_of(training), running, made)]
