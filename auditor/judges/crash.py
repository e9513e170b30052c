from __future__ import annotations

import signal
from collections.abc import Iterator

from loadaudit.auditor.judges.check import Harm, Skipped, check, users_first
from loadaudit.auditor.judges.hang import thread_stacks
from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.verify.recording import Recording, Stage, frames
from loadaudit.runtime.origins import Frame, telling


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
    for error in [each for each in stage.of("raised") if not each["in_step"]][-1:]:
        died = "DataLoader worker" in error["text"] and (
            "killed by signal" in error["text"] or "exited unexpectedly" in error["text"]
        )
        message = "a worker process died" if died else f"the loader raised `{error['type']}`"
        places = [*(last_words if died else ()), *users_first(frames(error["stack"]))]
        summary = error["text"].strip().splitlines()[-1]
        remedy = "look for native code that crashes, or for memory running out" if died else None
        yield Harm(
            message,
            places or run.made_at(),
            [f"{after}: {summary}", *([] if died else [_short(error["text"])])],
            remedy=remedy,
        )
        return
    code = stage.exit_code or 0
    how = (
        f"was killed by {signal.Signals(-code).name}" if -code in list(signal.Signals) else f"ended with status {code}"
    )
    remedy = (
        "raise an error instead of ending the process"
        if code >= 0
        else "look for native code that crashes, or for memory running out"
    )
    yield Harm(
        "the process died in the middle of loading", last_words or run.made_at(), [f"it {how} {after}"], remedy=remedy
    )


def has_crashed(stage: Stage) -> bool:
    if stage.ran_to_its_end or stage.stalled_for or not stage.of("loader"):
        return False
    if raised := stage.of("raised"):
        # A command may have caught the loader's error, and failed later for a reason of its own.
        return not raised[-1]["in_step"] and (
            stage.name != "command" or raised[-1]["type"] in stage.output or not stage.output
        )
    return stage.name != "command" or stage.ended_in_loader


def _last_words(stage: Stage) -> list[Frame]:
    fatal = [telling(stack) for _, stack in thread_stacks(stage)]
    return users_first(
        next(filter(None, (*fatal, *(frames(each["stack"]) for each in reversed(stage.of("exiting"))))), ())
    )


def _short(traceback: str) -> str:
    lines = [line for line in traceback.strip().splitlines() if line.strip(" ^~")]
    return "\n".join(["the end of the traceback:", *lines[-9:]])
