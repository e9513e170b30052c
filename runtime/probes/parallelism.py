"""Which ranks the program means to get the same batches, and which must not."""

from __future__ import annotations

import re
import sys
from types import FrameType
from typing import Any

from ..events.log import Tally
from ..events.samples import RanksGrouped, UnevenAllowed
from .probe import Probe

_MODEL_PARALLEL = re.compile(
    r"(tp|cp|pp|sp|mp|tensor|context|pipe|pipeline|seq|sequence|model|ulysses|ring)([-_ ]?(parallel|model|group))*",
    re.IGNORECASE,
)


class Parallelism(Probe):
    def install(self) -> None:
        self._tally = Tally(self.log)
        self.tracer.on_call("algorithms/join.py", "__enter__", lambda frame: self._tally.add("join", UnevenAllowed))
        self.tracer.on_call("distributed/device_mesh.py", "__init__", lambda frame: self._mesh_made)
        self.tracer.on_call("tensor/parallel/api.py", "parallelize_module", self._module_split)
        self.tracer.on_call("pipelining/stage.py", "__init__", lambda frame: self._stage_made)
        self.tracer.on_call("nn/parallel/distributed.py", "__init__", lambda frame: self._model_replicated)

    def _note(self, ranks: list[int], share_batches: bool) -> None:
        if len(ranks) > 1:
            self._tally.add((*ranks, share_batches), lambda: RanksGrouped(ranks, share_batches))

    def _mesh_made(self, frame: FrameType, result: None) -> None:
        """The name of a dimension is all that a mesh says of its purpose."""
        mesh = frame.f_locals["self"]
        for dimension, name in enumerate(getattr(mesh, "mesh_dim_names", None) or ()):
            if _MODEL_PARALLEL.fullmatch(name):
                self._note_along(mesh.mesh, dimension)

    def _note_along(self, ranks: Any, dimension: int) -> None:
        for group in ranks.transpose(dimension, -1).reshape(-1, ranks.shape[dimension]).tolist():
            self._note(group, share_batches=True)

    def _module_split(self, frame: FrameType) -> None:
        if (mesh := frame.f_locals.get("device_mesh")) is not None:
            self._note_along(mesh.mesh, -1)

    def _stage_made(self, frame: FrameType, result: None) -> None:
        stage = frame.f_locals["self"]
        if hasattr(stage, "group") and hasattr(stage, "stage_index"):
            self._note(_ranks_of(stage.group), share_batches=True)

    def _model_replicated(self, frame: FrameType, result: None) -> None:
        if (group := vars(frame.f_locals["self"]).get("process_group")) is not None:
            self._note(_ranks_of(group), share_batches=False)


def _ranks_of(group: Any) -> list[int]:
    distributed = sys.modules["torch.distributed"]
    return list(distributed.get_process_group_ranks(group or distributed.group.WORLD))
