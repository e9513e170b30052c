from __future__ import annotations

from collections.abc import Iterator

from loadaudit.rules import knowledge
from loadaudit.rules.engine.site import place
from loadaudit.rules.loading.epochs import is_handed_to_library, passes
from loadaudit.rules.loading.loaders import as_loader, loaders_in
from loadaudit.rules.loading.ranks import is_same_on_every_rank, trains_in_parallel
from loadaudit.rules.model.callers import origins
from loadaudit.rules.model.gate import may_be_handed_to
from loadaudit.rules.model.model import Model
from loadaudit.rules.rule import Hit, rule
from loadaudit.rules.syntax.scope import Scope


@rule(
    "LA405",
    "unsharded-training-loader",
    confirmed_by="duplicate-samples",
    remedy="give it `sampler=DistributedSampler(dataset)`, and call `set_epoch` before each epoch",
)
def unsharded_training_loader(model: Model, module: Scope) -> Iterator[Hit]:
    """A data-parallel model is trained from a loader that is not split among the ranks.

    Every rank reads the whole dataset, so an epoch holds each sample once per rank, and more GPUs do not shorten it.

    Example:
        from torch.nn.parallel import DistributedDataParallel
        from torch.utils.data import DataLoader
        from torchvision.datasets import MNIST

        def train(net):
            net = DistributedDataParallel(net)
            for images, _ in DataLoader(MNIST("data"), shuffle=True):
                net(images).sum().backward()

    Instead:
        from torch.nn.parallel import DistributedDataParallel
        from torch.utils.data import DataLoader, DistributedSampler
        from torchvision.datasets import MNIST

        def train(net):
            net, digits = DistributedDataParallel(net), MNIST("data")
            for images, _ in DataLoader(digits, sampler=DistributedSampler(digits)):
                net(images).sum().backward()

    Quiet for evaluation, with any sampler, for loaders that go to a framework, for a loop that takes a share of the
    batches, and where the dataset may differ from rank to rank.
    """
    for loader in loaders_in(model, module):
        node, scope = loader.call.node, loader.scope
        if (
            loader.may_have("sampler")
            or loader.may_have("batch_sampler")
            or not may_be_handed_to(model, scope, knowledge.DATA_PARALLEL.words)
        ):
            continue
        for found in (each for each in passes(model, node, scope) if trains_in_parallel(model, each)):
            bound = as_loader(model, found.made) or loader
            datasets = origins(model, bound.values("dataset"))
            if (
                datasets
                and all(is_same_on_every_rank(model, each) for each in datasets)
                and not is_handed_to_library(model, node, scope)
            ):
                related = [place(found.frame.scope, found.node, "a data-parallel model trains on it here")]
                yield Hit(
                    scope, node, "every rank reads all of this loader, so each sample comes once per rank", related
                )
