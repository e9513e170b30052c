"""The step whose checkpoint a restarted command has loaded."""

from __future__ import annotations

from loadaudit.auditor.ledger.answers import Unknown
from loadaudit.auditor.verify.recording import Recording
from loadaudit.auditor.verify.run import Run
from loadaudit.runtime.events.restart import CheckpointRead, CheckpointWritten, Stepped, TrainerSeen
from loadaudit.runtime.events.run import Finished

_SAVE_SOONER = {
    "Trainer": "`save_steps=20`",
    "Lightning": "`ModelCheckpoint(every_n_train_steps=20)`",
}
_LOAD_IT = {"Trainer": "`resume_from_checkpoint`", "Lightning": "`ckpt_path`"}


def trainer_of(recording: Recording) -> TrainerSeen | None:
    seen = [*(recording.restarted.of(TrainerSeen) if recording.restarted else ()), *recording.of(TrainerSeen)]
    return seen[0] if seen else None


def saved_step(recording: Recording) -> int | Unknown:
    first, second = recording.probed, recording.restarted.probed if recording.restarted else None
    if first.has_ranks_elsewhere:
        return Unknown("ranks on other machines cannot see this run's checkpoint; rehearse it on one machine")
    written = sorted({each.step for each in first.of(CheckpointWritten)})
    if second is None or not (written or second.has(Stepped)):
        return _no_checkpoint(recording)
    start = _weights_by_step(second).get(0)
    if start is None:
        if second.stalled_for:
            return Unknown(f"the second command made no progress for {second.stalled_for:.0f} s; raise --timeout")
        return Unknown(f"the second command trained on nothing after step {written[-1]:,}; let it train for longer")
    matches = [step for step, weights in _weights_by_step(first).items() if weights == start and start]
    has_read = second.has(CheckpointRead)
    # A step that leaves the weights as they are, as at the start of a warm-up, has the digest of the one before.
    if announced := [step for step in written if step in matches and (has_read or 0 not in matches)]:
        return announced[-1]
    if matches and 0 not in matches:
        return matches[-1]
    if not written:
        return _no_checkpoint(recording)
    if matches or not has_read:
        trainer = trainer_of(recording)
        how = f", by {_LOAD_IT[trainer.name]}" if trainer else ""
        return Unknown(
            f"the second command did not load the checkpoint of step {written[-1]:,}; "
            f"pass --resume-with a command that does{how}, or make the one that it resumes from come first"
        )
    if len(written) > 1:
        return Unknown("the second command starts with other weights than any step had, so its checkpoint is unknown")
    return written[0]  # The weights were sharded anew, rounded or averaged.


def _weights_by_step(run: Run) -> dict[int, str]:
    steps = run.of(Stepped)
    rank = min((each.reader.rank for each in steps), default=0)
    return {each.step: each.weights for each in steps if each.reader.rank == rank}


def _no_checkpoint(recording: Recording) -> Unknown:
    trainer = trainer_of(recording)
    how = f", as with {_SAVE_SOONER[trainer.name]}" if trainer else ""
    if not recording.probed.has(Finished):
        return Unknown(f"the command ended with no checkpoint to resume from; make it save as it trains{how}")
    batches = recording.probed.plan.batches
    return Unknown(
        f"no checkpoint came within {batches:,} batches; make the command save sooner{how}, or raise --batches"
    )
