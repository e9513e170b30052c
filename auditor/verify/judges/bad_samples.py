from __future__ import annotations

from collections.abc import Iterator

from loadaudit.auditor.report.escaping import counted
from loadaudit.auditor.report.model import BadSample
from loadaudit.auditor.verify.judges.check import Observation, check, users_first
from loadaudit.auditor.verify.recording import LoaderRecord, Recording
from loadaudit.auditor.verify.scans import causes_of
from loadaudit.runtime.events.scan import ScanEnded

_MESSAGES = {
    "raises": ("{} cannot be read", "error"),
    "dies": ("{} cannot be read without killing or stalling the reader", "error"),
    "swallowed": ("{} cannot be read, and the error is swallowed here", "warning"),
    "nan": ("NaN in {}", "warning"),
    "structure": ("another structure or type than the rest in {}", "warning"),
    "shape": ("another shape than the rest in {}", "warning"),
}
_SHOWN = 8


def _read_whole(loader: LoaderRecord) -> str:
    ended = loader.of(ScanEnded)
    if ended and ended[0].complete:
        return ""
    why = "an error ended the stream" if ended else "the scan was interrupted"
    return f"{why} after {counted(loader.recording.probed.batches, 'sample')}"


@check(
    "LA926",
    "bad-samples",
    remedy="repair these samples, or take them out of the dataset",
    needs=[_read_whole],
    applies=lambda loader: loader.recording.is_scan,
)
def bad_samples(recording: Recording) -> Iterator[Observation]:
    """With `--scan`: samples raise, are swallowed, hold NaN, or differ in structure, type or shape from the rest.

    Each is named by its index and by the file that it opened, grouped by cause. A form counts as odd where nine samples
    in ten share another.
    """
    for loader in recording.loaders:
        for cause, stack in causes_of(loader):
            message, severity = _MESSAGES[cause.kind]
            more = f", and {cause.count - _SHOWN:,} more" if cause.count > _SHOWN else ""
            yield Observation(
                message.format(counted(cause.count, "sample")),
                users_first([*stack, *loader.made]),
                [cause.what, ", ".join(map(_name, cause.samples[:_SHOWN])) + more],
                severity=severity,
                subject=f"{cause.kind} {cause.what.partition(':')[0] if stack else cause.what}",
            )


def _name(sample: BadSample) -> str:
    return f"index {sample.index}" + (f" ({sample.file})" if sample.file else "")
