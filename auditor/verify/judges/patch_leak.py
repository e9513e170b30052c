from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import (
    breaks_and_errors,
    live_tracer,
    watched,
    whole_run,
)
from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import Recording
from loadaudit.runtime.events.code import PatchesCompared
from loadaudit.runtime.origins import USER
from loadaudit.runtime.plan import Pass

_WHEN = {
    "epoch": "after an epoch",
    "break": "after an early break",
    "error": "after an error in the consumer",
    "end": "when the run ends",
    "stop": "while the command runs",
    "crash": "after the loader failed",
    "worker": "in a worker when it ends",
}
LOADING_PACKAGES = ("torch.utils.data", "torch.multiprocessing")


@check("patch-leak", uses=["Patches", Pass.BREAKS], needs=[watched, live_tracer, whole_run], wants=[breaks_and_errors])
def patch_leak(recording: Recording) -> Iterator[Observation]:
    first_seen: dict[str, str] = {}
    for event in sorted(recording.of(PatchesCompared), key=lambda each: each.moment == "worker"):
        for attribute in event.patches:
            first_seen.setdefault(attribute.name, event.moment)
    for event in recording.of(PatchesCompared):
        if event.moment in ("epoch", "break", "error"):
            continue
        for attribute in event.patches:
            name, writers, written = attribute.name, attribute.writers, [*filter(None, [attribute.written])]
            places = users_first([*writers, *written]) if not writers or writers[0].origin == USER else list(writers)
            in_library = bool(places) and places[0].origin != USER
            if not places or (in_library and not name.startswith(LOADING_PACKAGES)):
                continue
            if event.moment == "worker" and first_seen[name] != "worker":
                continue
            afterwards = ", and still after the loader is dropped" if event.moment == "end" != first_seen[name] else ""
            yield Observation(
                f"`{name}` stays replaced, so all later code in the process gets the replacement",
                places,
                [f"{name} is {attribute.value} {_WHEN[first_seen[name]]}{afterwards}"],
                # Mid-run, a patch may still be about to be undone. A new attribute replaces nothing.
                only_confirms=event.moment != "end" or attribute.added,
                subject=name,
                measure=(name, first_seen[name]),
                related=[
                    (frame, "the loader is made here") for frame in users_first(recording.made_at())[:1] if in_library
                ],
            )
