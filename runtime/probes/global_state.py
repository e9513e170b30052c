"""Settings of the whole process, and who changed them."""

from __future__ import annotations

import functools
import pickle
import sys
from types import FrameType
from typing import Any

from ..events.code import Setter, SettingChanged
from ..inspection.bytecode import Line
from ..origins import USER, is_through_torch, locate, outward, stack_of
from ..tracing.tracer import OnReturn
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
# Starting any worker fixes the start method at this.
_DEFAULT_START_METHOD = "spawn" if sys.platform == "darwin" else "forkserver" if sys.version_info >= (3, 14) else "fork"
_NATIVE_SETTERS = {"set_grad_enabled": "grad mode", "set_num_threads": "thread count"}


def _settings() -> dict[str, str]:
    found = {"pickler table": f"{len(pickle._Pickler.dispatch)} entries"}
    chosen = getattr(
        getattr(sys.modules.get("multiprocessing.context"), "_default_context", None), "_actual_context", None
    )
    found["start method"] = chosen._name if chosen else "unset"
    torch: Any = sys.modules.get("torch")
    if hasattr(torch, "multiprocessing"):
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
    def install(self) -> None:
        self._first = _settings()
        self._latest = dict(self._first)
        self._setters: dict[str, list[Setter]] = {}
        for setting, file, function in _SETTERS:
            self.tracer.on_call(file, function, functools.partial(self._setter_called, setting))
        self.tracer.on_words(_NATIVE_SETTERS, self._native_setter)

    def _setter_called(self, setting: str, frame: FrameType) -> OnReturn:
        before = _settings().get(setting)

        def returned(frame: FrameType, result: object) -> None:
            self._latest.update(_settings())
            if self._latest.get(setting) != before and frame.f_back and not is_through_torch(frame.f_back):
                self._setters[setting] = []  # Only the last change stands.
                self._note(setting, frame.f_back)

        return returned

    def _native_setter(self, frame: FrameType, line: Line) -> None:
        for word in line.names & _NATIVE_SETTERS.keys() if locate(frame.f_code.co_filename)[1] == USER else ():
            self._note(_NATIVE_SETTERS[word], frame)

    def _note(self, setting: str, frame: FrameType, library: str = "") -> None:
        instance = frame.f_locals.get("self") if frame.f_code.co_varnames[:1] == ("self",) else None
        importing = sum(each.function == "<module>" and each.origin == USER for each in outward(frame))
        record = Setter(
            stack_of(frame),
            library,
            by_loader=self.session.consumer is not None
            or any(hasattr(type(instance), name) for name in ("__getitem__", "__iter__")),
            # A command's own script is its entry point, and may choose.
            on_import=importing > self.session.plan.is_command,
        )
        setters = self._setters.setdefault(setting, [])
        if record not in setters and len(setters) < 8:
            setters.append(record)

    def library_imported(self, name: str) -> None:
        for setting, value in _settings().items():
            self._first.setdefault(setting, value)
            changed = self._latest.get(setting, value) != value and value != _DEFAULT_START_METHOD
            if changed and name and setting in _LIBRARY_SETTINGS:
                self._setters[setting] = []
                self._note(setting, sys._getframe(), library=name)
            self._latest[setting] = value

    def compare(self, moment: str) -> None:
        for setting, value in _settings().items() if moment in ("end", "stop", "crash") else ():
            if self._first.get(setting, value) != value and setting in self._setters:
                self.log.write(SettingChanged(setting, self._first[setting], value, self._setters[setting], moment))
