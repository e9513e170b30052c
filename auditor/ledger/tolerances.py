"""Every threshold of the ledger, and where its value comes from.

"Measured" refers to the generated pipelines in tests/pipelines, whose truth is known, and to runs of real libraries.
"""

import math

FEWEST = 8
"""Distinct samples, below which an equal order or an overlap shows nothing. 8! orders make chance negligible."""


def padding(ranks: int, readers: int, batch: int) -> int:
    """The most rows that padding repeats, or that `drop_last` drops: under one step of all ranks.

    accelerate gives 120 rows for 97 (3 ranks, batches of 8), which is well over `ranks - 1`. Each reader of a stream
    has a last batch of its own.
    """
    return max(ranks * batch - 1, readers * (batch - 1))


def stream_padding(ranks: int, readers: int, batch: int) -> int:
    """Each of several readers that pack their own rows also has a remainder, which a single reader would have used."""
    return padding(ranks, readers, batch) + (readers if readers > 1 else 0)


def sampling_error(count: int, one_in: int) -> float:
    """Of a count for which only a share of the values was followed."""
    return SIGMAS * math.sqrt(count * (one_in - 1))


# Which identity tells samples apart.

UNIQUE = 0.85
"""The share of a reader's rows that a part of the row must tell apart. A label from K classes reaches 0.79
over K/2 rows, and a stream that starts one of its seven shards again still has 0.86."""
FEWEST_NAMES = 32
"""In a read that has no end, a field with fewer values may be a counter that goes round."""
RECURS = 0.1
"""A field is not augmented if this share of its values comes again in an independent read. Noise gives 0, a random flip
0.5, and two starts of a stream behind a shuffle buffer about 0.2."""
RECURS_AS_WELL = 0.9
"""Of what the best field reaches. Below that, a field is left out, since it would blur the others."""
EXACT = 0.95
"""Two whole reads share this much where the identity is exact. `drop_last` after a shuffle takes a few percent."""
VARIANTS_SPREAD = 3
"""After a flip, as many documents that come twice differ as agree. The factor allows for chance among a few."""
REGROUPED = 0.6
"""Rows that match one reader's rows less than this are packed or batched anew. Packing gave 0.17 and less, and a half
where the first of two readers starts as a single reader does."""
SPANS_RECUR = 0.45
"""Repacking documents of 16 tokens keeps 0.56 of the spans of 8. Masking 15% of the tokens keeps 0.1 to 0.3."""
FEWEST_SPANS = 32
"""With fewer, or with less than one for each row, the rows are too short for spans to say more than they do."""

# Each reader as its own control.

FREQUENT = 8
"""What one reader alone gets more often than this is a constant or boilerplate, and is left out of the statistics."""
INFORMATIVE = 0.2
"""The share of the values that must be left after that, or the test has no power."""
OWN_SHARE = 0.6
"""Readers overlap if they repeat themselves less than this share of what a random deal would give. On packed source
code, correct splits and replacement gave 0.7 to 1.4 of it, and seeding by rank 0.1 to 0.4."""
CLEAN_SHARE = 0.1
"""Below this share, readers count as never repeating themselves."""
SIGMAS = 4.0
"""Chance is judged in runs of rows, since whole shards and documents recur. Four deviations are 1 in 30,000."""
LARGE_OVERLAP = 0.1
"""Of the rows of a partial read. A single run of shared rows below this may be one shard that was drawn twice."""
NEIGHBOURS = 2
"""Rows that stand side by side in the data go to the same place of neighbouring readers, to within this."""
MOSTLY_SHARED = 0.4
"""Two readers with the same rows make half of all rows repeats. No data has so many twins side by side."""
IN_STEP_READERS = 0.5
"""The share of readers that must have a twin in a partial read. Among 64 that draw from 1,000 shards, two pairs start
on the same one by chance."""
STEP_WINDOW = 64
"""Readers that draw in step agree somewhere in each stretch of so many rows, also through an augmentation with a dozen
variants. Shards that they happen to share are longer, or make them agree at a shift of up to this too."""

# Against a reference.

NATURAL_SPREAD = 0.25
"""How far the repeats in the data, or in a draw with replacement, may differ from the reference's, beside chance.
Weighted draws of 120 rows gave 26 to 52."""
NEGLIGIBLE_REPEATS = 0.08
"""With no reference, this share of equal rows is taken for the data's own. Real corpora have a few percent."""
MOSTLY_REPEATS = 0.45
"""A draw with replacement repeats 37% of an epoch, and reading all twice 50%. Above this, nothing is cleared."""
LONG_RUN = 16
"""Rows in a row that all repeat earlier ones. At the end of a draw with replacement, that is one chance in 1,600."""
ADJACENT_REPEATS = 0.2
"""The share of rows that equal the one before, beyond the reference's. A reused buffer gives 0.5 and more."""
OVERLAPPING_BATCHES = 0.8
"""The share of batches that share rows with the next, where batches far apart share them a quarter as often."""
UNIFORM_COPIES = 0.9
"""Hidden workers that all read everything make this share of the samples come equally often."""
SAME_ORDER = 0.95
"""Of the places. Under a fixed seed, the first sample of each reader is still free."""
RARE_ORDERS = 10_000
"""Equal epochs are no chance if they are one of so many possible outcomes. Five shards in three epochs give 14,400."""
FEWEST_LABELS = 32
"""Rows over which labels alone can show the same order: at most 2**-32 by chance."""
LOST_SHARDS = 0.02
"""Of the files. Libraries drop a few so that all readers get equally many."""

# What a sampler leaves out.

NEW_EACH_EPOCH = 0.02
"""A sampler whose next epoch has this share of new indices draws a random subset, and reaches the rest in time."""
DRAWN_WIDELY = 0.1
"""Draws with replacement reach their dataset if this share of them is distinct. Balancing 1% against 99% gives 0.4."""
UNREACHED = 0.5
"""A sampler that leaves out the same rows in every epoch may be a filter. It is a fault from this share on."""

# Streams with no end.

TAIL = 0.1
GONE_ROUND = 0.95
GONE_ROUND_IN_SPANS = 0.5
"""A stream has gone round when so much of the last tenth of each reader's rows has come before. Spans across two
documents are new in every pass: a third of all, with documents of 48 tokens."""
SPANS_BY_CHANCE = 0.06
"""The share of the spans that the end of a row cuts: 7 in 128. Fewer that never come show no loss."""
DRAWN_REPEATS = 0.15
"""Drawing as many samples as there are repeats 37% of them. A true pass repeats only the data's own twins."""
PASS_LENGTH_SPREAD = 0.25
"""The length of a pass is only estimated from spans. Measured: within 15%."""

# Resuming.

SPANS_ACROSS_DOCUMENTS = 0.35
"""The share of the spans that another order of the same documents changes: those that cross from one into the next."""

REPLAYED = 0.4
"""Of the first draws after a resume, the share that a seed must bring back. Two ranks resumed as one replay a half."""
SEEN_BY_CHANCE = 0.5
"""Where an unbroken run draws so much of what it has had, only the order of the draws can show a replay."""
LOCAL_REORDER = 0.25
"""Rows may be this share of the read away from their place. Beyond it, a late row cannot be told from a lost one."""

# Between splits.

FEWEST_LEAKED = 3
"""Rows that are only equal, and not the same index or file. Real sets have a twin or two across any split."""
LEAKED_TWINS = 0.2
"""Where training repeats itself as much, this share of equal rows is still a leak, if they cannot be chance. Real
corpora have a few percent, and oversampling before the split gave 0.46."""
FEWEST_LEAKED_KINDS = 5
"""Fewer are placeholders, such as a blank image."""
CHANCE_BITS = 7
"""Rows cannot be equal by chance if they hold so many bits more than it takes to number the training rows."""
CORRELATED = 0.5
"""Neighbouring values depend on each other, so only this share of their information is counted. English has 4.7 bits
for a letter alone, and about 2 in context."""
LEAKED_ROW = {8: 0.3, 32: 0.2}
"""By the length of the spans: the share of a row's rare ones that training must hold. Half of 64 tokens gives 0.44."""


def leaked_in_part(rows: float) -> float:
    """The fewest of so many rows that must be largely known. Real corpora have a few percent of near copies."""
    natural = NEGLIGIBLE_REPEATS * rows
    return max(FEWEST_LEAKED, natural + math.sqrt(natural))


LEAKED_SPANS = 0.5
"""Where training's rows share as much among themselves, this share of all spans must be known. Windows that overlap by
half gave 0.75, and each row of a template keeps a part of its own."""
BOILERPLATE = 4
"""A span that training holds this many times as often as most is a prompt or a header."""
RULED_OUT = 6.3
"""A leak that a sample should have met so many times is met less than three times once in twenty."""
LEAST_RULED_OUT = 0.5
"""A sample that cannot rule out a leak of this share decides nothing."""

# Reports from several machines.

SHARED_VALUES = 16_384
"""A rank's report holds up to so many digests of a column, which estimates a share of 25% to within a point."""
