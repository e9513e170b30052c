"""LA929: evaluation's inputs change from one pass to the next."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from loadaudit.auditor.ledger import tolerances
from loadaudit.auditor.ledger.answers import Same, Unknown
from loadaudit.auditor.ledger.compare import compare
from loadaudit.auditor.ledger.identity import FIELD_KINDS, Identity, recurrence
from loadaudit.auditor.ledger.terms import Aspect
from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.model import Outcome, Status
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.contents import splits
from loadaudit.auditor.verify.contents.places import dataset_places
from loadaudit.auditor.verify.contents.profiles import field_name, profiles_of
from loadaudit.auditor.verify.judges.check import Observation, check, each_loader
from loadaudit.auditor.verify.judges.evidence import SPLITS, watched
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.contents import Form, Tried
from loadaudit.runtime.origins import Stack


class _Changes(NamedTuple):
    rows: int
    changed: dict[str, int]
    """How many rows of each field differ between two reads."""
    inputs: list[str]
    """The fields that are images or other measurements."""


def _is_input(form: Form, dtype: str) -> bool:
    return form is Form.IMAGE or (form is Form.ARRAY and "float" in dtype)


def _changes(loader: LoaderRecord) -> _Changes | Unknown:
    for tried in (each for each in loader.of(Tried) if each.fields):
        inputs = [each.name for each in tried.fields if _is_input(each.form, each.dtype)]
        return _Changes(tried.rows, {each.name: each.changed_rows for each in tried.fields}, inputs)
    inputs = [path for path, each in profiles_of(loader).items() if _is_input(each.form, each.dtype)]
    controls = accounts_of(loader).alone.terms.controls
    for first, second in controls:
        if (first.is_whole and second.is_whole) or isinstance(compare(first, second, Aspect.ORDER), Same):
            fields = [
                name for name, each in first.columns.items() if each.kind in FIELD_KINDS and name in second.columns
            ]
            shares = {name: recurrence(Identity("contents", (name,), False, False), (first, second)) for name in fields}
            rows = min(first.rows, second.rows)
            # Each read's first sample is drawn before its generators are seeded anew, and a last batch may be dropped.
            changed = {
                name: round(rows * (1 - share))
                for name, share in shares.items()
                if share is not None and share < tolerances.EXACT
            }
            return _Changes(rows, changed, [name for name in inputs if name in fields])
    if any(each.rows and not each.draws for each in loader.of(Tried)):
        return _Changes(0, {}, inputs)
    return Unknown("no second read of the same samples could be compared with the first")


def _draws_of_training(loader: LoaderRecord) -> list[Stack]:
    """Where it draws random numbers in a function in which training draws too."""
    trained = (
        stack[0]
        for other in splits.training_loaders(loader.recording)
        for each in other.of(Tried)
        for stack in each.draws
    )
    functions = {(frame.path, frame.function) for frame in trained}
    return [
        stack for each in loader.of(Tried) for stack in each.draws if (stack[0].path, stack[0].function) in functions
    ]


def _concluded(loader: LoaderRecord) -> Outcome:
    if why := splits.unread(loader):
        return Outcome(Status.UNDECIDED, why)
    changes = _changes(loader)
    if not isinstance(changes, Unknown):
        rows = counted(changes.rows, "sample")
        return Outcome(
            Status.PASSED, f"{rows} are the same in each read" if changes.rows else "it draws no random numbers"
        )
    if not any(_is_input(each.form, each.dtype) for each in profiles_of(loader).values()):
        return Outcome(Status.NOT_APPLICABLE)
    return Outcome(Status.UNDECIDED, changes.why)


@check("random-evaluation", uses=SPLITS, needs=[watched], applies=splits.holds_out, concludes=_concluded)
@each_loader
def random_evaluation(loader: LoaderRecord) -> Iterator[Observation]:
    changes = _changes(loader) if splits.holds_out(loader) else None
    if not isinstance(changes, _Changes) or not any(changes.changed.values()):
        return
    name = max(changes.changed, key=lambda each: (changes.changed[each] > 0, each in changes.inputs))
    summary = (
        f"`{field_name(name)}` differs between reads in {changes.changed[name]:,} of {counted(changes.rows, 'sample')}"
    )
    shared = _draws_of_training(loader)
    draws = shared or [stack for each in loader.of(Tried) for stack in each.draws]
    related = [(stack[0], "this draws the random numbers") for stack in draws[:1]]
    # Masking changes only tokens, and sampled negatives or added noise leave the sample itself as it is.
    if shared and changes.inputs and all(changes.changed.get(each) for each in changes.inputs):
        message = "evaluation runs training's random transforms, so its score is worse and changes from pass to pass"
        yield Observation(
            message, dataset_places(loader), [summary], splits.severity_for(loader), related=related, summary=summary
        )
    else:
        message = "evaluation has randomness of its own, so its score changes from pass to pass"
        remedy = "if scores are to be compared closely, seed it by the index of the sample"
        yield Observation(message, dataset_places(loader), [summary], "note", remedy, related=related, summary=summary)
