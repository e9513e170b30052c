"""LA931: the targets that the loss gets teach too little, or the wrong thing."""

from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.model import Outcome, Status
from loadaudit.auditor.verify.contents.places import collator_places
from loadaudit.auditor.verify.contents.profiles import profiles_of
from loadaudit.auditor.verify.contents.targets import PooledTargets, losses_of
from loadaudit.auditor.verify.judges.check import Observation, check, each_loader
from loadaudit.auditor.verify.judges.evidence import watched
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.contents import DatasetDescribed, Form, LossHidden
from loadaudit.runtime.origins import users_of

_FEWEST_ROWS = 8
_MANY_EMPTY, _FEWEST_EMPTY = 0.1, 4
"""A masked language model left 4% of its rows with no target, and truncation 37%."""
_MUCH_PADDING = 0.02
_MOST_ENDS = 0.5
_SCATTERED = 1.5


def _looks_like_targets(loader: LoaderRecord) -> bool:
    sequences = [each for each in profiles_of(loader).values() if each.form in (Form.TOKENS, Form.TARGETS)]
    return len(sequences) > len({tuple(each.shape) for each in sequences}) or bool(sequences and loader.of(LossHidden))


def _applies(loader: LoaderRecord) -> bool:
    return loader.trains and (bool(losses_of(loader)) or _looks_like_targets(loader))


def _copies_inputs(loss: PooledTargets) -> bool:
    return bool(loss.stack) and loss.shift == 0


def _concluded(loader: LoaderRecord) -> Outcome:
    loss = next(iter(losses_of(loader)), None)
    if loss is None:
        if loader.recording.is_command or loader.recording.replays:
            return Outcome(
                Status.UNDECIDED, "no cross-entropy was seen, as under torch.compile, and it has no `labels`"
            )
        return Outcome(Status.UNDECIDED, "its targets are not called `labels`; with --step they are judged at the loss")
    if loss.are_tokens and loss.rows < _FEWEST_ROWS:
        return Outcome(Status.UNDECIDED, f"only {counted(loss.rows, 'row')} reached the loss")
    if _copies_inputs(loss) and loss.is_causal is None:
        return Outcome(Status.UNDECIDED, "its targets equal its inputs, and nothing shows whether the model is causal")
    what = "tokens" if loss.are_tokens else "labels"
    empty = f", and {loss.empty_rows:,} have none" if loss.empty_rows else ""
    return Outcome(Status.PASSED, f"in {counted(loss.rows, 'row')}, {loss.share:.0%} of the {what} are targets{empty}")


def _has_many_empty_rows(loss: PooledTargets) -> bool:
    by_chance = 0.0
    is_scattered = loss.targets < _SCATTERED * loss.runs and loss.shift is None
    if is_scattered:
        # Short rows are left without a target more often than a row of average length is.
        by_chance = (1 - loss.share) ** (loss.positions / loss.rows / 2)
    return loss.empty_rows >= _FEWEST_EMPTY and loss.empty_rows / loss.rows >= max(_MANY_EMPTY, 1.5 * by_chance)


def _unlearned_end(loss: PooledTargets, loader: LoaderRecord) -> tuple[int, int] | None:
    """The token that follows most answers and is never a target, and how often it does."""
    token, count = next(iter(loss.followers.most_common(1)), (0, 0))
    if token in loss.targeted or count < max(_FEWEST_ROWS, _MOST_ENDS * loss.ends, _MANY_EMPTY * loss.rows):
        return None
    # A chat template may put a newline after its true end token. The answers then all end in that token.
    ends_alike = max(loss.last_targets.values()) >= _MOST_ENDS * loss.ends
    is_known_end = token in loss.pad_tokens or any(each.end_token == token for each in loader.of(DatasetDescribed))
    return (token, count) if is_known_end or not ends_alike else None


def _faults(loader: LoaderRecord, loss: PooledTargets) -> Iterator[tuple[str, str, str, str]]:
    """For each: its subject, its message, what was measured, and its remedy."""
    if _has_many_empty_rows(loss):
        yield (
            "empty",
            "many rows have no target, so they teach nothing",
            f"{loss.empty_rows:,} of {counted(loss.rows, 'row')} ({loss.empty_rows / loss.rows:.0%}) have no target",
            "shorten the prompt and not the answer, raise the limit on the length, or drop these rows",
        )
    if loss.padding > _MUCH_PADDING * loss.targets:
        yield (
            "padding",
            "padding counts in the loss, which then looks too good",
            f"{loss.padding / loss.targets:.0%} of the targets are padding",
            "set the labels of padding to the loss's `ignore_index`",
        )
    if end := _unlearned_end(loss, loader):
        yield (
            "end",
            "the end token is in the inputs but never a target, so the model does not learn to stop",
            f"token {end[0]} ends {counted(end[1], 'answer')} in {counted(loss.rows, 'row')}, and is never a target",
            "give the tokenizer a pad token of its own, or mask padding by its place and not by its number",
        )
    if _copies_inputs(loss) and loss.is_causal:
        yield (
            "unshifted",
            "the targets of a causal model equal its inputs, so it learns to copy",
            f"in {counted(loss.rows, 'row')}, each target is the token at its own position, and no output looks ahead",
            "move the targets on by one, once: in the collator or in the step",
        )
    if loss.stack and all(each.shift == 2 for each in losses_of(loader) if each.stack and each.are_tokens):
        yield (
            "twice",
            "the targets are shifted twice, so the model learns the token after the next",
            f"in {counted(loss.rows, 'row')}, each target is the token two positions on",
            "leave the labels unshifted where the model shifts them itself",
        )


@check("bad-labels", uses=["Contents", "Losses", "Datasets"], needs=[watched], applies=_applies, concludes=_concluded)
@each_loader
def bad_labels(loader: LoaderRecord) -> Iterator[Observation]:
    loss = next(iter(losses_of(loader)), None)
    if not (loader.trains and loss and loss.are_tokens and loss.rows >= _FEWEST_ROWS):
        return
    related = [(frame, "the loss is taken here") for frame in users_of(loss.stack)[:1]]
    for subject, message, measured, remedy in _faults(loader, loss):
        places = collator_places(loader)
        yield Observation(
            message, places, [measured], remedy=remedy, subject=subject, related=related, summary=measured
        )
