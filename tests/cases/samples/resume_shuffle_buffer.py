"""A Hugging Face stream's state leaves out its shuffle buffer, so what waited there is gone after a resume."""

from datasets import Dataset
from torchdata.stateful_dataloader import StatefulDataLoader


def table():
    return Dataset.from_list([{"text": f"abstract {n}", "year": 1990 + n % 30} for n in range(120)])


def make_loader():
    stream = table().to_iterable_dataset(num_shards=4).shuffle(seed=2, buffer_size=16)  # culprit
    return StatefulDataLoader(stream, batch_size=4)


def make_healthy():
    stream = table().shuffle(seed=2).to_iterable_dataset(num_shards=4)
    return StatefulDataLoader(stream, batch_size=4)
