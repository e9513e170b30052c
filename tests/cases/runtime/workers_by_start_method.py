"""A swallowed error, a dropped exception and a leaked file, inside workers of every kind."""
import functools

from torch.utils.data import DataLoader, Dataset

KEPT = []


class Faulty(Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        KEPT.append(open(__file__, "rb"))
        if index % 5 == 0:
            ValueError("a multiple of five")
        try:
            return 1 / (index % 4)
        except Exception:
            return 0.0


def with_context(method):
    return DataLoader(Faulty(), batch_size=2, num_workers=1, multiprocessing_context=method, persistent_workers=True)


spawned = functools.partial(with_context, "spawn")
served = functools.partial(with_context, "forkserver")
