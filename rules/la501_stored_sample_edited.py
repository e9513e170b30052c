from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.loading.datasets import datasets_served_by
from loadaudit.rules.loading.edits import drifting_edits
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.reach import with_helpers
from loadaudit.rules.model.usage import MAX_HOPS
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.scope import Scope


@rule(
    "LA501",
    "stored-sample-edited",
    confirmed_by="mutated-samples",
    remedy="copy the sample before you change it",
)
def stored_sample_edited(model: Model, module: Scope) -> Iterator[Hit]:
    """`__getitem__` edits a sample that the dataset stores.

    Indexing a list or an array gives the stored object, or a view of it. The edit is made again on top of itself each
    epoch, so the data drifts. That shows with no workers and with persistent ones. The sample is followed under
    another name, into a helper, and into a new dict or a shallow copy.

    Example:
        import numpy as np
        from torch.utils.data import Dataset

        class Images(Dataset):
            def __init__(self, path):
                self.pixels = np.load(path)

            def __getitem__(self, index):
                image = self.pixels[index]
                image[0] -= 120
                return image

    Instead:
        import numpy as np
        from torch.utils.data import Dataset

        class Images(Dataset):
            def __init__(self, path):
                self.pixels = np.load(path)

            def __getitem__(self, index):
                image = self.pixels[index].copy()
                image[0] -= 120
                return image

    Quiet for copies, caches and counters, for edits that can be repeated freely, and where the code does not show that
    the samples are kept in memory.
    """
    for getter in (each for each in module.scopes if each.name == "__getitem__" and each.is_method):
        for dataset in datasets_served_by(model, getter):
            for frame in with_helpers(model, [model.frame(getter, dataset)], MAX_HOPS):
                for node, field in drifting_edits(model, frame):
                    steps = [(frame.scope, node), *((call.frame.scope, call.node) for call in frame.chain)]
                    scope, written = next(each for each in steps if each[0].module is module)
                    message = f"this edits a sample that `{field}` stores, so it drifts further each epoch"
                    yield Hit(scope, written, message, subject=field)
