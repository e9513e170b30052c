"""LA928: evaluation is prepared otherwise than training."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.model import Outcome, Status
from loadaudit.auditor.verify.contents import splits
from loadaudit.auditor.verify.contents.places import dataset_places, own_lines
from loadaudit.auditor.verify.contents.profiles import Profile, field_name, model_profiles_of, profiles_of
from loadaudit.auditor.verify.contents.surveys import survey_of
from loadaudit.auditor.verify.judges.check import Observation, check, each_loader
from loadaudit.auditor.verify.judges.evidence import SPLITS, watched
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.contents import ClassNames, DatasetDescribed, FoldersSeen, Form

_FEWEST_ROWS = 8
_IMAGE_SCALE, _IMAGE_RANGE = 1.8, 1.5
"""Augmentation gave deviations of 0.88 to 0.94 of training's. Normalising by 0.5 on one side alone gives 2."""
_OTHER_SCALE = 4.0
"""A table or a series may drift, in its level or in its spread. Both must differ so many times."""
_CENTRING = 1.2
"""In deviations. Augmentation moved a mean by 0.39, and leaving out the mean of photographs moves it by 2."""
_SWAP_SHIFT, _SWAP_ERRORS = 0.2, 5.0
"""Red and blue must each move so many deviations, and so many standard errors. In photographs they differ by 0.35."""


class _Pair(NamedTuple):
    name: str
    trained: Profile
    evaluated: Profile


class _Inputs(NamedTuple):
    pairs: list[_Pair]
    are_the_models: bool


def _inputs(loader: LoaderRecord) -> _Inputs:
    """As the model gets them, where it was seen to. The step may prepare a batch itself."""
    training = splits.overlap_of(loader).training
    ours, theirs = model_profiles_of(loader), model_profiles_of(training)
    for model in (each for each in ours if each in theirs):
        if pairs := _paired(theirs[model], ours[model], "argument "):
            return _Inputs(pairs, are_the_models=True)
    return _Inputs(_paired(profiles_of(training), profiles_of(loader), ""), are_the_models=False)


def _paired(trained: dict[str, Profile], evaluated: dict[str, Profile], prefix: str) -> list[_Pair]:
    def inputs(profiles: dict[str, Profile]) -> list[Profile]:
        rich = (each for each in profiles.values() if each.has_figures and each.rows >= _FEWEST_ROWS)
        return [each for each in rich if each.form is Form.IMAGE or (each.form is Form.ARRAY and each.is_float)]

    ours, theirs = inputs(evaluated), {each.path: each for each in inputs(trained)}
    pairs = [(theirs[each.path], each) for each in ours if each.path in theirs]
    # A later field may be a target, as soft labels or boxes are, which training may well encode otherwise.
    pairs = [
        pair
        for number, pair in enumerate(pairs)
        if pair[0].form is pair[1].form and (not number or prefix or pair[0].form is Form.IMAGE)
    ]
    return [_Pair(_name(own.path, prefix), other, own) for other, own in pairs]


def _name(path: str, prefix: str) -> str:
    name = field_name(path)
    return f"the model's {prefix}{name}" if prefix and name[:1].isdigit() else name


def _figures(profile: Profile) -> str:
    return (
        f"mean {profile.mean:.3g} and deviation {profile.deviation:.3g}, from {profile.low:.3g} to {profile.high:.3g}"
    )


def _times(first: float, second: float) -> float:
    return max(first, second) / min(first, second) if min(first, second) > 0 else 1


def _difference(trained: Profile, evaluated: Profile) -> str | None:
    if trained.is_float != evaluated.is_float:
        return f"have the type {evaluated.dtype}, and those of training {trained.dtype}"
    spread = _times(trained.deviation, evaluated.deviation)
    if trained.form is not Form.IMAGE:
        sizes = [math.hypot(each.mean, each.deviation) for each in (trained, evaluated)]
        is_one_way = (sizes[0] > sizes[1]) == (trained.deviation > evaluated.deviation)
        return (
            "have another scale than those of training"
            if is_one_way and min(spread, _times(*sizes)) >= _OTHER_SCALE
            else None
        )
    if spread >= _IMAGE_SCALE and _times(trained.high - trained.low, evaluated.high - evaluated.low) >= _IMAGE_RANGE:
        return "have another scale or normalisation than those of training"
    lower, higher = sorted((trained, evaluated), key=lambda each: each.mean)
    is_centred = lower.low < -lower.deviation and abs(lower.mean) < lower.deviation and higher.low >= 0
    if is_centred and higher.mean - lower.mean > _CENTRING * max(lower.deviation, higher.deviation):
        return "are centred otherwise than those of training"
    return "have red and blue swapped against those of training" if _has_swapped_colours(trained, evaluated) else None


def _has_swapped_colours(trained: Profile, evaluated: Profile) -> bool:
    """Red and blue move by as much in opposite directions, and green stays, whether or not they were normalised."""
    rows = trained.row_means, evaluated.row_means
    if any(each.ndim != 2 or each.shape[1] != 3 or len(each) < 2 * _FEWEST_ROWS for each in rows):
        return False
    red, green, blue = (evaluated.means - trained.means) / trained.deviations.clip(1e-12)
    red, blue = red - green, blue - green  # Less any change of brightness.
    tints = [each[:, 0] - each[:, 2] for each in rows]
    error = math.sqrt(sum(float(each.var()) / len(each) for each in tints))
    is_significant = abs(float(tints[0].mean() - tints[1].mean())) > _SWAP_ERRORS * error
    # Colour jitter and greyscale only weaken a tint. A swap turns it round.
    is_weakened = (
        float(tints[0].mean() * tints[1].mean()) > 0 and abs(tints[0].mean()) > _SWAP_SHIFT * trained.deviation
    )
    is_opposite = red * blue < 0 and min(abs(red), abs(blue)) > max(_SWAP_SHIFT, abs(red + blue))
    return bool(is_significant and is_opposite and not is_weakened)


def _class_tables(loader: LoaderRecord) -> dict[str, ClassNames]:
    """What folders and labels show goes before what the dataset says."""
    if folders := [each.names for each in loader.of(FoldersSeen)]:
        merged = ClassNames("", {}, {})
        for each in folders:
            merged.numbers.update(each.numbers)
            merged.rows.update({name: merged.rows.get(name, 0) + rows for name, rows in each.rows.items()})
        if len(set(merged.numbers.values())) > 1:
            return {"": merged}
    labels = [each for each in profiles_of(loader).values() if each.form is Form.INTEGER and each.has_figures]
    tables = [table for each in loader.of(DatasetDescribed)[:1] for table in each.class_names]
    # Any list of distinct strings looks like one of classes, so it must fit a label.
    fitting = {int(each.high) + 1 for each in labels}
    return {each.holder: each for each in tables if each.holder.startswith("dict") or len(each.numbers) in fitting}


def _renumbered(loader: LoaderRecord) -> Iterator[Observation]:
    training = splits.overlap_of(loader).training
    ours, theirs = _class_tables(loader), _class_tables(training)
    for holder in (each for each in ours if each in theirs):
        own, other = ours[holder], theirs[holder].numbers
        common = [name for name in own.numbers if name in other]
        wrong = [name for name in common if own.numbers[name] != other[name]]
        if wrong and len(common) >= max(2, min(len(own.numbers), len(other)) / 2):
            summary = f"{len(wrong):,} of {counted(len(common), 'class')} have another number than in training"
            evidence = [summary, ", ".join(f"`{name}` is {own.numbers[name]}, not {other[name]}" for name in wrong[:3])]
            if own.rows and survey_of(loader).rows.is_whole:
                evidence.append(
                    f"{sum(own.rows[name] for name in wrong):,} of {counted(sum(own.rows.values()), 'label')} are wrong"
                )
            yield Observation(
                "the classes are numbered otherwise than in training, so the score is against wrong labels",
                dataset_places(loader),
                evidence,
                splits.severity_for(loader),
                remedy="give the evaluation set the training set's table of classes",
                subject="classes",
                summary=summary,
            )
            return


def _agree(ours: dict[str, int], theirs: dict[str, int]) -> bool:
    """Tables with no name in common have not been compared."""
    common = ours.keys() & theirs.keys()
    return bool(common) and all(ours[name] == theirs[name] for name in common)


def _concluded(loader: LoaderRecord) -> Outcome:
    if why := splits.unread(loader):
        return Outcome(Status.UNDECIDED, why)
    training = splits.overlap_of(loader).training
    if pairs := _inputs(loader).pairs:
        ratio = pairs[0].evaluated.deviation / (pairs[0].trained.deviation or 1)
        return Outcome(Status.PASSED, f"{pairs[0].name} has {ratio:.2f} of training's deviation")
    ours, theirs = _class_tables(loader), _class_tables(training)
    if holders := ours.keys() & theirs.keys():
        if not all(_agree(ours[holder].numbers, theirs[holder].numbers) for holder in holders):
            return Outcome(Status.UNDECIDED, "too few of its classes have the names of training's to be compared")
        return Outcome(Status.PASSED, "its names have the numbers that they have in training")
    has_input = [
        any(
            each.form is Form.IMAGE or (each.form is Form.ARRAY and each.is_float) for each in profiles_of(own).values()
        )
        for own in (loader, training)
    ]
    if all(has_input):
        return Outcome(Status.UNDECIDED, "too few of its rows were seen, or its fields are not those of training")
    return Outcome(Status.NOT_APPLICABLE)


@check("split-mismatch", uses=SPLITS, needs=[watched], applies=splits.holds_out, concludes=_concluded)
@each_loader
def split_mismatch(loader: LoaderRecord) -> Iterator[Observation]:
    if not splits.holds_out(loader):
        return
    training, inputs = splits.overlap_of(loader).training, _inputs(loader)
    # A command's step may still prepare the batches of a loader that has not reached it yet.
    is_unsure = loader.recording.is_command and not inputs.are_the_models
    for name, trained, evaluated in inputs.pairs:
        if difference := _difference(trained, evaluated):
            # Numbers from another kind of dataset may be other data, and not the same data prepared otherwise.
            kinds = {each.kind for own in (loader, training) for each in own.of(DatasetDescribed)[:1]}
            may_be_healthy = (is_unsure and _is_prepared_in_step(training)) or (
                trained.form is not Form.IMAGE and len(kinds) > 1
            )
            yield Observation(
                f"evaluation's inputs {difference}",
                [*own_lines(loader, training)[-1:], *dataset_places(loader)],
                [f"{name} in evaluation: {_figures(evaluated)}", f"{name} in training: {_figures(trained)}"],
                "note" if may_be_healthy else splits.severity_for(loader),
                related=[(line, "training's own preparation") for line in own_lines(training, loader)[:1]],
                subject="inputs",
            )
            break
    yield from _renumbered(loader)


def _is_prepared_in_step(training: LoaderRecord) -> bool:
    """Unless the model is seen to get just what the loader gives."""
    given = {each.first.digest for own in model_profiles_of(training).values() for each in own.values()}
    return given.isdisjoint(
        each.first.digest for each in profiles_of(training).values() if each.form in (Form.IMAGE, Form.ARRAY)
    )
