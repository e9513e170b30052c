from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import (
    live_tracer,
    watched,
    whole_run,
)
from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import Recording
from loadaudit.runtime.events.code import SettingChanged

_LOADER_SETTINGS = ("start method", "sharing strategy", "pickler table")


@check("global-state", uses=["GlobalState"], needs=[watched, live_tracer, whole_run])
def global_state(recording: Recording) -> Iterator[Observation]:
    for event in (each for each in recording.of(SettingChanged) if each.pid in recording.probed.consumers):
        name = event.name
        for setter in event.setters:
            by_script = recording.is_command and not (setter.by_loader or setter.on_import)
            places = users_first(setter.stack)
            cause = f"importing {setter.library}" if setter.library else "this"
            if places and (name in _LOADER_SETTINGS or event.moment == "end" or setter.on_import):
                yield Observation(
                    f"{cause} changes the {name} of the whole process",
                    places,
                    [f"{name}: {event.before} before, {event.after} afterwards"],
                    severity="note" if setter.library else None,
                    only_confirms=by_script or (name not in _LOADER_SETTINGS and not setter.by_loader),
                    subject=name,
                    measure=name,
                )
