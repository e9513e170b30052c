from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.system.paths import shown
from loadaudit.auditor.verify.judges.check import Harm, Skipped, check, users_first
from loadaudit.auditor.verify.recording import Recording, Stage, frames
from loadaudit.runtime.origins import OURS, USER, Frame, printed_frames, telling

_DOING = {"break": " in an early break", "error": " after an error in the consumer", "drop": " while it was dropped"}
_SHOWN_FRAMES = 8


@check("LA915", "hang", severity="error", remedy="see what the stacks wait for; if it is only slow, raise --timeout")
def hang(run: Recording) -> Iterator[Harm | Skipped]:
    """The loader made no progress for `--timeout` seconds.

    It shows the stack of every thread in every process, and the error of any thread that died before.
    """
    stage = next((each for each in reversed(run.stages) if each.stalled_for and each.ended_in_loader), None)
    if stage is None:
        return
    doing = _DOING.get(next((each["doing"] for each in reversed(stage.of("activity"))), ""), "")
    evidence = [
        f"no progress for {max(each.stalled_for for each in run.stages):.0f} s{doing}, "
        f"after {counted(stage.batches, 'batch')}"
    ]
    threads = thread_stacks(stage)
    # A worker's own line says more than the main process's wait for it.
    waiting = [
        telling(stack) for _, stack in sorted(threads, key=lambda each: each[0].startswith(("the main", "rank")))
    ]
    places = next((users_first(stack) for stack in waiting if any(frame.origin == USER for frame in stack)), [])
    message, remedy = "the loader waits here for ever", None
    for death in stage.of("thread-died")[:1]:
        places = [*users_first(frames(death["stack"])), *places]
        message, remedy = (
            "an error here ends a thread unheard, and its consumer waits for ever",
            "put the error on the queue, and raise it in the consumer",
        )
        evidence.append(f"a thread had died: {death['text'].strip().splitlines()[-1]}")
    subject = "dead thread" if stage.of("thread-died") else ""
    alike: dict[tuple[Frame, ...], list[str]] = {}
    for name, stack in sorted(threads, key=lambda each: (all(frame.origin != USER for frame in each[1]), each[0])):
        alike.setdefault(tuple(stack[:_SHOWN_FRAMES]), []).append(name)
    evidence += ["\n".join([f"{'; '.join(names)}:", *map(_line, stack)]) for stack, names in alike.items()]
    yield Harm(
        message, places or next(filter(None, waiting), ()) or run.made_at(), evidence, remedy=remedy, subject=subject
    )


def thread_stacks(stage: Stage) -> list[tuple[str, list[Frame]]]:
    found = []
    for pid, lines in stage.stacks.items():
        dumps = [printed_frames(dump) for dump in "\n".join(lines).split("(most recent call first):")[1:]]
        for number, stack in enumerate(reversed(dumps)):
            inherited = next((index for index, frame in enumerate(stack) if frame.function == "_bootstrap"), len(stack))
            own = [frame for frame in stack[:inherited] if frame.origin != OURS and not frame.path.startswith("<")]
            if own:
                found.append((stage.role(pid) + (f", thread {number}" if number else ""), own))
    return found


def _line(frame: Frame) -> str:
    path = shown(frame.path) if frame.origin == USER else "/".join(frame.path.split("/")[-2:])
    return f"{path}:{frame.line} in {frame.function}"
