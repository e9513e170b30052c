"""From the settings that are offered to the change in the user's files."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from loadaudit.auditor.check.fixing import Fixed
from loadaudit.auditor.config.settings import SettingsFinder
from loadaudit.auditor.errors import Refusal
from loadaudit.auditor.report.escaping import plain_lines
from loadaudit.auditor.report.model import Report
from loadaudit.auditor.tune import drafts
from loadaudit.auditor.tune.comparison import Disagreement
from loadaudit.auditor.tune.editing import Editor
from loadaudit.auditor.tune.subject import Settings, Subject
from loadaudit.auditor.tune.trials import OutOfTime, Trials
from loadaudit.auditor.tune.vetting import Vetting
from loadaudit.auditor.verify.crossings import program_of
from loadaudit.auditor.verify.sources import on_deep_stack
from loadaudit.rules.engine.rewrite import NotRewritable
from loadaudit.runtime.origins import users_of


@dataclass
class Change:
    subject: Subject
    offered: Settings
    trials: Trials
    vetting: Vetting
    settings: SettingsFinder
    began: float
    """When the first run did, by the wall clock."""

    def make(self, report: Report, writes: bool) -> str:
        """Says in the report what to change, and returns the diff."""
        tuning = report.loaders[0].tuning
        assert tuning
        try:
            drafts.require_unchanged([each.path for each in users_of(self.subject.made)], self.began)
            editor, edits = on_deep_stack(self._draft)
            tuning.changes = editor.changes
            if edits:
                on_deep_stack(lambda: drafts.require_no_new_finding(edits, self._data_files(), self.settings))
            if edits and writes:
                self._test(edits, editor.written)
                drafts.require_unchanged(self.subject.record.recording.sources.linted_files, self.began)
                for edit in edits:
                    edit.save()
        except (Refusal, NotRewritable, OSError) as error:
            # An edit that fails its test is an answer. A file that cannot be written is a failure.
            if writes and not isinstance(error, Refusal):
                report.failure = f"the change could not be written: {error}"
            else:
                report.messages.append(f"{'Nothing was written' if writes else '`--apply` would refuse'}: {error}.")
            return ""
        rest = "" if editor.written == self.offered else " The other changes are yours to make."
        if edits and writes:
            report.messages.append(f"The edited script was run and compared, and the change was written.{rest}")
        elif edits:
            report.messages.append(f"`--apply` tests the change, and writes it.{rest}")
        elif writes:
            report.messages.append("Nothing was written: the change is yours to make.")
        return plain_lines(b"".join(each.diff() for each in edits).decode(errors="replace"))

    def _draft(self) -> tuple[Editor, list[Fixed]]:
        recording = self.subject.record.recording
        program = program_of(self.subject.record)
        editor = Editor(program, self.subject.made, recording.sources.user_files, is_factory=not recording.is_command)
        return editor, editor.apply(self.offered)

    def _data_files(self) -> list[str]:
        return [*(each.path for each in users_of(self.subject.made)), *self.subject.loading_files]

    def _test(self, edits: list[Fixed], written: Settings) -> None:
        """One more run, which the budget does not bound."""
        self.trials.lift_deadline()
        before = self.vetting.present()
        assert not isinstance(before, str)  # Nothing is offered without it.
        plan = self.vetting.plan._replace(
            drafts={each.path: each.after.decode("latin-1") for each in edits},
            tuned=drafts.place_after(edits, self.subject.made),
        )
        with contextlib.suppress(OutOfTime):
            after = self.vetting.judged(self.trials.run({}, plan, self.vetting.batches))
            if isinstance(after, str):
                raise Refusal(f"the edited script failed: {after}")
            wanted = self.subject.settings_with(written)
            drafts.require_only_the_tuned_changed(before.run, after.run, edits, self.subject.made, wanted)
            if isinstance(answer := self.vetting.compare(before, after), Disagreement):
                raise Refusal(f"in the edited script, {answer.reason}")
            return
        raise Refusal("the run of the edited script was interrupted")
