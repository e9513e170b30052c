from __future__ import annotations

import ast
from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.loading.roles import may_run_in_thread, thread_frames
from loadaudit.rules.model.gate import calls_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.patches.writes import writes_in
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.scope import Scope


@rule(
    "LA104",
    "thread-writes-global",
    severity="error",
    confirmed_by="worker-info-race",
    remedy="keep it in a `threading.local()`, or pass it to the code that needs it",
)
def thread_writes_global(model: Model, module: Scope) -> Iterator[Hit]:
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
    for write in writes_in(model, module):
        if write.name.endswith(f".{knowledge.WORKER_IDENTITY}") and thread_frames(model, write.scope, write.node):
            message = "threads overwrite each other's worker identity, so several read the same shard"
            yield Hit(write.scope, write.node, message)
    for call in calls_to(model, module, knowledge.GLOBAL_SEEDS):
        scope = call.frame.scope
        if (
            not scope.enclosing(call.node, ast.If)
            and may_run_in_thread(model, scope)
            and thread_frames(model, scope, call.node)
        ):
            message = "a thread resets the random numbers of every other thread, and of the training loop"
            yield Hit(scope, call.node, message, remedy="give each thread a generator object of its own")
