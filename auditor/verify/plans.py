"""The passes, probes and tasks of each kind of run. What no selected check uses is left out."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from loadaudit.auditor.verify.judges.check import Check, Work
from loadaudit.runtime.plan import CHECKPOINTS, LEDGER, STEPS, Pass, Plan, Task

_ALWAYS: set[Work] = {"Exits", "Readers", "Lines", Pass.CHECKS}
_FOR_ADVICE: set[Work] = {Task.TWO_WORKERS}
_FOR_THE_REPORT: set[Work] = {"Mixtures", "Chance"}
"""Beside what the checks of contents use: the shares of the sources, and what `report --compare` needs."""
_ONLY_FOR_FACTORIES: set[Work] = {Pass.BREAKS, Pass.RESUME, "Ranks"}
# A factory's single process has been through everything else.
_UNDER_RANKS: set[Work] = {
    *(Pass.CHECKS, Pass.DRAW_ON, Pass.RESUME),
    *(LEDGER, "Exits", "Readers", "Randomness", "Shuffles", "State", "Parallelism"),
    *(Task.SAMPLER, Task.ONE_READER, Task.FIXED_SEED, Task.SURVEY),
}
_EPOCHS_UNDER_RANKS = 2
# The first run of a rehearsal has been through everything else.
_AFTER_RESTART: set[Work] = {
    *(Pass.CHECKS, Pass.DRAW_ON, Pass.ONWARD, Pass.RESTARTED, Task.SAMPLER),
    *(LEDGER, STEPS, CHECKPOINTS, "Readers", "Parallelism"),
}


class Plans:
    def __init__(self, base: Plan, checks: Iterable[Check], replays: bool, is_for_tuning: bool = False) -> None:
        self.base = base._replace(leaves_rest_to_sampler=is_for_tuning)
        self._work = _ALWAYS | {work for check in checks for work in check.uses}
        if LEDGER in self._work:
            self._work |= _FOR_ADVICE
        if Task.TRIAL in self._work:
            self._work |= _FOR_THE_REPORT
        if is_for_tuning:
            self._work -= {Task.SURVEY, Task.TRIAL}
        if base.shows_samples:
            self._work.add("Previews")
        self._timing: set[Work] = {Pass.TIMING, Pass.PROFILE, *([Pass.REPLAY] if replays else [])}

    def _of(self, work: Collection[Work]) -> Plan:
        return self.base._replace(
            passes=tuple(each for each in Pass if each in work),
            tasks=tuple(each for each in Task if each in work),
            probes=tuple(sorted(each for each in work if type(each) is str)),
        )

    def command(self, goes_onward: bool = False) -> Plan:
        onward: set[Work] = {Pass.ONWARD} if goes_onward else set()
        return self._of(self._work - _ONLY_FOR_FACTORIES - {STEPS} | self._timing | onward)

    def until_checkpoint(self) -> Plan:
        work = self._work - _ONLY_FOR_FACTORIES | _AFTER_RESTART - {Pass.ONWARD, Pass.RESTARTED} | {Pass.CHECKPOINT}
        return self._of(work)._replace(recorded_epochs=self.base.batches)

    def after_restart(self) -> Plan:
        return self._of(_AFTER_RESTART | self._work & {Task.SURVEY})._replace(recorded_epochs=self.base.batches)

    def factory_timing(self) -> Plan:
        return self._of(self._timing)

    def factory_checks(self) -> Plan:
        return self._of(self._work)

    def factory_ranks(self, world: int) -> Plan:
        work = self._work & _UNDER_RANKS - (set() if self.base.evaluation else {Task.SURVEY})
        return self._of(work)._replace(world=world, step="", epochs=_EPOCHS_UNDER_RANKS)

    def scan(self) -> Plan:
        return self._of({Pass.SCAN, *([LEDGER] if Task.TRIAL in self._work else [])})

    def speed_trial(self) -> Plan:
        return self._of({Pass.TIMING})._replace(epochs=None)

    def data_trial(self) -> Plan:
        work = self._work - _ONLY_FOR_FACTORIES - {STEPS} | {"Fingerprints"}
        return self._of(work)._replace(leaves_rest_to_sampler=False)
