"""LA911: samples that are due never come, by the ledger or by the length of the epochs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from loadaudit.auditor.ledger.answers import Different, Pattern, Same, Unknown
from loadaudit.auditor.report.model import Outcome, Status
from loadaudit.auditor.verify.accounts import wording
from loadaudit.auditor.verify.accounts.causes import cause_across_ranks, splitting_places
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of
from loadaudit.auditor.verify.accounts.rank_record import RankRecord
from loadaudit.auditor.verify.judges.check import Observation, check, each_loader
from loadaudit.auditor.verify.judges.evidence import ACCOUNTING, how_to_read_further, whole_run
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.code import StopInGetitem
from loadaudit.runtime.events.run import EpochEnded
from loadaudit.runtime.events.samples import Source

_ENDS_EARLY = "the epoch ends early with no error, so samples are never seen"
_TRUE_LENGTH = "yield as many batches as `__len__` promises, or make it tell the truth"


def _concluded(loader: LoaderRecord) -> Outcome:
    accounts = accounts_of(loader)
    answer = accounts.losses
    if isinstance(answer, Same):
        return wording.no_losses(answer)
    if isinstance(answer, Different):
        return Outcome(Status.UNDECIDED, wording.describe_losses(answer, "no reader"))
    if answer.needs_longer_read and answer.counts and accounts.alone.is_endless:
        rows = f"{answer.counts.delivered:,} rows"
        answer = Unknown(f"the stream has no end, and its first pass goes on past the {rows} that were read")
    return wording.undecided(answer, how_to_read_further(loader))


@check("lost-samples", uses=(*ACCOUNTING, "Errors"), needs=[whole_run], concludes=_concluded)
@each_loader
def lost_samples(loader: LoaderRecord) -> Iterator[Observation]:
    accounts = accounts_of(loader)
    within, across = accounts.processes[0].losses, accounts.across_ranks
    if short := _short_epochs(loader):
        yield short
    elif isinstance(within, Different):
        yield _within_a_process(accounts.alone, within)
    elif across and isinstance(across.losses, Different):
        evidence = wording.describe_losses(across.losses, "no rank")
        yield Observation(
            wording.RANKS_LOSE,
            splitting_places(loader),
            [evidence, *filter(None, [cause_across_ranks(loader)])],
            remedy=wording.SPLIT_ONCE,
            subject="ranks",
            summary=evidence,
        )


def _within_a_process(record: RankRecord, answer: Different) -> Observation:
    if answer.pattern is Pattern.UNREACHABLE:
        message = "the sampler cannot reach most of the dataset"
        remedy = "give the sampler one weight or index for each sample, or hand the loader a `Subset`"
    elif record.is_indexed:
        message, remedy = "part of the dataset never reaches the loop", "give each sample one turn in an epoch"
    else:
        message = "the workers together get less than a single reader, so part of the data is never read"
        remedy = "deal the data out once, as `files[worker.id :: worker.num_workers]` does"
    evidence = wording.describe_losses(answer, "no batch")
    return Observation(message, record.loader.made, [evidence], remedy=remedy, summary=evidence)


def _short_epochs(loader: LoaderRecord) -> Observation | None:
    alone, facts = accounts_of(loader).alone, loader.facts
    epochs, length = alone.of(EpochEnded), facts.length
    if not (epochs and epochs[0].complete):
        if not alone.is_indexed or alone.batches is None:
            return None
        epochs = [EpochEnded(alone.batches, True, length)]
    counts = [each.batches for each in epochs]
    evidence = f"batches in each epoch: {', '.join(map(str, counts[:6]))}"
    evidence += f"; len() is {length}" if length is not None else ""
    # A stream's length is an estimate: each worker may drop a last batch, and ranks share the stream.
    allowance = max(facts.workers or 0, 1) if facts.is_stream else 0
    is_shared_out = facts.is_stream and loader.started.world > 1
    # After an epoch that was left early, a resumable loader rightly gives only the rest, and so does a resumed one.
    fresh = [] if loader.may_be_resumed else epochs[:1]
    fresh += [later for earlier, later in itertools.pairwise(epochs) if earlier.complete]
    is_short = any(each.complete and each.batches + allowance < (each.length or 0) for each in fresh)
    if counts[0] and any(each.complete and not each.batches for each in epochs[1:]):
        return Observation("epochs after the first are empty, with no error", loader.made, [evidence])
    asked = alone.read_apart(Source.SAMPLER)
    if (is_short or (asked and counts[0] < asked.batches)) and (stops := loader.of(StopInGetitem)):
        message = "this raises `StopIteration`, which ends the epoch early with no error"
        return Observation(message, stops[0].stack, [evidence], remedy="give `next` a default, or raise a real error")
    if is_short and not is_shared_out:
        if length_at := alone.sampler.length_at:
            related = [(length_at, "the length comes from here")]
            return Observation(_ENDS_EARLY, loader.made, [evidence], remedy=_TRUE_LENGTH, related=related)
        return Observation(_ENDS_EARLY, loader.made, [evidence])
    if not any(counts) and loader.started.world == 1:
        remedy = "check its paths and filters"
        return Observation("the loader yields no batch at all", loader.made, [evidence], remedy=remedy)
    return None
