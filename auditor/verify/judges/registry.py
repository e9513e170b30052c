"""Every runtime check."""

from loadaudit.auditor.verify.judges.bad_labels import bad_labels
from loadaudit.auditor.verify.judges.bad_samples import bad_samples, scanned_samples
from loadaudit.auditor.verify.judges.broken_resume import broken_resume
from loadaudit.auditor.verify.judges.crash import crash
from loadaudit.auditor.verify.judges.data_bound import data_bound
from loadaudit.auditor.verify.judges.duplicate_samples import duplicate_samples
from loadaudit.auditor.verify.judges.global_state import global_state
from loadaudit.auditor.verify.judges.hang import hang
from loadaudit.auditor.verify.judges.idle_workers import idle_workers
from loadaudit.auditor.verify.judges.inexact_evaluation import inexact_evaluation
from loadaudit.auditor.verify.judges.lost_samples import lost_samples
from loadaudit.auditor.verify.judges.memory_growth import memory_growth
from loadaudit.auditor.verify.judges.patch_leak import patch_leak
from loadaudit.auditor.verify.judges.poorly_shuffled import poorly_shuffled
from loadaudit.auditor.verify.judges.random_evaluation import random_evaluation
from loadaudit.auditor.verify.judges.repeated_randomness import repeated_randomness
from loadaudit.auditor.verify.judges.shared_handle import shared_handle
from loadaudit.auditor.verify.judges.split_leakage import split_leakage
from loadaudit.auditor.verify.judges.split_mismatch import split_mismatch
from loadaudit.auditor.verify.judges.stream_leak import stream_leak
from loadaudit.auditor.verify.judges.swallowed_exception import swallowed_exception
from loadaudit.auditor.verify.judges.task_leaks import process_leak, thread_leak
from loadaudit.auditor.verify.judges.uneven_ranks import uneven_ranks
from loadaudit.auditor.verify.judges.unpicklable import unpicklable
from loadaudit.auditor.verify.judges.unraised_exception import unraised_exception
from loadaudit.auditor.verify.judges.worker_costs import oversized_storage, thread_oversubscription
from loadaudit.auditor.verify.judges.worker_info_race import worker_info_race
from loadaudit.auditor.verify.judges.worker_state import lost_worker_state, mutated_samples, stale_worker_state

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
    uneven_ranks,
    idle_workers,
    broken_resume,
    mutated_samples,
    stale_worker_state,
    lost_worker_state,
    thread_oversubscription,
    oversized_storage,
    bad_samples,
    split_leakage,
    split_mismatch,
    random_evaluation,
    inexact_evaluation,
    bad_labels,
    poorly_shuffled,
)
SCAN_CHECKS = (scanned_samples, split_leakage)
