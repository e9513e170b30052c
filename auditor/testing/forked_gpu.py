"""Once the test process has started the GPU's driver, if only by asking for a GPU, no fork of it can use one."""

from __future__ import annotations

import inspect
import mmap
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from loadaudit.auditor.verify.launch import fork


def fork_loses_gpu() -> bool:
    """Only a fork can tell: `is_available()` starts the driver, and yet leaves `is_initialized()` false."""
    cuda = sys.modules.get("torch.cuda")
    if cuda is None:
        return False
    asker = fork(lambda: os._exit(0 if cuda._is_in_bad_fork() else 1))
    return os.waitpid(asker, 0)[1] == 0


class HiddenGpu:
    """Lets forks run as on a machine with no GPU, and tells the test process whether one tried to use it even so."""

    def __init__(self) -> None:
        self._shared_flag = mmap.mmap(-1, 1)

    @property
    def was_needed(self) -> bool:
        return bool(self._shared_flag[0])

    def run_without(self, main: Callable[[], object]) -> None:
        """In the fork."""
        absent = {"is_available": lambda: False, "device_count": lambda: 0, "_lazy_init": self._refuse}
        # loadaudit: ignore[LA101] the fork never returns to the test
        vars(sys.modules["torch.cuda"]).update(absent)
        # The test's filters may turn torch's warning into an error.
        warnings.filterwarnings("ignore", "'pin_memory' argument is set as true")
        main()

    def _refuse(self) -> NoReturn:
        self._shared_flag[0] = 1
        raise RuntimeError("a fork of the test process cannot use the GPU")


def importable_name(value: Any) -> str | None:
    """`FILE.py:NAME`, for a function or class that its module holds under its own name."""
    module, name = inspect.getmodule(value), getattr(value, "__name__", "")
    path = getattr(module, "__file__", None)
    if path and getattr(module, name, None) is value:
        return f"{path}:{name}"
    return None
