"""The part of a loader's report that says what its batches hold."""

from __future__ import annotations

from loadaudit.auditor.report.model import Loader
from loadaudit.auditor.verify.contents.feeds import feed_of
from loadaudit.auditor.verify.contents.fields import fields_of, sources_of
from loadaudit.auditor.verify.recording import LoaderRecord


def add_contents(summary: Loader, loader: LoaderRecord) -> None:
    summary.fields, summary.sources, summary.feed = fields_of(loader), sources_of(loader), feed_of(loader)
    if loader.recording.probed.plan.shows_samples:
        from loadaudit.auditor.verify.contents.previews import preview_of  # Only this needs Pillow.

        summary.preview = preview_of(loader)
