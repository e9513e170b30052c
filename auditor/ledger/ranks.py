"""The account of an epoch across ranks, against a world of one where there is one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from loadaudit.auditor.ledger.counting import Holding, add_up, holdings_of, lowest
from loadaudit.auditor.ledger.overlap import FEWEST, find_overlap, is_unique
from loadaudit.auditor.report.model import Account, ReaderAccount, Share
from loadaudit.runtime.dry_run.indices import watched_indices

NO_IDENTITY = "its samples cannot be told apart: give them a name or a path, or augment with the global generators"
NO_WHOLE_EPOCH = "the ranks' epochs are longer than could be read; raise --batches"
NO_REFERENCE = "nothing says how many samples the ranks should share; verify a factory with --ranks"


@dataclass
class Balance:
    """An account, and what it shows."""

    account: Account
    repeats: str = ""
    """The evidence that ranks repeat each other, if they do."""
    loses: str = ""
    all_read_everything: bool = False
    repeats_unknown: str = ""
    """Why that could not be decided."""
    losses_unknown: str = ""
    batches: dict[int, int] = field(default_factory=dict)


def balance(shares: Mapping[int, Share], reference: Share | None, labels: Mapping[str, str]) -> Balance:
    """`labels` names samples by their digests."""
    own = list(shares.values())
    known = [(share.samples, max((len(each.digests) for each in share.contents), default=0)) for share in own]
    counts = [whole if whole is not None else read for whole, read in known]
    account = Account("counts", sum(counts), whole_epoch=all(whole is not None for whole, _ in known))
    account.readers = [
        ReaderAccount(rank, None, share.batches, count, None)
        for (rank, share), count in zip(shares.items(), counts, strict=True)
    ]
    result = Balance(account)
    if all(share.batches is not None for share in own):
        result.batches = {rank: share.batches or 0 for rank, share in shares.items()}
    if any(share.resamples for share in own):
        _by_position(result, shares, resamples=True)
    elif not (account.whole_epoch and _by_identity(result, own, reference, labels)):
        _by_position(result, shares, resamples=False)
        if not _by_shards(result, own, reference):
            _by_counts(result, own, reference)
    return result


def _tolerance(shares: list[Share]) -> int:
    """Padding and `drop_last` change less than one step of all readers."""
    return sum(share.readers for share in shares) * max(share.widest_batch for share in shares)


def _same_dataset(shares: list[Share]) -> bool:
    if not all(share.size and share.seen for share in shares) or len({(s.size, s.watched) for s in shares}) > 1:
        return False
    prints = zip(*(share.fingerprints for share in shares), strict=False)
    return any(all(each) and len(set(each)) == 1 for each in prints)


def _by_identity(result: Balance, shares: list[Share], reference: Share | None, labels: Mapping[str, str]) -> bool:
    reference = reference if reference and reference.samples is not None else None
    everyone = [*shares, *filter(None, [reference])]
    splits = all(share.sampler_splits and share.seen for share in shares) and len({s.size for s in everyone}) == 1
    if splits or _same_dataset(everyone):
        return _by_indices(result, shares, reference)
    if _by_contents(result, shares, reference, labels):
        return True
    if _same_dataset(shares) and _by_indices(result, shares, None):
        _by_counts(result, shares, reference)
        return True
    return False


def _by_indices(result: Balance, shares: list[Share], reference: Share | None) -> bool:
    size, watched = shares[0].size or 0, shares[0].watched
    holdings = [Holding(share.watched_samples, int(share.seen, 16)) for share in shares]
    expected = Holding(reference.watched_samples, int(reference.seen, 16)) if reference and reference.seen else None
    # A DistributedSampler promises the whole dataset, and so does an epoch that is as long.
    covers = result.account.delivered > size - _tolerance(shares) or all(share.sampler_splits for share in shares)
    if expected is None and covers:
        expected = Holding(watched, (1 << watched) - 1)
    indices = watched_indices(size)
    name = (lambda bit: f"index {indices[bit]}") if len(indices) == watched else None
    result.account.method, result.account.sampled = "sampler indices", watched < size
    _settle(result, shares, holdings, expected, size / max(watched, 1), name)
    return True


def _by_contents(result: Balance, shares: list[Share], reference: Share | None, labels: Mapping[str, str]) -> bool:
    everyone = [*shares, *filter(None, [reference])]
    options: list[tuple[int, int, list[Holding], list[str]]] = []
    for view in dict.fromkeys(each.view for share in everyone for each in share.contents):
        found = [
            next((each.digests for each in share.contents if each.view == view and each.complete), None)
            if share.samples
            else []
            for share in everyone
        ]
        readers = [each for each in found if each is not None and all(each)]
        if len(readers) == len(everyone) and (view == "whole" or all(map(is_unique, readers))):
            holdings, digests = holdings_of(readers)
            # The view that augmentation does not disturb is the one in which the most samples meet again.
            options.append((len(digests) - add_up(holdings).delivered, len(options), holdings, digests))
    if not options:
        return False
    _, _, holdings, digests = min(options)
    expected = holdings.pop() if reference else None
    result.account.method = "contents"
    _settle(result, shares, holdings, expected, 1, lambda bit: labels.get(digests[bit], ""))
    return True


def _settle(
    result: Balance,
    shares: list[Share],
    holdings: list[Holding],
    expected: Holding | None,
    scale: float,
    name: Callable[[int], str] | None,
) -> None:
    account, totals, tolerance = result.account, add_up(holdings), _tolerance(shares)
    for reader, holding in zip(account.readers, holdings, strict=True):
        reader.distinct = min(round(holding.seen.bit_count() * scale), reader.samples)
    natural = expected.repeats if expected else 0
    repeated = max(totals.delivered - totals.distinct - natural, 0)
    account.distinct, account.repeated = round(totals.distinct * scale), round(repeated * scale)
    strangers = (totals.union & ~expected.seen).bit_count() * scale if expected else 0
    by_index = account.method != "contents"
    draws_at_random = totals.within * scale >= (tolerance if by_index else max(tolerance, 0.1 * totals.delivered))
    draws_at_random |= expected is not None and natural > 0.1 * expected.samples and strangers > 0
    if expected is not None and strangers < tolerance:
        missing = expected.seen & ~totals.union
        account.expected, account.missing = round(expected.samples * scale), round(missing.bit_count() * scale)
        account.examples += _examples("missing", missing, name)
    elif expected is not None:
        # Packing, or an augmentation that cannot be pinned, makes other rows of the same data.
        account.expected = round(expected.samples * scale)
        account.missing = max(account.expected - account.delivered, 0)
        draws_at_random |= by_index
    else:
        result.losses_unknown = NO_REFERENCE
        is_alike = all(each.seen == holdings[0].seen for each in holdings)
        draws_at_random |= by_index and not is_alike
    if draws_at_random:
        account.missing = account.repeated = None
        account.examples, result.losses_unknown = [], ""
        if expected is None or totals.delivered - expected.samples >= tolerance or totals.union != expected.seen:
            _by_position(result, dict(zip((each.rank for each in account.readers), shares, strict=True)), True)
        return
    account.examples = [*_examples("repeated", totals.twice, name), *account.examples]
    facts = f"the ranks delivered {account.delivered:,} samples in an epoch, {account.distinct:,} of them distinct"
    about = "about " if account.sampled else ""
    if min(repeated, totals.between) * scale >= max(tolerance, FEWEST if by_index else 0.02 * account.delivered):
        result.repeats = f"{facts}: {about}{account.repeated:,} are repeats"
        result.all_read_everything = all(each.seen.bit_count() >= 0.95 * totals.distinct for each in holdings)
    if (account.missing or 0) >= tolerance:
        result.loses = f"{facts}: {about}{account.missing:,} of {account.expected:,} reach no rank"
        result.all_read_everything = False
    if 0 < max(account.missing or 0, account.repeated) < tolerance:
        account.examples.append("that is under one step of all ranks, as `drop_last` or padding leaves: no fault")


def _examples(what: str, bits: int, name: Callable[[int], str] | None) -> list[str]:
    names = [each for each in map(name, lowest(bits)) if each] if name else []
    return [f"{what}: {', '.join(names)}"] if names else []


def _by_position(result: Balance, shares: Mapping[int, Share], resamples: bool) -> None:
    """Ranks that draw with replacement share samples by design, so only reading them in step is a fault."""
    views = dict.fromkeys(each.view for share in shares.values() for each in share.contents)
    compared = 0
    for view in views:
        readers = {rank: each.digests for rank, own in shares.items() for each in own.contents if each.view == view}
        readers = {rank: own for rank, own in readers.items() if all(own) and (view == "whole" or is_unique(own))}
        compared += len(readers) > 1
        overlap = find_overlap(readers) if view == "whole" or not resamples else None
        if overlap and (overlap.same_order or not resamples):
            result.repeats, result.all_read_everything = overlap.describe("rank"), overlap.same_order
            return
    if not compared:
        result.repeats_unknown = NO_IDENTITY
    elif not resamples:
        result.repeats_unknown = NO_IDENTITY if result.account.whole_epoch else NO_WHOLE_EPOCH


def _by_shards(result: Balance, shares: list[Share], reference: Share | None) -> bool:
    """Returns whether they decide the losses. Ranks with the same list may still split it sample by sample."""
    given = [set(share.shards) for share in shares]
    if result.repeats or not all(given) or all(each == given[0] for each in given):
        return False
    union, dealt = set.union(*given), sum(map(len, given))
    result.account.method, result.repeats_unknown = "shards", ""
    if dealt - len(union) >= sum(share.readers for share in shares):
        result.repeats = f"the ranks were given {dealt:,} shards, only {len(union):,} of them distinct"
    if not reference or not union <= set(reference.shards):
        return False
    if (lost := len(set(reference.shards) - union)) >= sum(share.readers for share in shares):
        result.loses = f"{lost:,} of {len(set(reference.shards)):,} shards were given to no rank"
    return True


def _by_counts(result: Balance, shares: list[Share], reference: Share | None) -> None:
    account = result.account
    if not account.whole_epoch or (reference and reference.samples is None):
        result.losses_unknown = NO_WHOLE_EPOCH
    elif reference is None or reference.samples is None:
        result.losses_unknown = "" if account.expected else NO_REFERENCE
    else:
        account.expected, result.losses_unknown = reference.samples, ""
        account.missing = max(reference.samples - (account.distinct or account.delivered), 0)
        if account.missing >= _tolerance(shares):
            result.all_read_everything = False
            result.loses = (
                f"one process gets {reference.samples:,} samples in an epoch, and all ranks together only "
                f"{account.distinct or account.delivered:,}"
            )
