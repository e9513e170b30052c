"""The part of LA920 that is about a command: its own resume does not go on where its checkpoint stopped."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from loadaudit.auditor.ledger.answers import Different, Pattern, Same, Unknown
from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.model import Outcome, Status
from loadaudit.auditor.system.paths import shown_data
from loadaudit.auditor.verify.accounts.restarts import Restart, restart_of
from loadaudit.auditor.verify.accounts.saved_step import trainer_of
from loadaudit.auditor.verify.judges.check import Observation
from loadaudit.auditor.verify.judges.crash import short_traceback, summary_of
from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.runtime.events.restart import CheckpointRead, CheckpointWritten, TrainerSeen
from loadaudit.runtime.events.run import Exited, Raised
from loadaudit.runtime.origins import Frame, blamable, printed_frames

NOT_REHEARSED = "it writes checkpoints: pass --resume, or --resume-with COMMAND, to kill it and start it again"
_SAVES = re.compile(rb"\b(torch\.save|save_(checkpoint|state|pretrained|file|model)|async_save|dcp\.save)\(")
_SAVE_POSITION = (
    "save the epoch and the number of samples trained on in it; on resume, shuffle by that epoch and skip that many"
)


def writes_checkpoints(recording: Recording) -> bool:
    """Most commands are ended before their first."""
    if recording.probed.has(CheckpointWritten) or any(each.saves for each in recording.of(TrainerSeen)):
        return True
    return any(_SAVES.search(Path(path).read_bytes()) for path in recording.sources.user_files if os.path.isfile(path))


def concluded(loader: LoaderRecord) -> Outcome:
    restart = restart_of(loader)
    if isinstance(restart, Unknown):
        return Outcome(Status.UNDECIDED, restart.why)
    answer = restart.rest or restart.next_epoch
    if isinstance(answer, Unknown):
        return Outcome(Status.UNDECIDED, f"{_after(restart)}, {answer.why}")
    parts = []
    if isinstance(restart.rest, Same):
        rows = counted(restart.rest.counts.delivered, "sample")
        if restart.is_drawn:
            parts.append(f"it draws anew, as far as {rows} show")
        elif restart.rest.counts.expected and restart.rest.counts.is_whole:
            parts.append(f"the epoch's other {rows} come once")
        else:
            parts.append(f"it goes on as an unbroken run would, as far as {rows} show")
    if isinstance(restart.next_epoch, Same):
        parts.append(f"the next epoch has {'the order that all have' if restart.has_one_order else 'a new order'}")
    return Outcome(Status.PASSED, f"{_after(restart)}, {', and '.join(parts)}")


def next_epoch_gap(loader: LoaderRecord) -> str | None:
    restart = restart_of(loader)
    if isinstance(restart, Restart) and restart.rest and isinstance(restart.next_epoch, Unknown):
        return f"after the resumed epoch: {restart.next_epoch.why}"
    return None


def observe(loader: LoaderRecord) -> Iterator[Observation]:
    recording = loader.recording
    if recording.restarted and recording.probed.has(CheckpointWritten) and (failure := _failure(loader)):
        yield failure
        return
    restart = restart_of(loader)
    if isinstance(restart, Unknown):
        return
    evidence = [f"{_after(restart)}, {text}" for text in (_describe_rest(restart), _describe_next(restart)) if text]
    if not evidence:
        return
    summary = evidence[0]
    assert recording.restarted
    for read in recording.restarted.of(CheckpointRead)[:1]:
        evidence.append(f"the command was killed, and started again from {shown_data(read.path)}")
    if restart.fits_shuffle_buffer and not isinstance(restart.next_epoch, Different):
        yield lost_buffer(loader.made, evidence)
        return
    message = "after the command's own resume, samples are lost or repeated"
    if not isinstance(restart.rest, Different):
        message = "after the command's own resume, a later epoch is not the one that it would have had"
    yield Observation(message, loader.made, evidence, remedy=_remedy(loader, restart), summary=summary)


def lost_buffer(places: Sequence[Frame], evidence: Sequence[str]) -> Observation:
    message = "after a resume, the samples that waited in the shuffle buffer are lost"
    remedy = "if that matters, save the buffer too, or shuffle before streaming"
    return Observation(message, places, evidence, severity="note", remedy=remedy, summary=evidence[0])


def _after(restart: Restart) -> str:
    before, after = restart.ranks
    change = f", from {counted(before, 'rank')} to {after}" if before != after else ""
    return f"after step {restart.step:,}{change}"


def _describe_rest(restart: Restart) -> str:
    if not isinstance(restart.rest, Different):
        return ""
    counts = restart.rest.counts
    about = "at least " if counts.is_lower_bound else "about " if counts.is_estimate else ""
    parts = [f"{about}{counted(counts.repeated, 'sample')} are trained on again"] if counts.repeated else []
    if counts.missing and parts:
        parts.append(f"{about}{counts.missing:,} are lost")
    elif counts.missing:
        parts.append(f"{about}{counted(counts.missing, 'sample')} are lost")
    due = f", of {counts.expected:,} due in the rest of the epoch" if counts.expected and counts.is_whole else ""
    return " and ".join(parts) + (due if counts.missing else "")


def _describe_next(restart: Restart) -> str:
    answer = restart.next_epoch
    if not isinstance(answer, Different):
        return ""
    if answer.pattern is Pattern.EARLIER_ORDER:
        return "the next epoch has the order of an earlier one"
    if not answer.counts.missing:
        return "the next epoch is empty"
    return f"the next epoch skips {counted(answer.counts.missing, 'sample')} too"


def _remedy(loader: LoaderRecord, restart: Restart) -> str:
    trainer, is_regrouped = trainer_of(loader.recording), len(set(restart.ranks)) > 1
    if not isinstance(restart.rest, Different):
        if isinstance(restart.next_epoch, Different) and restart.next_epoch.pattern is Pattern.MISSING:
            return "apply the saved position once, and start every later epoch from its first batch"
        return "seed each epoch's shuffle with its number, and save that number; or save and restore the RNG state"
    if trainer and trainer.skips_no_data:
        return "leave `ignore_data_skip` off, so that `Trainer` skips the batches that the epoch has had"
    if trainer and trainer.name == "Trainer" and is_regrouped:
        return (
            "`Trainer` skips a number of batches, so keep ranks x `per_device_train_batch_size` x "
            "`gradient_accumulation_steps` as it was, or change them only at the end of an epoch"
        )
    if trainer and trainer.name == "Lightning" and not loader.facts.resumable:
        return (
            "use torchdata's `StatefulDataLoader`, whose position Lightning saves, or let `ModelCheckpoint` save only "
            "at the end of an epoch"
        )
    if restart.shuffle_buffer and restart.rest.counts.missing:
        return "save the shuffle buffer with the stream's position, or shuffle before streaming"
    if restart.is_drawn:
        return "save the RNG state with the checkpoint and restore it, or add the resumed step to the seed"
    if is_regrouped:
        return "save the number of samples that all ranks have trained on, and not the number of steps"
    if not restart.rest.counts.repeated:
        return "save the number of samples that the steps have had: a sampler or a stream runs ahead of them"
    return _SAVE_POSITION


def _failure(loader: LoaderRecord) -> Observation | None:
    assert loader.recording.restarted
    run, step = loader.recording.restarted.probed, loader.recording.of(CheckpointWritten)[-1].step
    when = f"started again after its checkpoint of step {step:,}"
    if run.ran_to_its_end or run.own_fault or loader is not loader.recording.loaders[0]:
        return None
    if run.stalled_for and run.ended_in_loader:
        summary = f"{when}, its loader gave no batch for {run.stalled_for:.0f} s"
        remedy = "resume from a saved position, and not by reading all that came before; or raise --timeout"
        return Observation("the command hangs when it resumes", loader.made, [summary], remedy=remedy, subject="hang")
    if not (run.exit_code or any(each.failure for each in run.of(Exited))):
        return None
    # A launcher prints a traceback of its own after the script's.
    text = next((each for each in run.output.split("Traceback (most recent call last):")[1:]), run.output)
    lines = [re.sub(r"^\[rank\d+\]: ?", "", line) for line in text.strip().splitlines()]
    cause = next((line for line in lines[1:] if re.match(r"[\w.]+(Error|Exception)\b", line)), "")
    lines = lines[: lines.index(cause) + 1] if cause else lines
    stack = blamable(reversed(printed_frames("\n".join(lines))))
    for raised in run.of(Raised)[-1:] if not cause else ():
        cause, stack = summary_of(raised.error), raised.error.stack
    summary = f"{when}, it fails: {cause or f'status {run.exit_code}'}"
    return Observation(
        "the command fails when it resumes",
        users_first([*stack, *loader.made]),
        [summary, short_traceback("\n".join(lines))],
        remedy="make it load what it saves",
        subject="error",
        summary=summary,
    )
