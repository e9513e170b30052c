from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.ledger.resuming import Comparison, Difference
from loadaudit.auditor.verify.judges.check import Observation, check, users_first
from loadaudit.auditor.verify.judges.crash import summary_of
from loadaudit.auditor.verify.judges.evidence import whole_run
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.runtime.events.resume import NotResumable, Resumed, Uninterrupted
from loadaudit.runtime.origins import USER

_CUTS = {
    "mid-epoch": "cut after batch {batch}",
    "last-batch": "cut at the last batch",
    "epoch-two": "cut after batch {batch} of epoch two",
    "twice": "resumed twice, the second time after batch {batch}",
}


def _differences(loader: LoaderRecord) -> list[tuple[Uninterrupted, Resumed, Difference]]:
    found = []
    for run in loader.recording.runs:
        for resumed in loader.of(Resumed, run):
            reference, control = (each for each in loader.of(Uninterrupted, run) if each.pid == resumed.pid)
            noise = max(loader.facts.workers or 0, 1) if loader.facts.is_stream else 0
            difference = Difference() if resumed.error else Comparison(reference, control, noise).difference(resumed)
            found.append((reference, resumed, difference))
    return found


def _is_refused(resumed: Resumed) -> bool:
    """By a library, which checks that a state belongs to its data."""
    stack = resumed.error.stack if resumed.error and resumed.pickles else ()
    return bool(stack) and stack[0].origin != USER


def _resumed(loader: LoaderRecord) -> str:
    if not loader.started.can_rebuild:
        return "resuming needs a fresh loader: verify a factory that makes it"
    differences = loader.derived(_differences)
    if not differences:
        return "the loader gave too few batches to cut"
    for refusal in (each.error for _, each, _ in differences if each.error and _is_refused(each)):
        return f"a fresh loader refuses the state; does the factory make new data each time? {summary_of(refusal)}"
    unknown = "its samples differ from run to run, so only their number was compared"
    return "" if all(each.is_known for _, _, each in differences) else unknown


def _every_cut(loader: LoaderRecord) -> str:
    is_long = any(not each.epochs[0].complete for each in loader.of(Uninterrupted))
    return "cuts at the last batch and in epoch two, since an epoch is too long to repeat" if is_long else ""


@check(
    "LA920",
    "broken-resume",
    severity="error",
    remedy="save all that decides the next batch, counted by what was delivered, and use it up when the epoch starts",
    needs=[whole_run, _resumed],
    wants=[_every_cut],
    applies=lambda loader: (
        loader.facts.resumable
        and not loader.of(NotResumable)
        and not (loader.recording.is_command and loader.facts.family == "accelerate")
    ),
)
def broken_resume(recording: Recording) -> Iterator[Observation]:
    """After `state_dict` and `load_state_dict`, samples are lost or repeated.

    The loader is cut mid-epoch, at the last batch, in epoch two, and twice running. Its pickled state goes into a fresh
    loader, which runs one epoch past the cut. Augmentation may differ, and so may what a second uninterrupted run does
    differently. What a library's shuffle buffer loses is a note.
    """
    for loader in recording.loaders:
        differences = loader.derived(_differences)
        for reference, resumed, _ in differences:
            if resumed.error and not _is_refused(resumed):
                evidence = [f"{_cut(resumed)}: {summary_of(resumed.error)}"]
                places = users_first([*resumed.error.stack, *reference.state_at, *loader.made])
                yield Observation(
                    "the loader cannot be resumed from its pickled state", places, evidence, subject="error"
                )
                return
        wrong = [(resumed, each) for _, resumed, each in differences if each.lost or each.repeated]
        if not wrong:
            continue
        written = differences[0][0].state_at
        lines = {resumed.cut: f"{_cut(resumed)}: {_describe(each)}" for resumed, each in reversed(wrong)}
        exact = [cut for cut in _CUTS if cut not in lines and any(each.cut == cut for _, each, _ in differences)]
        evidence = [lines[cut] for cut in _CUTS if cut in lines]
        evidence += [f"exact at the other cuts: {', '.join(exact)}"] if exact else []
        message = "after a resume, samples are lost or repeated"
        if not written and not any(each.repeated for _, each in wrong):
            remedy = (
                "the library's state leaves out what waits in its buffers; if that matters, shuffle before streaming"
            )
            yield Observation("after a resume, samples are lost", loader.made, evidence, severity="note", remedy=remedy)
        else:
            yield Observation(message, [*written[:1], *loader.made], evidence)


def _cut(resumed: Resumed) -> str:
    return _CUTS[resumed.cut].format(batch=resumed.batch)


def _describe(difference: Difference) -> str:
    where = "the next epoch" if difference.in_next_epoch else "the rest of the epoch"
    return f"{difference.lost:,} lost and {difference.repeated:,} extra, of {difference.due:,} due in {where}"
