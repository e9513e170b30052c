"""LA920: a fresh loader does not go on where the saved one stopped."""

from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.ledger.answers import Different, Pattern, Unknown
from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.model import Outcome, Status
from loadaudit.auditor.verify.accounts.resumes import Resume, resumes_of
from loadaudit.auditor.verify.judges import broken_restart
from loadaudit.auditor.verify.judges.check import Observation, check, each_loader
from loadaudit.auditor.verify.judges.crash import summary_of
from loadaudit.auditor.verify.judges.evidence import whole_run
from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.resume import Checkpoint, NotResumable, Resumed, Uninterrupted
from loadaudit.runtime.origins import USER
from loadaudit.runtime.plan import CHECKPOINTS, LEDGER, STEPS, Pass

_SAVED = {
    Checkpoint.MID_EPOCH: "saved after batch {batch}",
    Checkpoint.LAST_BATCH: "saved at the last batch",
    Checkpoint.AFTER_LOOP: "saved after the loop",
    Checkpoint.EPOCH_TWO: "saved after batch {batch} of epoch two",
    Checkpoint.TWICE: "resumed twice, the second time after batch {batch}",
}


def _applies(loader: LoaderRecord) -> bool:
    recording = loader.recording
    if recording.is_command:
        return loader.leads and (recording.is_rehearsal or broken_restart.writes_checkpoints(recording))
    return loader.is_resumable and not loader.of(NotResumable)


def _is_refused(resumed: Resumed) -> bool:
    """By a library, which checks that a state belongs to its data."""
    stack = resumed.error.stack if resumed.error and resumed.pickles else ()
    return bool(stack) and stack[0].origin != USER


def _was_resumed(loader: LoaderRecord) -> str | None:
    if loader.recording.is_command:
        return None if loader.recording.is_rehearsal else broken_restart.NOT_REHEARSED
    return None if loader.started.can_rebuild else "resuming needs a fresh loader: verify a factory that makes it"


def _every_checkpoint(loader: LoaderRecord) -> str | None:
    if loader.recording.is_command:
        return broken_restart.next_epoch_gap(loader)
    if loader.facts.length and any(len(each.passes) == 1 for each in loader.of(Uninterrupted)):
        return "checkpoints at the last batch and in epoch two, since an epoch is too long to repeat"
    return None


def _concluded(loader: LoaderRecord) -> Outcome:
    if loader.recording.is_command:
        return broken_restart.concluded(loader)
    if not (resumes := resumes_of(loader)):
        return Outcome(Status.UNDECIDED, "the loader gave too few batches to save a state")
    for each in resumes:
        if error := each.resumed.error:
            why = f"a fresh loader refuses the state; does the factory make new data each time? {summary_of(error)}"
            return Outcome(Status.UNDECIDED, why)
        if isinstance(each.answer, Unknown):
            return Outcome(Status.UNDECIDED, each.answer.why)
    checkpoints = {each.resumed.checkpoint for each in resumes}
    early = "" if Checkpoint.EPOCH_TWO in checkpoints else ", early in the first epoch"
    return Outcome(Status.PASSED, f"from {counted(len(checkpoints), 'checkpoint')}{early}")


@check(
    "broken-resume",
    uses=(LEDGER, "Readers", Pass.RESUME, CHECKPOINTS, STEPS),
    needs=[whole_run, _was_resumed],
    wants=[_every_checkpoint],
    applies=_applies,
    concludes=_concluded,
)
@each_loader
def broken_resume(loader: LoaderRecord) -> Iterator[Observation]:
    if loader.recording.is_rehearsal and loader.trains:
        yield from broken_restart.observe(loader)
    resumes = resumes_of(loader)
    for each in resumes:
        if (error := each.resumed.error) and not _is_refused(each.resumed):
            places = users_first([*error.stack, *each.reference.state_at, *loader.made])
            evidence = [f"{_saved(each)}: {summary_of(error)}"]
            yield Observation("the loader cannot be resumed from its pickled state", places, evidence, subject="error")
            return
    wrong = [each for each in resumes if isinstance(each.answer, Different)]
    if not wrong:
        return
    lines = {each.resumed.checkpoint: f"{_saved(each)}: {_describe(each)}" for each in reversed(wrong)}
    evidence = [lines[checkpoint] for checkpoint in Checkpoint if checkpoint in lines]
    exact = {each.resumed.checkpoint for each in resumes if not isinstance(each.answer, Unknown)} - lines.keys()
    if exact:
        evidence.append(
            f"exact at the other checkpoints: {', '.join(each.value for each in Checkpoint if each in exact)}"
        )
    places = [*wrong[0].reference.state_at[:1], *loader.made]
    if all(map(_fits_the_shuffle_buffer, wrong)):
        yield broken_restart.lost_buffer(places, evidence)
    else:
        yield Observation("after a resume, samples are lost or repeated", places, evidence, summary=evidence[0])


def _fits_the_shuffle_buffer(resume: Resume) -> bool:
    counts = resume.answer.counts
    if counts is None or counts.repeated or not counts.missing or resume.in_next_epoch:
        return False
    times = 2 if resume.resumed.checkpoint is Checkpoint.TWICE else 1
    return counts.missing <= times * resume.readers * resume.reference.shuffle_buffer


def _saved(resume: Resume) -> str:
    return _SAVED[resume.resumed.checkpoint].format(batch=resume.resumed.batch)


def _describe(resume: Resume) -> str:
    answer = resume.answer
    assert isinstance(answer, Different)
    if answer.pattern is Pattern.EARLIER_ORDER:
        return "the next epoch has the order of an earlier one"
    counts = answer.counts
    where = "the next epoch" if resume.in_next_epoch else "the rest of the epoch"
    if not counts.delivered:
        return f"{where} is empty, where {counted(counts.expected or 0, 'sample')} are due"
    due = f", of {counts.expected or 0:,} due in {where}" if counts.is_whole else ""
    return f"{counts.missing or 0:,} lost and {counts.repeated or 0:,} extra{due}"
