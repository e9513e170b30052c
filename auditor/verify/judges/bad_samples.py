"""LA926: what a scan found in the samples, or a normal run in the batches."""

from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.model import BadSample, Outcome, Status
from loadaudit.auditor.verify.judges.check import Observation, check, each_loader
from loadaudit.auditor.verify.judges.evidence import checked_batches, watched
from loadaudit.auditor.verify.places import users_first
from loadaudit.auditor.verify.recording import LoaderRecord
from loadaudit.auditor.verify.scans import causes_of, samples_read
from loadaudit.runtime.events.code import NonFinite
from loadaudit.runtime.events.scan import ScanEnded, ScanEnding
from loadaudit.runtime.plan import Pass

_MESSAGES = {
    "raises": ("{} cannot be read", "error"),
    "dies": ("{} cannot be read without killing or stalling the reader", "error"),
    "swallowed": ("{} cannot be read, and the error is swallowed here", "warning"),
    "nan": ("NaN in {}", "warning"),
    "infinity": ("infinity in {}", "warning"),
    "structure": ("another structure or type than the rest in {}", "warning"),
    "shape": ("another shape than the rest in {}", "warning"),
}
_SHOWN = 8
_MARKER_SHARE = 0.5
"""A value that most samples hold is a marker or a mask."""


def _read_whole(loader: LoaderRecord) -> str | None:
    endings, read = {each.ending for each in loader.of(ScanEnded)}, counted(samples_read(loader), "sample")
    if not endings:
        return f"the scan was interrupted after {read}"
    if ScanEnding.ERROR in endings:
        return f"an error ended the stream after {read}"
    if ScanEnding.OUT_OF_TIME in endings:
        return f"it had not ended after {read}; a higher --timeout reads further"
    return None


def _scanned(loader: LoaderRecord) -> Outcome:
    went_round = any(each.ending is ScanEnding.WENT_ROUND for each in loader.of(ScanEnded))
    read = counted(samples_read(loader), "sample")
    return Outcome(Status.PASSED, f"{read}, until the stream only repeated itself" if went_round else f"all {read}")


@check("bad-samples", uses=[Pass.SCAN], needs=[_read_whole], concludes=_scanned)
@each_loader
def scanned_samples(loader: LoaderRecord) -> Iterator[Observation]:
    for cause, stack, error in causes_of(loader):
        message, severity = _MESSAGES[cause.kind]
        if cause.kind in ("nan", "infinity") and cause.count >= max(_MARKER_SHARE * samples_read(loader), _SHOWN):
            severity = "note"
        more = f", and {cause.count - _SHOWN:,} more" if cause.count > _SHOWN else ""
        yield Observation(
            message.format(counted(cause.count, "sample")),
            users_first([*stack, *loader.made]),
            [cause.what, ", ".join(map(_name, cause.samples[:_SHOWN])) + more],
            severity=severity,
            subject=f"{cause.kind} {error if stack else cause.what}",
        )


def _name(sample: BadSample) -> str:
    return f"index {sample.index}" + (f" ({sample.file})" if sample.file else "")


def _describe(loader: LoaderRecord, event: NonFinite) -> str:
    return f"{event.what} in {event.field} of {event.count:,} of {counted(checked_batches(loader), 'batch')}"


def _all_finite(loader: LoaderRecord) -> Outcome:
    events = loader.of(NonFinite)
    for event in (each for each in events if each.spoils_loss is None):
        why = f"{_describe(loader, event)}; no loss followed to show whether it is a marker. --scan names the samples"
        return Outcome(Status.UNDECIDED, why)
    if events:
        return Outcome(Status.PASSED, f"{_describe(loader, events[0])}, and the loss stays finite")
    return Outcome(Status.PASSED, f"no NaN or infinity in {counted(checked_batches(loader), 'batch')}")


@check("bad-samples", uses=["Values"], needs=[watched], concludes=_all_finite)
@each_loader
def bad_samples(loader: LoaderRecord) -> Iterator[Observation]:
    for event in (each for each in loader.of(NonFinite) if each.spoils_loss):
        yield Observation(
            f"a batch holds {event.what}, and the loss that follows is not finite",
            loader.made,
            [_describe(loader, event)],
            remedy="find the samples with --scan, and repair them or take them out of the dataset",
            subject=event.field,
        )
