"""The runtime checks, as the manual describes them. Each has a judge in `verify.judges`."""

from __future__ import annotations

from typing import NamedTuple


class Described(NamedTuple):
    code: str
    name: str
    severity: str
    remedy: str
    manual: str


RUNTIME_CHECKS = (
    Described(
        "LA901",
        "patch-leak",
        "error",
        "save the original first, and put it back in a `finally`",
        """A torch attribute or dispatch table differs after the loader has gone.

        torch is compared with a snapshot from its import, after the epochs, the breaks and the errors. What torch
        rebinds by itself is left out, and so is what a library patches outside `torch.utils.data` while it is imported.
        """,
    ),
    Described(
        "LA902",
        "global-state",
        "warning",
        "leave the choice to the program's entry point, or put the old value back",
        """The pickler table, the start method or the sharing strategy has changed.

        Each belongs to the whole process, so unrelated code changes with it. A command's own script may choose them. A
        change that a library makes while it is imported is a note.
        """,
    ),
    Described(
        "LA903",
        "unraised-exception",
        "error",
        "put `raise` in front of it",
        """A line that builds an exception and drops it has run.

        So the condition that it guards against occurs in your data, and the loader carries on.
        """,
    ),
    Described(
        "LA904",
        "swallowed-exception",
        "warning",
        "catch only the errors that you expect, and log or count each one",
        """Errors were raised while loading, and dropped without a word.

        It gives their type, their count and the first message. A narrow handler counts only where it skips a sample or
        puts a blank in its place. Errors that are logged, forwarded or used for control flow do not count. A future
        that fails and is passed over counts too.
        """,
    ),
    Described(
        "LA905",
        "stream-leak",
        "error",
        "open it in a `with` block, or close it in a `finally`",
        """Open streams grow in number, or outlive the loader.

        It counts files, raw descriptors, sockets, pipes and torch's `StreamWrapper`s by the line that opened them, in
        every process, within an epoch and after each epoch, break and error. One handle for each shard is healthy. A
        stream that only the garbage collector closes is a note.
        """,
    ),
    Described(
        "LA906",
        "thread-leak",
        "warning",
        "in a `finally`, tell the thread to stop, unblock its queue, and join it",
        """Threads grow in number with each epoch, break or error.

        It gives the line that started them. A steady set, such as a progress bar's monitor or a pool, is healthy.
        """,
    ),
    Described(
        "LA907",
        "process-leak",
        "error",
        "stop and join it in a `finally`, and keep no old iterator",
        """Child processes grow in number with each epoch, break or error.

        It gives the line that started them. Persistent workers and the resource tracker are healthy.
        """,
    ),
    Described(
        "LA908",
        "memory-growth",
        "warning",
        "keep nothing for each sample, or bound what you keep",
        """Private memory keeps growing, or forked workers copy their parent's by reading it.

        It names the container that grows, or the large one whose reference counts make the workers copy it. Memory
        maps, bounded caches and caches that level off after one epoch are healthy. It needs Linux.
        """,
    ),
    Described(
        "LA909",
        "shared-handle",
        "error",
        "keep the path, and open the file at first use in each worker",
        """Several workers move one file offset, so they read each other's bytes.

        The file was opened before the fork. `os.pread`, memory maps and logs that are appended to are healthy. It also
        confirms forked streams, by a read of one that is already drained or closed.
        """,
    ),
    Described(
        "LA910",
        "duplicate-samples",
        "error",
        "in `__iter__`, take only this worker's share, by `torch.utils.data.get_worker_info()`",
        """Samples come more often than they should: from several workers or ranks, or from one reader.

        Rows are told apart by the sampler's keys, by their contents, or by spans of tokens, so packed documents count
        too. A stream with no end is judged on its first pass. It also finds a buffer that is reused, and batches that
        overlap. Twins in the data, boilerplate, sampling with replacement and a sampler's padding are healthy, and so
        are tensor-, context- and pipeline-parallel ranks.
        """,
    ),
    Described(
        "LA911",
        "lost-samples",
        "error",
        "start afresh in each `__iter__`, and make `__len__` tell the truth",
        """Samples never reach the loop.

        An epoch is shorter than `len()`, later epochs are empty, the workers or ranks together get less than a single
        reader, or a sampler cannot reach most rows. Rows outside a `Subset`, `drop_last`, a random subset that changes
        with the epoch, and a factory that returns a one-shot generator are healthy.
        """,
    ),
    Described(
        "LA912",
        "repeated-randomness",
        "warning",
        "use the global generators, which torch seeds anew for each worker and epoch",
        """Random draws or shuffles repeat across workers, ranks, epochs or samples.

        It compares the state of every generator that is drawn from, and the order of the epochs wherever something
        shuffles. Seeding for each index is deliberate, and so is a seed that the readers of a stream share. Evaluation
        is healthy, and so are ranks that share a batch by design. In a factory, loadaudit calls `set_epoch` as a
        training loop would.
        """,
    ),
    Described(
        "LA913",
        "unpicklable",
        "warning",
        "use a module-level function, or leave it out in `__getstate__` and make it again in the worker",
        """Spawned workers could not start, as on macOS, on Windows, and on Linux from Python 3.14.

        It names the attribute that cannot be pickled, or loaded again, and says whether dill could send it. It is tried
        as multiprocessing would, so shared values and queues pass. A loader with an explicit fork context is not tried,
        and what only a library holds is a note.
        """,
    ),
    Described(
        "LA914",
        "worker-info-race",
        "error",
        "keep it in a `threading.local()`, or pass it to the code that needs it",
        """Threads overwrite torch's worker identity, which is one for the whole process.

        `get_worker_info()` then gives several threads the same answer, so they read the same shard.
        """,
    ),
    Described(
        "LA915",
        "hang",
        "error",
        "see what the stacks wait for; if it is only slow, raise --timeout",
        """The loader made no progress for `--timeout` seconds.

        It says whether the code spins or waits, and shows the stack of every thread in every process. It names a thread
        that died, a thread or a native pool that a forked worker lacks, and an empty loader that is started again and
        again.
        """,
    ),
    Described(
        "LA916",
        "crash",
        "error",
        "fix the error, or the sample that causes it",
        """The loader raised, or one of its processes or threads died.

        It names the sample and its file where they are known. A process that ends before its work is done has crashed,
        also with exit status 0.
        """,
    ),
    Described(
        "LA917",
        "data-bound",
        "note",
        "see the hot lines",
        """The training step waits for data: a perfect loader would be over 1.2 times faster, by the whole interval.

        It needs `--step` or `--replay`. It fails a run only with `--fail-on data-bound`.
        """,
    ),
    Described(
        "LA918",
        "uneven-ranks",
        "error",
        "filter before the split, or stop all ranks at the same step",
        """Ranks yield different numbers of batches, which hangs DistributedDataParallel.

        A command that uses `Join`, or that can leave its loop at a fixed step, is healthy, and so is evaluation.
        """,
    ),
    Described(
        "LA919",
        "idle-workers",
        "error",
        "split the data into at least as many shards as there are workers on all ranks",
        """A worker or a rank gets nothing to read.

        For a worker it is a note. An epoch with fewer batches than workers is healthy.
        """,
    ),
    Described(
        "LA920",
        "broken-resume",
        "error",
        "save the epoch, the RNG state and the number of batches yielded; apply them once, in the next `__iter__`",
        """After a resume from a saved state, samples are lost or repeated, or an epoch has an earlier one's order.

        The state is saved in mid-epoch, at the last batch, after the loop, in epoch two, and twice running. It is
        pickled and goes into a fresh loader, which runs one epoch further. `state_dict` and an iterator's `get_state`
        both count. Augmentation may differ, and so may the order of the same remaining samples. A loss is a note only
        where a shuffle buffer can hold it.

        With `--resume`, a command is killed after its first checkpoint and started again. What it then trains on is
        compared with an unbroken run, into the next epoch. A crash at the restart is this finding too.
        """,
    ),
    Described(
        "LA921",
        "mutated-samples",
        "error",
        "copy the stored sample before you change it",
        """Fetching changes the stored samples, so they drift from epoch to epoch.

        It names the attribute and the line that writes to it. Caches that fill and counters are healthy. Where the
        workers end with each epoch, and their edits with them, it is a note.
        """,
    ),
    Described(
        "LA922",
        "stale-worker-state",
        "error",
        "keep the value in shared memory, as a `multiprocessing.Value`, or do without `persistent_workers`",
        """The main process changed the dataset between epochs, and persistent workers never saw it.

        It names the attribute. Shared memory is healthy, and so are attributes that the workers never read or that they
        advance by themselves.
        """,
    ),
    Described(
        "LA923",
        "lost-worker-state",
        "note",
        "fill it before the workers start, keep it on disk or in shared memory, or use `persistent_workers`",
        """A cache fills in workers that end with the epoch, so it never hits.

        It names the attribute. Handles that are opened at first use are healthy, and so is a cache that hits in an
        epoch.
        """,
    ),
    Described(
        "LA924",
        "thread-oversubscription",
        "note",
        "limit the library to one thread in `worker_init_fn`, as with `threadpoolctl` or `cv2.setNumThreads(1)`",
        """Native thread pools in the workers exceed the cores.

        Cores are counted by the affinity mask and the container's quota, and shared between the ranks of a machine. A
        pool is healthy unless it works beside the worker in most fetches, so one that only reads files is.
        """,
    ),
    Described(
        "LA925",
        "oversized-storage",
        "note",
        "return `view.clone()` instead",
        """A tensor in a batch is a view, and sends many times its size through shared memory.

        Views of a storage that is shared already, or that the dataset keeps, are healthy.
        """,
    ),
    Described(
        "LA926",
        "bad-samples",
        "warning",
        "repair these samples, or take them out of the dataset",
        """Samples hold NaN or infinity. With `--scan`: they raise, are swallowed, or differ in form from the rest.

        A normal run reports a batch only where the loss that follows is not finite, so NaN as a marker and -inf in a
        mask are healthy. A scan names each sample by its index and by the file that it opened, grouped by cause. A
        structure, type or shape counts as odd where nine samples in ten share another.
        """,
    ),
    Described(
        "LA927",
        "split-leakage",
        "error",
        "split first, with a seed that every rank and run shares, and only then oversample, copy or cut windows",
        """Samples that are evaluated on are also trained on.

        They are found by index, by the bytes of their files, by their contents before augmentation, and by spans of
        tokens, also on another rank or after a restart. Twins that the data itself holds, boilerplate and rows that are
        equal by chance are healthy. Scoring the training set beside a true validation set is a note. A large set is
        sampled, and `--scan` compares all of it.
        """,
    ),
    Described(
        "LA928",
        "split-mismatch",
        "warning",
        "convert, scale and normalise both splits with the same code, and leave out only the augmentation",
        """Evaluation's inputs have another type, scale, normalisation or channel order, or its classes other numbers.

        Inputs are compared as the model gets them, so a step may prepare them itself. Strong augmentation, other sizes
        and a series that drifts are healthy.
        """,
    ),
    Described(
        "LA929",
        "random-evaluation",
        "warning",
        "give evaluation a dataset object of its own, with a transform that draws nothing",
        """Evaluation runs training's random transforms.

        Two `Subset`s of one dataset share its transform. Randomness that belongs to the evaluation, such as masking or
        sampled negatives, is a note.
        """,
    ),
    Described(
        "LA930",
        "inexact-evaluation",
        "warning",
        "keep `drop_last` for training, and give every evaluation sample to one rank",
        """An evaluation leaves samples out.

        Padding so that all ranks get equal shares is a note. A limit that the program sets on the batches is healthy.
        """,
    ),
    Described(
        "LA931",
        "bad-labels",
        "warning",
        "mask the targets by their place, and shift them once",
        """The targets of a model of tokens teach too little, or the wrong thing.

        A tenth of the rows or more have no target; padding counts in the loss; the end token is in the inputs but never
        a target; or a causal model's targets equal its inputs, or are shifted twice. Targets are judged where a
        cross-entropy gets them. Where none is seen, `labels` with -100 count. Masked language models, masked prompts,
        autoencoders and an ignore index in segmentation are healthy.
        """,
    ),
    Described(
        "LA932",
        "poorly-shuffled",
        "warning",
        "pass `shuffle=True`, or a sampler that shuffles",
        """Training batches come sorted by class or by source, in long runs.

        A shuffle buffer that is too small for sorted shards counts too. Length buckets, P-K samplers and series in time
        order are healthy. For a lone factory with no step, which may be one for evaluation, it is a note.
        """,
    ),
)
