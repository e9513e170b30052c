"""The lines that a finding about contents names: the split, the transform and the collator."""

from __future__ import annotations

from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.contents import DatasetDescribed, Tried
from loadaudit.runtime.origins import USER, Frame, users_of


def dataset_places(loader: LoaderRecord) -> list[Frame]:
    """Where its dataset was made, and then the loader."""
    made = next((users_of(each.made) for each in loader.of(DatasetDescribed)), ())
    return [*made, *users_first(loader.made)]


def own_lines(loader: LoaderRecord, other: LoaderRecord) -> list[Frame]:
    """The user's lines that make its samples, and not those of the other loader."""
    theirs = {line for each in other.of(Tried) for line in each.lines}
    ours = [line for each in loader.of(Tried)[:1] for line in each.lines]
    return [line for line in ours if line not in theirs] if theirs else []


def collator_places(loader: LoaderRecord) -> list[Frame]:
    """A collator of the user's own, and then the loader."""
    collators = [each.collator for each in loader.of(DatasetDescribed)[:1]]
    return [*(each for each in collators if each and each.origin == USER), *users_first(loader.made)]
