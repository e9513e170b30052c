"""Every static rule. Where two fire on one line, the earlier one here is the more specific and stands alone."""

from loadaudit.rules.la101_unreverted_patch import unreverted_patch
from loadaudit.rules.la102_unprotected_restore import unprotected_restore
from loadaudit.rules.la103_import_changes_process import import_changes_process
from loadaudit.rules.la104_thread_writes_global import thread_writes_global
from loadaudit.rules.la201_unraised_exception import unraised_exception
from loadaudit.rules.la202_swallowed_error import swallowed_error
from loadaudit.rules.la203_cancelled_exit import cancelled_exit
from loadaudit.rules.la204_silent_producer import silent_producer
from loadaudit.rules.la205_stop_in_getitem import stop_in_getitem
from loadaudit.rules.la206_endless_retry import endless_retry
from loadaudit.rules.la301_generator_holds_stream import generator_holds_stream
from loadaudit.rules.la302_discarded_stream import discarded_stream
from loadaudit.rules.la303_handle_opened_before_workers import handle_opened_before_workers
from loadaudit.rules.la304_forked_streams import forked_streams
from loadaudit.rules.la401_unpicklable_argument import unpicklable_argument
from loadaudit.rules.la402_unsharded_iterable import unsharded_iterable
from loadaudit.rules.la403_repeated_draws import repeated_draws
from loadaudit.rules.la404_sampler_epoch_not_set import sampler_epoch_not_set
from loadaudit.rules.la405_unsharded_training_loader import unsharded_training_loader
from loadaudit.rules.la406_sampler_seeded_by_rank import sampler_seeded_by_rank
from loadaudit.rules.la501_stored_sample_edited import stored_sample_edited
from loadaudit.rules.la502_change_missed_by_workers import change_missed_by_workers

RULES = (
    thread_writes_global,
    unprotected_restore,
    unreverted_patch,
    import_changes_process,
    unraised_exception,
    cancelled_exit,
    swallowed_error,
    silent_producer,
    stop_in_getitem,
    endless_retry,
    forked_streams,
    handle_opened_before_workers,
    discarded_stream,
    generator_holds_stream,
    unsharded_iterable,
    repeated_draws,
    sampler_epoch_not_set,
    sampler_seeded_by_rank,
    unpicklable_argument,
    unsharded_training_loader,
    stored_sample_edited,
    change_missed_by_workers,
)
