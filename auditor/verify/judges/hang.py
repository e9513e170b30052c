from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.system.paths import shown
from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import whole_run
from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import Recording
from loadaudit.auditor.verify.run import Run
from loadaudit.runtime.events.code import ThreadDied
from loadaudit.runtime.events.resources import ThreadsLeftBehind
from loadaudit.runtime.events.run import Activity
from loadaudit.runtime.events.samples import EmptyEpochs
from loadaudit.runtime.origins import (
    LIBRARY,
    OURS,
    USER,
    Frame,
    blamable,
    installed_package,
    is_fork_point,
    printed_frames,
    users_of,
)

_DOING = {
    "break": " in an early break",
    "error": " after an error in the consumer",
    "drop": " while it was dropped",
    "resume": " while it was saved and resumed",
}
_SHOWN_FRAMES = 8
_RESTARTS = 16
_WAITS = re.compile(r"\b(sleep|acquire|wait|join|get|put|recv\w*|read\w*|open|flock|select|poll|with)\b")
_WAITS_FOR_A_THREAD = ("threading.py", "queue.py", "futures/_base.py")


@check("hang", uses=["Exits", "Tasks"], needs=[whole_run])
def hang(recording: Recording) -> Iterator[Observation]:
    order = sorted(recording.runs, key=lambda each: each is not recording.probed)
    run = next((each for each in order if each.stalled_for and each.ended_in_loader and not each.is_guess), None)
    if run is None:
        return
    doing = _DOING.get(next((each.doing for each in reversed(run.of(Activity))), ""), "")
    seconds = max(each.stalled_for for each in recording.runs)
    how = "with a core busy" if run.spins else "with no core busy"
    evidence = [f"no progress for {seconds:.0f} s{doing}, after {counted(run.batches, 'batch')}, {how}"]
    threads = thread_stacks(run)
    # A worker's own line says more than the main process's wait for it.
    waiting = [blamable(stack) for pid, _, stack in sorted(threads, key=lambda each: each[0] in run.consumers)]
    places = users_first(next((stack for stack in waiting if users_of(stack)), next(filter(None, waiting), ())))
    observation = Observation(
        "the loader spins here for ever" if run.spins else "the loader waits here for ever", places, evidence
    )
    if run.spins:
        observation = replace(
            observation, remedy="see what keeps this loop from ending; if it is only slow, raise --timeout"
        )
    observation = _with_cause(observation, run, threads)
    observation = _in_native_pool(observation, recording, run, threads) or observation
    alike: dict[tuple[Frame, ...], list[str]] = {}
    for _, name, stack in sorted(threads, key=lambda each: (not users_of(tuple(each[2])), each[1])):
        alike.setdefault(tuple(stack[:_SHOWN_FRAMES]), []).append(name)
    stacks = ["\n".join([f"{'; '.join(names)}:", *map(_line, stack)]) for stack, names in alike.items()]
    yield replace(observation, evidence=[*observation.evidence, *stacks])


def _with_cause(observation: Observation, run: Run, threads: list[tuple[int, str, list[Frame]]]) -> Observation:
    for death in run.of(ThreadDied)[:1]:
        return Observation(
            "an error here ends a thread unheard, and its consumer waits for ever",
            [*users_first(death.error.stack), *observation.places],
            [*observation.evidence, f"a thread had died: {death.error.last_line}"],
            remedy="put the error on the queue, and raise it in the consumer",
            subject="dead thread",
        )
    for empty in (each for each in run.of(EmptyEpochs) if each.count >= _RESTARTS):
        return Observation(
            "this starts an empty loader again and again, and never gets a batch",
            observation.places,
            [*observation.evidence, f"the inner loader ended {empty.count:,} times or more with no batch: {empty.why}"],
            remedy="make the inner loader yield, and raise an error when one pass over it gives nothing",
            related=[(frame, "the empty loader is made here") for frame in empty.made[:1]],
        )
    blocked = {pid for pid, _, stack in threads if stack[0].path.endswith(_WAITS_FOR_A_THREAD) and users_of((*stack,))}
    for lost in (each for each in run.of(ThreadsLeftBehind) if each.pid in blocked and each.started and not run.spins):
        return Observation(
            "a worker waits here for a thread that stayed behind in the main process at the fork",
            observation.places,
            [*observation.evidence, "a fork copies no thread but its own"],
            remedy="start the thread anew in each process, at first use, or start the workers with `spawn`",
            related=[(users_first(stack)[0], "the thread is started here") for stack in lost.started[:2]],
        )
    return observation


def _in_native_pool(
    observation: Observation, recording: Recording, run: Run, threads: list[tuple[int, str, list[Frame]]]
) -> Observation | None:
    """A forked worker stands in a call that is no wait of Python's, and its parent had native threads."""
    bereft = {each.pid for each in run.of(ThreadsLeftBehind) if each.native and each.pid not in run.consumers}
    for pid, _, stack in () if run.spins or observation.subject else threads:
        at = stack[0]
        if pid in bereft and at.origin in (USER, LIBRARY) and not _WAITS.search(recording.sources.line(*at[:2])):
            package = installed_package(at.path)
            return replace(
                observation,
                message=f"a forked worker waits in {package or 'native code'} for a thread pool that it does not have",
                evidence=[*observation.evidence, "the main process had native threads, and a fork copies none of them"],
                remedy='start the workers with `multiprocessing_context="spawn"`',
                places=[*(users_of((*stack,)) or recording.made_at()), *observation.places],
            )
    return None


def thread_stacks(run: Run) -> list[tuple[int, str, list[Frame]]]:
    found = []
    for pid, lines in run.stacks.items():
        dumps = [printed_frames(dump) for dump in "\n".join(lines).split("(most recent call first):")[1:]]
        for number, stack in enumerate(reversed(dumps)):
            inherited = next(
                (index for index, frame in enumerate(stack) if is_fork_point(frame.path, frame.function)), len(stack)
            )
            own = [frame for frame in stack[:inherited] if frame.origin != OURS and not frame.path.startswith("<")]
            if own:
                found.append((pid, run.role(pid) + (f", thread {number}" if number else ""), own))
    return found


def _line(frame: Frame) -> str:
    path = shown(frame.path) if frame.origin == USER else "/".join(frame.path.split("/")[-2:])
    return f"{path}:{frame.line} in {frame.function}"
