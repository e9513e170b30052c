"""Audit PyTorch data-loading code."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from loadaudit.runtime.evaluator import LoaderEvaluator

__version__ = "0.3.0"
__all__ = ["LoaderEvaluator", "__version__"]


def __getattr__(name: str) -> object:
    # Lazy, so that the command line and the pytest plugin do not pay for the runtime.
    if name == "LoaderEvaluator":
        from loadaudit.runtime.evaluator import LoaderEvaluator

        return LoaderEvaluator
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
