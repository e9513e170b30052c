"""Python imports this at start-up in every process of a `verify` run, because its folder leads PYTHONPATH.

It must parse on any Python that the user's command may start.
"""

import os
import sys


def _boot():  # type: () -> None
    import importlib.machinery
    import importlib.util

    here = os.path.dirname(os.path.abspath(__file__))
    runtime = os.path.dirname(here)
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    try:
        if os.path.isdir(os.environ.get("LOADAUDIT_RUN", "")):
            spec = importlib.util.spec_from_file_location("_loadaudit_runtime", os.path.join(runtime, "__init__.py"))
            assert spec and spec.loader
            sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            importlib.import_module(spec.name + ".startup").start()
    finally:
        shadowed = importlib.machinery.PathFinder.find_spec("sitecustomize")
        if shadowed and shadowed.loader:
            sys.modules["sitecustomize"] = importlib.util.module_from_spec(shadowed)
            shadowed.loader.exec_module(sys.modules["sitecustomize"])


if sys.version_info[:2] >= (3, 10):
    _boot()
