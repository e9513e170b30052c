"""The faults that can be planted. The templates mark the line of each with `# Planted`.

A fault is planted only where it shows from outside: against the dataset's length, the same code with one reader,
another reader, another epoch, or a run that was not interrupted.
"""

import dataclasses
from collections.abc import Callable

from tests.pipelines.pipeline import DATASET_STREAMS

REPEATS = "duplicate-samples"
LOSSES = "lost-samples"
ORDER = "repeated-randomness"
RESUME = "broken-resume"
CHECKS = (REPEATS, LOSSES, ORDER, RESUME)


@dataclasses.dataclass(frozen=True)
class Fault:
    name: str
    fits: Callable
    """Whether it can be planted in a pipeline."""
    must_fail: tuple
    may_fail: tuple = ()
    """Checks that the same cause can fairly fail too."""


def deals_out(pipeline):
    """Whether several readers take their shares by the factory's own `share`."""
    if pipeline.shuffle in ("torch", "replacement") or pipeline.split == "dataset":
        return False
    return pipeline.readers > 1


def fits_workers_not_split(pipeline):
    return deals_out(pipeline) and pipeline.splits_by_worker


def fits_ranks_not_split(pipeline):
    return pipeline.ranks > 1 and pipeline.shuffle != "replacement" and pipeline.split != "dataset"


def fits_seed_by_rank(pipeline):
    return pipeline.ranks > 1 and pipeline.split != "dataset" and pipeline.shuffle in ("seeded", "torch")


def fits_seed_by_worker(pipeline):
    return pipeline.splits_by_worker and pipeline.shuffle == "seeded" and pipeline.state == "none"


def fits_wrong_reader_number(pipeline):
    return fits_workers_not_split(pipeline) and pipeline.ranks > 1


def fits_blocks_overlap(pipeline):
    return deals_out(pipeline) and pipeline.split == "blocks" and not pipeline.endless and pipeline.files != 7


def fits_batches_overlap(pipeline):
    return pipeline.batching == "sampler" and pipeline.shuffle != "replacement"


def fits_draws_in_step(pipeline):
    return pipeline.shuffle == "replacement" and pipeline.readers > 1 and not pipeline.is_map_style


def fits_cursor(pipeline):
    is_plain = pipeline.source == "map" and not pipeline.filtered and pipeline.shuffle != "replacement"
    return is_plain and pipeline.workers > 1 and not pipeline.persistent_workers and pipeline.state == "none"


def fits_reused_buffer(pipeline):
    is_plain = pipeline.shuffle != "replacement" and pipeline.state == "none" and not pipeline.packed
    # In a bare iterable nothing shows what the rows should have been.
    return is_plain and pipeline.sample in ("tensor", "tuple") and pipeline.batching != "stream"


def fits_uneven_shards(pipeline):
    is_plain = not (pipeline.endless or pipeline.filtered) and pipeline.shuffle in ("none", "buffer")
    return is_plain and pipeline.source == "shards" and pipeline.readers > 1


def fits_split_twice(pipeline):
    if pipeline.source == "map":
        return pipeline.ranks > 1 and pipeline.split != "dataset" and pipeline.shuffle != "replacement"
    return deals_out(pipeline) and pipeline.source in ("stream", "iterable", "generator")


def fits_short_sampler(pipeline):
    return pipeline.is_sized and pipeline.shuffle in ("none", "seeded", "unseeded")


def fits_class_weights(pipeline):
    return pipeline.is_sized and pipeline.shuffle == "replacement"


def fits_stop_iteration(pipeline):
    is_one_process = pipeline.ranks == 1 and pipeline.workers == 0
    is_plain = pipeline.shuffle == "none" and pipeline.state == "none" and not pipeline.filtered
    return is_one_process and is_plain and pipeline.source == "map"


def fits_seed_without_epoch(pipeline):
    return pipeline.shuffle in ("seeded", "buffer") and not pipeline.endless


def fits_epoch_lost_in_workers(pipeline):
    has_workers = pipeline.source in DATASET_STREAMS and pipeline.workers > 0
    return has_workers and fits_seed_without_epoch(pipeline) and pipeline.state == "none"


def fits_epoch_counted_in_workers(pipeline):
    return fits_epoch_lost_in_workers(pipeline) and pipeline.counts_epochs and not pipeline.persistent_workers


def fits_epoch_stuck_in_workers(pipeline):
    return fits_epoch_lost_in_workers(pipeline) and not pipeline.counts_epochs and pipeline.persistent_workers


def skips_batches(pipeline):
    return pipeline.state in ("batches", "iterator")


def skips_batches_of_epochs(pipeline):
    return pipeline.state == "batches" and not pipeline.endless


def fits_epoch_not_saved(pipeline):
    return skips_batches_of_epochs(pipeline) and pipeline.shuffle == "seeded"


def fits_read_ahead_counted(pipeline):
    # A loss that a shuffle buffer may have held is only a note.
    return skips_batches(pipeline) and pipeline.shuffle != "buffer"


def fits_shuffle_not_saved(pipeline):
    return skips_batches_of_epochs(pipeline) and pipeline.shuffle in ("torch", "unseeded") and pipeline.ranks == 1


def fits_pending_tokens_not_saved(pipeline):
    return pipeline.state == "documents" and pipeline.shuffle != "buffer"


# Pipelines take these in turn, so the kinds alternate, and a few pipelines reach all four checks.
_FAULTS = (
    Fault("seed-by-rank", fits_seed_by_rank, (REPEATS, LOSSES)),
    Fault("shards-by-floor-division", fits_uneven_shards, (LOSSES,)),
    Fault("seed-without-epoch", fits_seed_without_epoch, (ORDER,)),
    Fault("read-ahead-counted", fits_read_ahead_counted, (RESUME,)),
    Fault("workers-not-split", fits_workers_not_split, (REPEATS,), (ORDER,)),
    Fault("epoch-not-saved", fits_epoch_not_saved, (RESUME,)),
    Fault("split-twice", fits_split_twice, (LOSSES,)),
    Fault("ranks-not-split", fits_ranks_not_split, (REPEATS,), (ORDER,)),
    Fault("epoch-counted-in-workers", fits_epoch_counted_in_workers, (ORDER,)),
    Fault("position-not-saved", skips_batches, (RESUME,)),
    Fault("seed-by-worker", fits_seed_by_worker, (REPEATS, LOSSES)),
    Fault("short-sampler", fits_short_sampler, (LOSSES,)),
    Fault("batches-overlap", fits_batches_overlap, (REPEATS,)),
    Fault("skips-in-every-epoch", skips_batches_of_epochs, (RESUME,)),
    Fault("wrong-reader-number", fits_wrong_reader_number, (REPEATS, LOSSES), (ORDER,)),
    Fault("epoch-stuck-in-workers", fits_epoch_stuck_in_workers, (ORDER,)),
    Fault("count-restarts", skips_batches, (RESUME,)),
    Fault("reused-buffer", fits_reused_buffer, (REPEATS,), (LOSSES,)),
    Fault("class-weights", fits_class_weights, (LOSSES,), (REPEATS,)),
    Fault("empty-epoch-after-loop", skips_batches_of_epochs, (RESUME,)),
    Fault("blocks-overlap", fits_blocks_overlap, (REPEATS,)),
    Fault("draws-in-step", fits_draws_in_step, (REPEATS,), (LOSSES, ORDER)),
    Fault("shuffle-not-saved", fits_shuffle_not_saved, (RESUME,)),
    Fault("cursor-ignores-index", fits_cursor, (REPEATS,), (LOSSES, ORDER)),
    Fault("stop-iteration-in-getitem", fits_stop_iteration, (LOSSES,)),
    Fault("quota-filled-with-repeats", fits_uneven_shards, (REPEATS,), (LOSSES,)),
    Fault("pending-tokens-not-saved", fits_pending_tokens_not_saved, (RESUME,)),
)
FAULTS = {fault.name: fault for fault in _FAULTS}
