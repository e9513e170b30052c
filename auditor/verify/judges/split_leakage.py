"""LA927: samples that are evaluated on are also trained on."""

from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.answers import Counts, Different, Same, Unknown
from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.model import Outcome, Status
from loadaudit.auditor.verify.contents import splits
from loadaudit.auditor.verify.contents.places import dataset_places
from loadaudit.auditor.verify.contents.splits import Overlap
from loadaudit.auditor.verify.contents.surveys import survey_of
from loadaudit.auditor.verify.contents.unmade import unmade_loaders
from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import SPLITS, whole_run
from loadaudit.auditor.verify.loaders import name_of
from loadaudit.auditor.verify.recording import LoaderRecord, Recording

_EXAMPLES = 3


def _applies(loader: LoaderRecord) -> bool:
    if not loader.trains:
        return splits.may_evaluate(loader)
    return bool(splits.evaluation_loaders(loader.recording) or unmade_loaders(loader))


def _noun(loader: LoaderRecord) -> str:
    return "image" if any(each.has_pictures for each in survey_of(loader).announced) else "sample"


def _concluded(loader: LoaderRecord) -> Outcome:
    """For a training loader, the least that is known of any evaluation."""
    others = splits.evaluation_loaders(loader.recording) if loader.trains else [loader]
    held_out = [each for each in others if splits.holds_out(each)]
    outcomes = [_outcome(each, splits.overlap_of(each)) for each in held_out]
    if not outcomes and loader.trains and (unmade := unmade_loaders(loader)):
        why = f"the command had not come to {unmade[0]}, which makes another loader"
        return Outcome(Status.UNDECIDED, f"{why}; evaluate sooner, or raise --batches")
    if not outcomes:
        return Outcome(Status.NOT_APPLICABLE)
    return min(outcomes, key=lambda each: each.outcome is Status.PASSED)


def _outcome(loader: LoaderRecord, overlap: Overlap) -> Outcome:
    can_scan = not loader.recording.is_scan and overlap.training.facts.family != "function"
    answer, advice = overlap.answer, "; --scan compares them all" if can_scan else ""
    if why := splits.unread(loader):
        return Outcome(Status.UNDECIDED, f"{name_of(loader)}: {why}")
    if not isinstance(answer, Same):
        why = answer.why if isinstance(answer, Unknown) else _describe(loader, overlap)
        return Outcome(Status.UNDECIDED, f"evaluation against training: {why}")
    counts, missed = answer.counts, overlap.not_ruled_out
    evaluated, trained = (
        counted(counts.delivered, "evaluation sample"),
        counted(counts.expected or 0, "training sample"),
    )
    text = f"none of {evaluated} is among {trained}, by {counts.method}"
    if counts.natural:
        text = f"{counts.natural:,} of {evaluated} equal one of {trained}, as twins in the data or chance explain"
    size, is_whole = survey_of(loader).size, survey_of(loader).rows.is_whole and not counts.has_gaps
    if overlap.coverage == 1 and size is not None and (counts.delivered >= size or is_whole):
        return Outcome(Status.PASSED, text)
    if missed is None:
        return Outcome(Status.UNDECIDED, f"{text}, but the training data goes on past those{advice}")
    if missed > tolerances.LEAST_RULED_OUT:
        return Outcome(Status.UNDECIDED, f"{text}, which are too few to rule out a leak{advice}")
    return Outcome(Status.PASSED, f"{text}; that rules out a leak of {_percent(missed)} or more")


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.02 else f"{max(share, 0.001):.1%}"


def _describe(loader: LoaderRecord, overlap: Overlap) -> str:
    counts = overlap.answer.counts
    assert counts
    about = "about " if counts.is_estimate else "at least " if overlap.coverage != 1 else ""
    what = "are also in training" if counts.method != "token spans" else "are in large part also in training"
    text = f"{about}{counts.repeated or 0:,} of {counted(counts.delivered, 'evaluation ' + _noun(loader))} {what}"
    return text + (" after the restart" if overlap.is_after_restart else "")


def _evidence(counts: Counts, overlap: Overlap) -> Iterator[str]:
    extent = (
        "" if overlap.coverage == 1 else f", against {counted(counts.expected or 0, 'training sample')} that were read"
    )
    yield f"by {counts.method}{extent}"
    for evaluated, trained in counts.pairs[:_EXAMPLES]:
        is_same = evaluated.name == trained.name and counts.method in ("sampler indices", "file names")
        yield f"{evaluated.name} is in both" if is_same else f"{evaluated.name} is {trained.name} of training"


@check("split-leakage", uses=SPLITS, needs=[whole_run], applies=_applies, concludes=_concluded)
def split_leakage(recording: Recording) -> Iterator[Observation]:
    evaluation = splits.evaluation_loaders(recording)
    has_true_split = any(map(splits.holds_out, evaluation)) or bool(recording.never_ran)
    for loader in evaluation:
        overlap = splits.overlap_of(loader)
        if not isinstance(overlap.answer, Different) or (
            overlap.is_everything and splits.is_presumed(loader) and has_true_split
        ):
            continue
        described = _describe(loader, overlap)
        evidence = [described, *_evidence(overlap.answer.counts, overlap)]
        places, related = dataset_places(loader), [(dataset_places(overlap.training)[0], "the training data")]
        if overlap.is_everything and (has_true_split or splits.is_presumed(loader)):
            message, remedy = "this evaluates on the training set", "report only the score of the held-out set"
            yield Observation(message, places, evidence, "note", remedy, subject="all", loader=loader.key)
            continue
        yield Observation(
            "samples that are evaluated on are also trained on, so the score is too good",
            places,
            evidence,
            severity=splits.severity_for(loader),
            related=related,
            loader=loader.key,
            other_loader=overlap.training.key,
            summary=described,
        )
