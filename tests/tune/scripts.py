"""Small training scripts, put together from parts."""

import textwrap

_SCRIPT = """\
import itertools, multiprocessing, os, random, socket, sqlite3, types
import numpy as np, torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info
{top}
class Rows({base}):
    def __init__(self):
{init}
{methods}
data = Rows()
{setup}
loader = DataLoader(data, batch_size=4{arguments})
weight = torch.zeros(1, requires_grad=True)
for epoch in range({epochs}):
{each_epoch}
    for step, batch in enumerate(loader):
        weight.sum().backward()
{each_step}
{end}
"""


def _indented(code, levels):
    return textwrap.indent(textwrap.dedent(code).strip("\n"), "    " * levels)


def script(fetch="return index", stream="", init="pass", methods="", length=48, epochs=30, **parts):
    """With `stream`, that is the body of `__iter__`. The line of a part can be marked with `# here`."""
    if stream:
        own = f"def __iter__(self):\n{_indented(stream, 1)}"
    else:
        own = f"def __len__(self):\n    return {length}\ndef __getitem__(self, index):\n{_indented(fetch, 1)}"
    return _SCRIPT.format(
        top=_indented(parts.get("top", ""), 0),
        base="IterableDataset" if stream else "Dataset",
        init=_indented(init, 2),
        methods=_indented(own, 1) + "\n" + _indented(methods, 1),
        setup=_indented(parts.get("setup", ""), 0),
        arguments=", " + parts["arguments"] if "arguments" in parts else "",
        epochs=epochs,
        each_epoch=_indented(parts.get("each_epoch", "pass"), 1),
        each_step=_indented(parts.get("each_step", "pass"), 2),
        end=_indented(parts.get("end", ""), 0),
    )


def marked_place(source):
    return next((f"train.py:{number}" for number, line in enumerate(source.split("\n"), 1) if "# here" in line), "")
