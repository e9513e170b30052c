"""Settings of the whole process, and who changed them."""

from __future__ import annotations

import functools
import pickle
import sys
from types import FrameType
from typing import Any

from ..origins import USER, is_through_torch, locate, outward, stack_of
from .probe import Probe

_SETTERS = (
    ("start method", "multiprocessing/context.py", "set_start_method"),
    ("sharing strategy", "torch/multiprocessing/__init__.py", "set_sharing_strategy"),
    ("pickler table", "dill/__init__.py", "extend"),
    ("default dtype", "torch/__init__.py", "set_default_dtype"),
    ("default dtype", "torch/__init__.py", "set_default_tensor_type"),
    ("default device", "torch/__init__.py", "set_default_device"),
    ("deterministic mode", "torch/__init__.py", "use_deterministic_algorithms"),
)
_LIBRARY_SETTINGS = ("pickler table", "start method", "sharing strategy")
_NATIVE_SETTERS = {"set_grad_enabled": "grad mode", "set_num_threads": "thread count"}


def _settings() -> dict[str, str]:
    found = {"pickler table": f"{len(pickle._Pickler.dispatch)} entries"}  # type: ignore[attr-defined]
    chosen = getattr(
        getattr(sys.modules.get("multiprocessing.context"), "_default_context", None), "_actual_context", None
    )
    found["start method"] = chosen._name if chosen else "unset"
    torch: Any = sys.modules.get("torch")
    if torch and not getattr(torch.__spec__, "_initializing", False):
        device = getattr(getattr(torch, "_GLOBAL_DEVICE_CONTEXT", None), "device_context", None)
        found |= {
            "sharing strategy": torch.multiprocessing.get_sharing_strategy(),
            "default dtype": str(torch.get_default_dtype()),
            "default device": str(device.device if device else "cpu"),
            "grad mode": str(torch.is_grad_enabled()),
            "deterministic mode": str(torch.are_deterministic_algorithms_enabled()),
            "thread count": str(torch.get_num_threads()),
        }
    return found


class GlobalState(Probe):
    checks = ("global-state",)

    def install(self) -> None:
        self._first = _settings()
        self._latest = dict(self._first)
        self._setters: dict[str, list[dict[str, Any]]] = {}
        for setting, file, function in _SETTERS:
            self.tracer.on_call(file, function, functools.partial(self._setter_called, setting))
        self.tracer.on_words(_NATIVE_SETTERS, lambda frame, line: self._native_setter(frame, line.names))

    def _setter_called(self, setting: str, frame: FrameType) -> Any:
        caller = frame.f_back
        if caller and not is_through_torch(caller):
            self._note(setting, caller)
        return lambda frame, result: self._latest.update(_settings())

    def _native_setter(self, frame: FrameType, names: set[str]) -> None:
        for word in names & _NATIVE_SETTERS.keys() if locate(frame.f_code.co_filename)[1] == USER else ():
            self._note(_NATIVE_SETTERS[word], frame)

    def _note(self, setting: str, frame: FrameType, library: str = "") -> None:
        instance = frame.f_locals.get("self") if frame.f_code.co_varnames[:1] == ("self",) else None
        importing = sum(each.function == "<module>" and each.origin == USER for each in outward(frame))
        record = {
            "stack": stack_of(frame),
            "library": library,
            "by_loader": self.session.consumer is not None
            or any(hasattr(type(instance), name) for name in ("__getitem__", "__iter__")),
            # A command's own script is its entry point, and may choose.
            "on_import": importing > (self.session.plan.stage == "command"),
        }
        setters = self._setters.setdefault(setting, [])
        if record not in setters and len(setters) < 8:
            setters.append(record)

    def library_imported(self, name: str) -> None:
        for setting, value in _settings().items():
            self._first.setdefault(setting, value)
            # Starting any worker fixes the start method at its default.
            is_default = setting == "start method" and value == (
                "spawn" if sys.platform == "darwin" else "forkserver" if sys.version_info >= (3, 14) else "fork"
            )
            if self._latest.get(setting, value) != value and setting in _LIBRARY_SETTINGS and not is_default:
                self._note(setting, sys._getframe(), library=name)
            self._latest[setting] = value

    def compare(self, moment: str) -> None:
        for setting, value in _settings().items() if moment in ("end", "stop", "crash") else ():
            if self._first.get(setting, value) != value and setting in self._setters:
                self.log.write(
                    "setting",
                    name=setting,
                    before=self._first[setting],
                    after=value,
                    setters=self._setters[setting],
                    moment=moment,
                )
