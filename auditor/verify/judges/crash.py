from __future__ import annotations

import re
import signal
from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.verify.judges.check import Harm, Skipped, check, users_first
from loadaudit.auditor.verify.judges.hang import thread_stacks
from loadaudit.auditor.verify.recording import Event, Recording, Stage, frames
from loadaudit.runtime.origins import Frame, telling

_WORKER_DIED = re.compile(r"DataLoader worker \(pid.*(killed by signal|exited unexpectedly).*")
_BROKEN_CONNECTION = ("ConnectionResetError", "ConnectionRefusedError", "EOFError", "FileNotFoundError")
_DEATH_REMEDY = "look for a call that ends the process, native code that crashes, or memory running out"


@check("LA916", "crash", severity="error", remedy="mend the error, or the sample that causes it")
def crash(run: Recording) -> Iterator[Harm | Skipped]:
    """The loader raised, or one of its processes or threads died.

    A process that ends before its work is done has crashed, also with exit status 0.
    """
    stage = next((each for each in reversed(run.stages) if has_crashed(each)), None)
    if stage is None:
        for death in () if run.probed.stalled_for else run.of("thread-died"):
            if not run.is_command or death["pid"] not in run.main_pids:
                message = f"a thread of the loader died of `{death['type']}`, and nothing passed the error on"
                yield Harm(message, users_first(frames(death["stack"])) or run.made_at(), [death["text"]])
        return
    last_words, after = _last_words(stage), f"after {counted(stage.batches, 'batch')}"
    error = next(reversed(stage.of("raised")), None)
    torch_said = _WORKER_DIED.search(error["text"] if error else stage.output)
    # The consumer may first notice a dead worker as a broken connection.
    dying = {*stage.stacks, *(each["pid"] for each in stage.of("exiting"))} - {
        each["pid"] for each in stage.of("loader")
    }
    if torch_said or (error and dying and error["type"] in _BROKEN_CONNECTION):
        said = torch_said[0] if torch_said else "its connection broke"
        yield Harm("a worker process died", last_words or run.made_at(), [f"{after}: {said}"], remedy=_DEATH_REMEDY)
    elif error:
        evidence = [f"{after}: {_summary(error)}", _short(error["text"])]
        yield Harm(
            f"the loader raised `{error['type']}`", users_first(frames(error["stack"])) or run.made_at(), evidence
        )
    else:
        code = stage.exit_code or 0
        is_signal = -code in list(signal.Signals)
        how = f"was killed by {signal.Signals(-code).name}" if is_signal else f"ended with status {code}"
        places = last_words or run.made_at()
        yield Harm("the process died in the middle of loading", places, [f"it {how} {after}"], remedy=_DEATH_REMEDY)


def has_crashed(stage: Stage) -> bool:
    if stage.ran_to_its_end or stage.stalled_for or not stage.of("loader"):
        return False
    raised = stage.of("raised")
    if stage.name != "command":
        return not (raised and raised[-1]["in_step"])
    # A command may have caught the loader's error, and failed later for a reason of its own.
    passed_on = raised and (raised[-1]["type"] in stage.output or not stage.output)
    return bool(passed_on or stage.ended_in_loader or _WORKER_DIED.search(stage.output))


def _last_words(stage: Stage) -> list[Frame]:
    fatal = [telling(stack) for _, stack in thread_stacks(stage)]
    return users_first(
        next(filter(None, (*fatal, *(frames(each["stack"]) for each in reversed(stage.of("exiting"))))), ())
    )


def _summary(error: Event) -> str:
    """A worker's error ends with its original, and a native one with C++ frames."""
    lines: list[str] = error["text"].strip().splitlines()
    return next((line for line in reversed(lines) if line.partition(":")[0].endswith(error["type"])), lines[-1])


def _short(traceback: str) -> str:
    lines = [line for line in traceback.strip().splitlines() if line.strip(" ^~")]
    return "\n".join(["the end of the traceback:", *lines[-9:]])
