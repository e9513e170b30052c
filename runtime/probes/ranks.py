"""Whether the loader's code asks for its rank."""

from __future__ import annotations

from types import FrameType

from ..events.log import Tally
from ..events.run import RankAsked
from ..inspection.bytecode import Line
from ..origins import USER, is_through_torch, outward, stack_of
from .probe import Probe

RANK_VARIABLES = ("RANK", "LOCAL_RANK", "GLOBAL_RANK", "WORLD_SIZE", "SLURM_PROCID")


class Ranks(Probe):
    def install(self) -> None:
        self._tally = Tally(self.log)
        for name in ("get_rank", "get_world_size", "is_initialized"):
            self.tracer.on_call("distributed/distributed_c10d.py", name, self._called)
        self.tracer.on_words(RANK_VARIABLES, self._named)

    def _called(self, frame: FrameType) -> None:
        caller = frame.f_back
        if caller and (not is_through_torch(caller) or caller.f_code.co_filename.endswith("data/distributed.py")):
            self._note(caller)

    def _named(self, frame: FrameType, line: Line) -> None:
        if line.names & {"environ", "getenv"}:
            self._note(frame)

    def _note(self, frame: FrameType) -> None:
        on_import = any(each.function == "<module>" and each.origin == USER for each in outward(frame))
        if on_import or self.session.is_building or self.context.is_loading:
            stack, self.session.rank_was_asked = stack_of(frame), True
            self._tally.add(stack[:1], lambda: RankAsked(stack, on_import))
