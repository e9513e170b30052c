"""Why ranks repeat or lose samples, where their samplers show it, and which lines split the data."""

from __future__ import annotations

from loadaudit.auditor.ledger.answers import Different
from loadaudit.auditor.verify.accounts.loader_accounts import accounts_of, reads_everything
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.runtime.events.run import RankAsked
from loadaudit.runtime.events.state import SamplerUsed
from loadaudit.runtime.origins import Frame


def cause_across_ranks(loader: LoaderRecord) -> str | None:
    accounts = accounts_of(loader)
    answers, ranks = accounts.across_ranks, accounts.data_parallel
    if answers is None:
        return None
    repeats, loses = isinstance(answers.repeats, Different), isinstance(answers.losses, Different)
    samplers = [each.sampler for each in ranks if each.sampler.replicas]
    if not (repeats or loses):
        return None
    if len({each.seed for each in samplers}) > 1:
        return "each rank's sampler has its own seed, so they split different shuffles"
    if len(samplers) == len(ranks) and len({each.rank for each in samplers}) < len(ranks):
        given = ", ".join(str(each.rank) for each in samplers)
        return f"the samplers were given the ranks {given}: a local rank repeats on each machine"
    if not repeats:
        is_twice = any("BatchSamplerShard" in each.chain for each in samplers)
        return "accelerate splits what a DistributedSampler has split already" if is_twice else None
    if not reads_everything(answers.repeats) or loses:
        return "the ranks shuffle differently before they split" if loses else None
    if any(each.on_import for each in loader.recording.of(RankAsked)):
        return "the rank is read as the module is imported, before the process group exists"
    return "nothing splits the data by rank"


def splitting_places(loader: LoaderRecord) -> list[Frame]:
    """The loader's line, and then that of its DistributedSampler."""
    samplers = [each.stack for rank in accounts_of(loader).ranks[:1] for each in rank.of(SamplerUsed)]
    return [*loader.made[:1], *(samplers[0][:1] if samplers else ()), *loader.made[1:]]
