from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.analysis.gate import Trigger
from loadaudit.rules.analysis.roles import runs_in_thread
from loadaudit.rules.analysis.site import Site
from loadaudit.rules.analysis.targets import GLOBAL_SEEDS
from loadaudit.rules.analysis.writes import writes_in
from loadaudit.rules.rule import Hit, rule


@rule(
    "LA104",
    "thread-writes-global",
    severity="error",
    trigger=Trigger.GLOBAL_IN_THREAD,
    confirmed_by="worker-info-race",
    remedy="keep it in a `threading.local()`, or pass it to the code that needs it",
)
def thread_writes_global(site: Site) -> Iterator[Hit]:
    """A worker thread writes something that the whole process shares.

    torch's `_worker_info` and the global random seeds are one per process. Threads that each set them overwrite one
    another, so several read the same shard, or the training loop's own random numbers are reset.

    Example:
        import threading, torch

        def serve(seed, job):
            torch.manual_seed(seed)
            job()

        def launch(job):
            threading.Thread(target=serve, args=(1, job)).start()

    Instead:
        import threading, torch

        def serve(seed, job):
            job(torch.Generator().manual_seed(seed))

        def launch(job):
            threading.Thread(target=serve, args=(1, job)).start()

    Quiet for thread-locals, process workers, and seeds under a condition, which may tell threads from processes.
    """
    identities = [write for write in writes_in(site) if write.name.endswith("._worker_info")]
    seeds = [call for call in site.calls("seed", "manual_seed") if site.external(call.func) & GLOBAL_SEEDS]
    seeds = [call for call in seeds if not site.conditions(call)]
    if not (identities or seeds) or not runs_in_thread(site.names, site.scope):
        return
    for write in identities:
        yield Hit(write.node, "threads overwrite each other's worker identity, so several read the same shard")
    for call in seeds:
        message = "a thread resets the random numbers of every other thread, and of the training loop"
        yield Hit(call, message, remedy="give each thread a generator object of its own")
