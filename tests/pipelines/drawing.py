"""Draw a pipeline from a seed and a number. The same two always give the same pipeline."""

import dataclasses
import random

from tests.pipelines.faults import FAULTS
from tests.pipelines.pipeline import BARE_SOURCES, DATASET_STREAMS, MAP_SOURCES, SIZED_SOURCES, Pipeline

COLLATES = {
    "tensor": ("default",),
    "numpy": ("default",),
    "long": ("default",),
    "tuple": ("default",),
    "dict": ("default", "list"),
    "named": ("default", "list"),
    "string": ("default", "list"),
    "dataclass": ("list", "object"),
    "object": ("list", "object"),
    "tokens": ("pad-left", "pad-right"),
}
"""Each type of sample, and how it can be collated."""

LARGEST_STEP = 24
"""Rows in one batch of every reader. Padding and `drop_last` stay under it, and every fault goes well beyond it."""
EVEN_RECORDS = 288
"""Whole batches for any number of readers, so that all readers of an endless stream end their first pass together."""


def draw(seed, number):
    """Even numbers are healthy. Odd numbers take the faults in turn."""
    chance = random.Random(f"pipeline {seed} {number}")
    fault = ""
    if number % 2:
        fault = list(FAULTS)[number // 2 % len(FAULTS)]
    while True:
        fields = _draw_source(chance)
        fields |= _draw_samples(chance, fields)
        fields |= _draw_readers(chance, fields)
        fields |= _draw_batches(chance, fields)
        pipeline = Pipeline(seed, number, fault, **fields)
        if _has_no_other_fault(pipeline) and (not fault or FAULTS[fault].fits(pipeline)):
            return _with_files_for_fault(pipeline)


def _draw_source(chance):
    source = chance.choice([*MAP_SOURCES, "map", "map", *DATASET_STREAMS * 3, *BARE_SOURCES, "iterable"])
    shuffles = ["none", "seeded", "seeded", "unseeded"]
    if source in SIZED_SOURCES:
        shuffles += ["torch", "torch", "replacement"]
    elif source == "generator":  # It is made anew for each epoch, and never learns which.
        shuffles = ["none", "unseeded"]
    elif source == "shards":
        shuffles += ["buffer", "buffer"]
    elif source not in MAP_SOURCES:
        shuffles += ["buffer", "replacement"]
    shuffle = chance.choice(shuffles)

    is_stream = source not in MAP_SOURCES
    endless = is_stream and chance.random() < 0.25
    records = EVEN_RECORDS if endless else chance.randint(270, 360)
    files = 1
    if source == "folder":
        files = records
    elif source == "keyed":
        files = 5
    elif source == "shards" and endless:
        files = 24
    elif source == "shards" and shuffle in ("none", "buffer"):
        files = chance.choice([7, 12, 24])
    elif source == "shards":  # So many that no shuffle of them comes twice by chance.
        files = chance.choice([24, 26])
    can_filter = (source == "map" or is_stream) and not endless and shuffle != "replacement"
    return {
        "source": source,
        "records": records,
        "files": files,
        "endless": endless,
        "filtered": can_filter and chance.random() < 0.25,
        "shuffle": shuffle,
        "counts_epochs": is_stream and shuffle in ("seeded", "buffer") and chance.random() < 0.25,
        "packed": is_stream and chance.random() < 0.3,
    }


def _draw_samples(chance, fields):
    sample = chance.choice(list(COLLATES))
    augmentations = ["flip", "crop", "mask"]
    if sample not in ("string", "tokens"):
        augmentations += ["noise", "numpy-noise"]
    if sample == "named":  # No seed reaches a fresh generator, so only a name can tell these samples apart.
        augmentations += ["fresh-noise"] * 3
    augmentation = chance.choice(augmentations) if chance.random() < 0.45 else "none"
    if fields["packed"]:
        sample, augmentation = chance.choice(["tensor", "numpy", "dict", "dataclass"]), "none"
    return {
        "sample": sample,
        "augmentation": augmentation,
        "natural_duplicates": chance.random() < 0.2,
        "boilerplate": chance.random() < 0.25,
    }


def _draw_readers(chance, fields):
    ranks = chance.choice([1, 1, 1, 1, 2, 2, 3])
    workers = chance.choice([0, 0, 0, 1, 2, 2, 3])
    if fields["source"] in BARE_SOURCES:
        workers = 0
    if ranks > 1:
        workers = min(workers, 2)
    splits = ["strided", "blocks"]
    if fields["source"] == "map" and ranks > 1 and fields["shuffle"] != "replacement":
        splits.append("dataset")
    return {
        "ranks": ranks,
        "rank_from": chance.choice(["group", "environment"]) if ranks > 1 else "none",
        "workers": workers,
        "persistent_workers": workers > 0 and chance.random() < 0.3,
        "split": chance.choice(splits),
    }


def _draw_batches(chance, fields):
    source = fields["source"]
    if source in BARE_SOURCES:
        batching = "stream"
    elif source in DATASET_STREAMS:
        batching = chance.choice(["loader", "loader", "stream"])
    elif fields["shuffle"] in ("torch", "replacement"):
        batching = "loader"
    else:
        batching = chance.choice(["loader", "sampler"])

    states = ["none"] * 6
    if source != "generator":
        states += ["batches", "batches", "iterator"]
    if source in MAP_SOURCES:  # torchdata 0.11 does not resume a stream exactly, unless it has a state of its own.
        states += ["torchdata", "torchdata"]
    if source == "iterable" and fields["packed"] and not fields["endless"]:
        states += ["documents"] * 6
    state = chance.choice(states)
    if fields["workers"] and chance.random() < 0.7:  # Every resume starts the workers anew, which is slow.
        state = "none"

    wrapper = "none"
    if source != "generator" and state in ("none", "batches", "iterator") and chance.random() < 0.3:
        wrapper = chance.choice(["rename", "prefetch", "thread"])
    processes = fields["ranks"] * max(fields["workers"], 1)
    return {
        "batch": chance.choice([size for size in (4, 6, 8) if size * processes <= LARGEST_STEP]),
        "batching": batching,
        "collate": chance.choice(COLLATES[fields["sample"]]),
        "drop_last": state == "documents" or chance.random() < 0.3,
        "wrapper": wrapper,
        "state": state,
    }


def _has_no_other_fault(pipeline):
    """Some parts are sound alone, and a fault together."""
    has_state = pipeline.state != "none"
    if has_state and pipeline.counts_epochs:
        return False
    if has_state and pipeline.order_is_left_to_chance and pipeline.fault != "shuffle-not-saved":
        return False
    if pipeline.source in DATASET_STREAMS and pipeline.workers and pipeline.shuffles_by_epoch:
        # `set_epoch` never reaches persistent workers, and only they keep a count of their own.
        workers_know_the_epoch = pipeline.counts_epochs == pipeline.persistent_workers
        return workers_know_the_epoch or pipeline.fault in ("epoch-counted-in-workers", "epoch-stuck-in-workers")
    return True


def _with_files_for_fault(pipeline):
    """Two faults need shards that the readers cannot share evenly."""
    if pipeline.fault == "shards-by-floor-division":
        return dataclasses.replace(pipeline, files=2 * pipeline.readers - 1)
    if pipeline.fault == "quota-filled-with-repeats":
        return dataclasses.replace(pipeline, files=pipeline.readers + pipeline.readers // 2)
    return pipeline
