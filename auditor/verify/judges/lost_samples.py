from __future__ import annotations

import itertools
from collections.abc import Iterator

from loadaudit.auditor.ledger import faults
from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.verify.accounts import accounts_of
from loadaudit.auditor.verify.judges.check import Observation, check
from loadaudit.auditor.verify.judges.evidence import has_ranks, whole_run
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.runtime.events.code import StopInGetitem
from loadaudit.runtime.events.run import EpochEnded

_ENDS_EARLY = "the epoch ends early with no error, so samples are never seen"


def _whole_epoch(loader: LoaderRecord) -> str:
    alone = accounts_of(loader).alone
    if alone.share.batches is not None:
        return ""
    if alone.share.resamples:
        return "its epoch has no end"
    drawn = f" in {counted(alone.epoch.batches - 1, 'batch')}; raise --batches" if alone.epoch else " during the run"
    return f"no epoch ended{drawn}"


def _ranks_compared(loader: LoaderRecord) -> str:
    if not has_ranks(loader) or loader.facts.dispatches:
        return ""
    accounts = accounts_of(loader)
    return accounts.why_no_balance or (accounts.between_ranks.losses_unknown if accounts.between_ranks else "")


@check(
    "LA911",
    "lost-samples",
    severity="error",
    remedy="start afresh in each `__iter__`, and make `__len__` tell the truth",
    needs=[whole_run, _whole_epoch, _ranks_compared],
)
def lost_samples(recording: Recording) -> Iterator[Observation]:
    """An epoch is shorter than `len()`, later epochs are empty, or the ranks together miss samples.

    `drop_last`, a last batch for each worker, and a factory that returns a one-shot generator are healthy.
    """
    for loader in recording.loaders:
        yield from _short_epochs(recording, loader)
        if loader.trains and (result := accounts_of(loader).between_ranks) and result.loses:
            evidence = [result.loses, *filter(None, [result.account.cause])]
            yield Observation(
                faults.LOSSES,
                accounts_of(loader).splitting_places,
                evidence,
                remedy=faults.LOSSES_REMEDY,
                subject="ranks",
            )


def _short_epochs(recording: Recording, loader: LoaderRecord) -> Iterator[Observation]:
    alone, facts = accounts_of(loader).alone, loader.facts
    epochs, length = alone.of(EpochEnded), facts.length
    if not (epochs and epochs[0].complete):
        if not (alone.asked and alone.share.batches is not None):
            return
        epochs = [EpochEnded(alone.share.batches, True, length)]
    counts = [each.batches for each in epochs]
    evidence = f"batches in each epoch: {', '.join(map(str, counts[:6]))}"
    evidence += f"; len() is {length}" if length is not None else ""
    # A stream's length is an estimate: each worker may drop a last batch, and ranks share the stream.
    allowance = max(facts.workers or 0, 1) if facts.is_stream else 0
    shared_out = facts.is_stream and loader.started.world > 1
    # After an epoch that was cut short, a resumable loader rightly gives only the rest, and so does a resumed one.
    first = [] if recording.is_command and (facts.resumable or facts.family == "accelerate") else epochs[:1]
    fresh = [*first, *(later for earlier, later in itertools.pairwise(epochs) if earlier.complete)]
    short = any(each.complete and each.batches + allowance < (each.length or 0) for each in fresh)
    stops, length_at = loader.of(StopInGetitem), alone.inner.sampler.length_at if alone.inner else None
    if counts[0] and 0 in counts[1:]:
        yield Observation("epochs after the first are empty, with no error", loader.made, [evidence])
    elif short and stops:
        message = "this raises `StopIteration`, which ends the epoch early with no error"
        yield Observation(message, stops[0].stack, [evidence], remedy="give `next` a default, or raise a real error")
    elif short and not shared_out:
        related = [(length_at, "the length comes from here")] if length_at else []
        remedy = "yield as many batches as `__len__` promises, or make it tell the truth" if length_at else None
        yield Observation(_ENDS_EARLY, loader.made, [evidence], remedy=remedy, related=related)
    elif not any(counts) and loader.started.world == 1:
        yield Observation(
            "the loader yields no batch at all", loader.made, [evidence], remedy="check its paths and filters"
        )
