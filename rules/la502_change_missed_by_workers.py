from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules.engine.site import place
from loadaudit.rules.loading.changes import changes_between_epochs
from loadaudit.rules.loading.loaders import loaders_in
from loadaudit.rules.model.callers import origins
from loadaudit.rules.model.model import Model
from loadaudit.rules.model.values import constant_of
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.scope import Scope


@rule(
    "LA502",
    "change-missed-by-workers",
    confirmed_by="stale-worker-state",
    remedy="keep the value in shared memory, or do without `persistent_workers`",
)
def change_missed_by_workers(model: Model, module: Scope) -> Iterator[Hit]:
    """A dataset is changed between epochs, and its persistent workers never see that.

    Persistent workers keep the copy of the dataset that they started with. `set_epoch`, or a switch of augmentation,
    changes only the copy in the main process.

    Example:
        from torch.utils.data import DataLoader, Dataset

        class Frames(Dataset):
            def __getitem__(self, index):
                return index + self.epoch

        def train(step):
            frames = Frames()
            loader = DataLoader(frames, num_workers=2, persistent_workers=True)
            for epoch in range(10):
                frames.epoch = epoch
                for batch in loader:
                    step(batch)

    Instead:
        from torch.utils.data import DataLoader, Dataset

        class Frames(Dataset):
            def __getitem__(self, index):
                return index + self.epoch

        def train(step):
            frames = Frames()
            loader = DataLoader(frames, num_workers=2)
            for epoch in range(10):
                frames.epoch = epoch
                for batch in loader:
                    step(batch)

    Quiet for shared memory, for attributes that workers never read or set for themselves, for a loader that is built
    anew each epoch, and where `persistent_workers` is a setting.
    """
    for loader in loaders_in(model, module):
        chosen = [each for each in loader.values("persistent_workers") if constant_of(each) is not False]
        is_persistent = bool(chosen) and all(constant_of(each) is True for each in origins(model, chosen))
        if is_persistent and loader.may_have_workers and (change := next(changes_between_epochs(model, loader), None)):
            name = change.node.attr
            message = f"these persistent workers never see the change of `{name}` that is made between epochs"
            related = [place(change.scope, change.node, "it is changed here, in the main process")]
            yield Hit(loader.scope, loader.call.node, message, related, subject=name)
