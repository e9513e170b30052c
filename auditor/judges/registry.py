"""Every runtime check."""

from loadaudit.auditor.judges.crash import crash
from loadaudit.auditor.judges.data_bound import data_bound
from loadaudit.auditor.judges.duplicate_samples import duplicate_samples
from loadaudit.auditor.judges.global_state import global_state
from loadaudit.auditor.judges.hang import hang
from loadaudit.auditor.judges.lost_samples import lost_samples
from loadaudit.auditor.judges.memory_growth import memory_growth
from loadaudit.auditor.judges.patch_leak import patch_leak
from loadaudit.auditor.judges.repeated_randomness import repeated_randomness
from loadaudit.auditor.judges.shared_handle import shared_handle
from loadaudit.auditor.judges.stream_leak import stream_leak
from loadaudit.auditor.judges.swallowed_exception import swallowed_exception
from loadaudit.auditor.judges.task_leaks import process_leak, thread_leak
from loadaudit.auditor.judges.unpicklable import unpicklable
from loadaudit.auditor.judges.unraised_exception import unraised_exception
from loadaudit.auditor.judges.worker_info_race import worker_info_race

CHECKS = (
    patch_leak,
    global_state,
    unraised_exception,
    swallowed_exception,
    stream_leak,
    thread_leak,
    process_leak,
    memory_growth,
    shared_handle,
    duplicate_samples,
    lost_samples,
    repeated_randomness,
    unpicklable,
    worker_info_race,
    hang,
    crash,
    data_bound,
)
