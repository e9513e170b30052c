from __future__ import annotations

import os
import re
import signal
from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.model import Outcome, Status
from loadaudit.auditor.system.paths import shown_data
from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import ENDED_EARLY
from loadaudit.auditor.verify.judges.hang import thread_stacks
from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.auditor.verify.run import Run
from loadaudit.runtime.events.code import Exiting, ThreadDied
from loadaudit.runtime.events.run import FetchFailed, Raised, ReadFailed
from loadaudit.runtime.origins import ErrorText, Frame, blamable

_WORKER_DIED = re.compile(r"DataLoader worker \(pid.*(killed by signal|exited unexpectedly).*")
_BROKEN_CONNECTION = ("ConnectionResetError", "ConnectionRefusedError", "EOFError", "FileNotFoundError")
_DEATH_REMEDY = "look for a call that ends the process, native code that crashes, or memory running out"


def _was_iterated(loader: LoaderRecord) -> str | None:
    for failed in loader.of(ReadFailed):
        return f"the command had not come to it, and it failed when loadaudit read it: {failed.why}"
    return None if any(each.batches or each.ran_to_its_end for each in loader.recording.runs) else ENDED_EARLY


def _concluded(loader: LoaderRecord) -> Outcome:
    return Outcome(Status.PASSED, f"for {counted(loader.delivered, 'batch')}")


@check("crash", uses=["Exits"], needs=[_was_iterated], concludes=_concluded)
def crash(recording: Recording) -> Iterator[Observation]:
    order = sorted(recording.runs, key=lambda each: each is not recording.probed)
    run = next((each for each in order if has_crashed(each) and not each.is_guess), None)
    if run is None:
        for death in () if recording.probed.stalled_for else recording.of(ThreadDied):
            if not recording.is_command or death.pid not in recording.probed.consumers:
                message = f"a thread of the loader died of `{death.error.type}`, and nothing passed the error on"
                yield Observation(
                    message, users_first(death.error.stack), [death.error.text], loader=death.reader.loader
                )
        return
    last_words, after = _last_words(run), f"after {counted(run.batches, 'batch')}"
    raised = run.of(Raised)[0 if run.plan.world > 1 else -1] if run.of(Raised) else None
    after += f", as rank {raised.reader.rank}" if raised and run.plan.world > 1 else ""
    error, whose = (raised.error, raised.reader.loader) if raised else (None, None)
    torch_said = _WORKER_DIED.search(error.text if error else run.output)
    # The consumer may first notice a dead worker as a broken connection.
    dying = {*run.stacks, *(each.pid for each in run.of(Exiting))} - run.consumers
    if torch_said or (error and dying and error.type in _BROKEN_CONNECTION):
        said = torch_said[0] if torch_said else "its connection broke"
        yield Observation("a worker process died", last_words, [f"{after}: {said}"], remedy=_DEATH_REMEDY, loader=whose)
    elif error:
        evidence = [f"{after}: {summary_of(error)}", *_failed_sample(run, error), short_traceback(error.text)]
        yield Observation(f"the loader raised `{error.type}`", users_first(error.stack), evidence, loader=whose)
    else:
        code = run.exit_code or 0
        is_signal = -code in list(signal.Signals)
        how = f"was killed by {signal.Signals(-code).name}" if is_signal else f"ended with status {code}"
        yield Observation(
            "the process died in the middle of loading", last_words, [f"it {how} {after}"], remedy=_DEATH_REMEDY
        )


def _failed_sample(run: Run, error: ErrorText) -> list[str]:
    """Of the fetches that failed so, the first is the one whose batch was due."""
    for failed in run.of(FetchFailed):
        if failed.error == error.type and (failed.index is not None or failed.file):
            index = [] if failed.index is None else [f"index {failed.index}"]
            file = [f"the file {shown_data(os.path.abspath(failed.file))}"] if failed.file else []
            return [f"the sample: {', '.join([*index, *file])}"]
    return []


def has_crashed(run: Run) -> bool:
    if run.ran_to_its_end or run.stalled_for or run.own_fault or not run.consumers:
        return False
    raised = run.of(Raised)
    if not run.plan.is_command:
        return not (raised and raised[-1].in_step)
    # A command may have caught the loader's error, and failed later for a reason of its own.
    passed_on = raised and (raised[-1].error.type in run.output or not run.output)
    return bool(passed_on or run.ended_in_loader or _WORKER_DIED.search(run.output))


def _last_words(run: Run) -> list[Frame]:
    fatal = [blamable(stack) for _, _, stack in thread_stacks(run)]
    return users_first(next(filter(None, (*fatal, *(each.stack for each in reversed(run.of(Exiting))))), ()))


def summary_of(error: ErrorText) -> str:
    """A worker's error ends with its original, and a native one with C++ frames."""
    lines = error.text.strip().splitlines()
    return next((line for line in reversed(lines) if line.partition(":")[0].endswith(error.type)), lines[-1])


def short_traceback(traceback: str) -> str:
    lines = [line for line in traceback.strip().splitlines() if line.strip(" ^~")]
    return "\n".join(["the end of the traceback:", *lines[-9:]])
